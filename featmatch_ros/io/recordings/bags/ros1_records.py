"""Reads a ROS 1 bag front to back. rosbags needs its index, which a killed recorder never writes.

A bag is a line with its version, and then records. A record is two blocks, its header's fields and
its data; a block is a 32-bit length and so many bytes. A chunk's data is further records.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from featmatch_ros.io.recordings.bags.unpacking import MAX_CHUNK_BYTES, unpacked_chunk

MESSAGE = b"\2"
CHUNK = b"\5"
CONNECTION = b"\7"


class Ros1Message(NamedTuple):
    """A serialised message with its connection's topic and type."""

    topic: str
    type_name: str
    time_ns: int
    data: bytes


def _block(file: BinaryIO) -> tuple[bytes, bool]:
    """What follows a length, and whether all of it is there."""
    prefix = file.read(4)
    length = int.from_bytes(prefix, "little")
    data = file.read(min(length, MAX_CHUNK_BYTES))
    return data, len(prefix) == 4 and len(data) == length


def _fields(data: bytes) -> dict[bytes, bytes]:
    """Blocks of the form name=value."""
    file = io.BytesIO(data)
    fields = {}
    while file.tell() < len(data):
        name, _, value = _block(file)[0].partition(b"=")
        fields[name] = value
    return fields


def _records(file: BinaryIO, name: str, in_chunk: bool = False) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """The whole ones, also of a chunk that is not."""
    while True:
        header, whole = _block(file)
        if not whole:
            return
        fields = _fields(header)
        data, whole = _block(file)
        if fields[b"op"] == CHUNK and not in_chunk:
            compression = fields[b"compression"].decode()
            if compression != "none":  # the chunk that was being written still has a length of 0
                data = unpacked_chunk(compression, data or file.read(MAX_CHUNK_BYTES), name)
            yield from _records(io.BytesIO(data), name, in_chunk=True)
        elif whole:
            yield fields, data


def read_messages(file: BinaryIO, name: str) -> Iterator[Ros1Message]:
    """Every whole message, in the order of writing. `name` is for errors."""
    file.readline(32)  # the format's version
    connections = {}
    for fields, data in _records(file, name):
        if fields[b"op"] == CONNECTION:
            connections[fields[b"conn"]] = fields[b"topic"].decode(), _fields(data)[b"type"].decode()
        elif fields[b"op"] == MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield Ros1Message(*connections[fields[b"conn"]], seconds * 10**9 + nanoseconds, data)

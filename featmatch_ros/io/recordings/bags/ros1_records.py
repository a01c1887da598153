"""Reads a ROS 1 bag front to back. rosbags needs its index, which a killed recorder never writes.

A bag is a line with its version, and then records. A record is two blocks, its header's fields and
its data; a block is a 32-bit length and so many bytes. A chunk's data is further records.
"""

import bz2
import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import lz4.frame

MESSAGE = b"\2"
CHUNK = b"\5"
CONNECTION = b"\7"
MAX_CHUNK = 1 << 30
DECOMPRESSORS = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}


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
    data = file.read(min(length, MAX_CHUNK))
    return data, len(prefix) == 4 and len(data) == length


def _fields(data: bytes) -> dict[bytes, bytes]:
    """Blocks of the form name=value."""
    file = io.BytesIO(data)
    fields = {}
    while file.tell() < len(data):
        name, _, value = _block(file)[0].partition(b"=")
        fields[name] = value
    return fields


def _records(file: BinaryIO) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """The whole ones, also of a chunk that is not."""
    while True:
        header, whole = _block(file)
        if not whole:
            return
        fields = _fields(header)
        data, whole = _block(file)
        if fields[b"op"] == CHUNK:
            if decompressor := DECOMPRESSORS.get(fields[b"compression"]):
                # The chunk that was being written still has a length of 0.
                data = decompressor().decompress(data or file.read(MAX_CHUNK), MAX_CHUNK)
            yield from _records(io.BytesIO(data))
        elif whole:
            yield fields, data


def read_messages(file: BinaryIO) -> Iterator[Ros1Message]:
    """Every whole message, in the order of writing."""
    file.readline(32)  # the format's version
    connections = {}
    for fields, data in _records(file):
        if fields[b"op"] == CONNECTION:
            connections[fields[b"conn"]] = fields[b"topic"].decode(), _fields(data)[b"type"].decode()
        elif fields[b"op"] == MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield Ros1Message(*connections[fields[b"conn"]], seconds * 10**9 + nanoseconds, data)

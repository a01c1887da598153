"""Decompresses a bag's chunks and files within limits, since a few kilobytes may stand for gigabytes."""

import bz2
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard

from featmatch_ros.errors import InputError

MAX_CHUNK_BYTES = 1 << 28  # recorders write about 1 MiB, or one message if that is larger
MAX_RATIO = 200  # of a file's unpacked size to its packed one, past the size of one chunk; images reach 10
SPARE_BYTES = 1 << 28  # that unpacking leaves free on the disk
PIECE_BYTES = 1 << 20


class TooLargeError(InputError):
    """The data is past a limit. Unlike damage, that ends the reading with an error."""


def check_chunk_size(size: int, name: str) -> None:
    """Refuse a chunk of the bag with this name."""
    if size > MAX_CHUNK_BYTES:
        raise TooLargeError(
            f"{name} has a chunk over the limit of {MAX_CHUNK_BYTES >> 20} MiB. "
            "Rewrite it with smaller chunks, as by `mcap compress` or `rosbag filter`"
        )


def _pieces(compression: str, data: bytes) -> Iterator[bytes]:
    if compression == "zstd":
        yield from zstandard.ZstdDecompressor().read_to_iter(data, write_size=PIECE_BYTES)
        return
    decompressor = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}[compression]()
    yield decompressor.decompress(data, PIECE_BYTES)
    while not (decompressor.eof or decompressor.needs_input):
        yield decompressor.decompress(b"", PIECE_BYTES)


def unpacked_chunk(compression: str, data: bytes, name: str) -> bytes:
    """A chunk's content, as far as its data goes. Each decompressor has errors of its own for damage."""
    if compression in ("", "none"):
        return data
    pieces, size = [], 0
    for piece in _pieces(compression, data):
        pieces.append(piece)
        size += len(piece)
        check_chunk_size(size, name)
    return b"".join(pieces)


def unpack_file(path: Path, target: BinaryIO) -> None:
    """Write out a file that zstd compressed as a whole, as far as it goes."""
    folder = Path(target.name).parent
    room = shutil.disk_usage(folder).free - SPARE_BYTES
    with (
        path.open("rb") as file,
        zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as source,
        suppress(zstandard.ZstdError),
    ):
        while piece := source.read(zstandard.BLOCKSIZE_MAX):
            size = target.tell() + len(piece)
            if size > MAX_CHUNK_BYTES + MAX_RATIO * file.tell():
                raise TooLargeError(
                    f"{path} unpacks to over {MAX_RATIO} times its size, which is the limit. "
                    "If it is a real recording, unpack it with `zstd -d`"
                )
            if size > room:
                raise InputError(f"{folder} has no room to unpack {path}. Point TMPDIR elsewhere")
            target.write(piece)
    target.flush()

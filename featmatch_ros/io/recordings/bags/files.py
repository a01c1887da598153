"""Finds a bag's files, and tells their containers by content. metadata.yaml is never needed."""

import os
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path

import zstandard

from featmatch_ros.errors import InputError
from featmatch_ros.files import partial_file
from featmatch_ros.io.recordings.bags.container import Container
from featmatch_ros.io.recordings.bags.mcap_file import McapFile
from featmatch_ros.io.recordings.bags.ros1_file import CutRos1File, Ros1File
from featmatch_ros.io.recordings.bags.sqlite_file import SqliteFile
from featmatch_ros.io.recordings.bags.unpacking import unpack_file
from featmatch_ros.io.recordings.streams import natural_order

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
ZSTD_SUFFIXES = (".zstd", ".zst")
SIGNATURES: dict[bytes, type[Container]] = {
    b"\x89MCAP": McapFile,
    b"SQLite format 3": SqliteFile,
    b"#ROSBAG": Ros1File,
}


def _container_type(start: bytes) -> type[Container] | None:
    return next((kind for signature, kind in SIGNATURES.items() if start.startswith(signature)), None)


def _opened(kind: type[Container], path: Path) -> Container:
    container = kind(path)
    if isinstance(container, Ros1File) and not container.is_whole():
        return CutRos1File(path)
    return container


def _unpacked(path: Path) -> Container | None:
    """A file that zstd compressed as a whole, unpacked once into a temporary one, as far as it goes.

    That lasts as long as the container. One that a killed run has left is removed by the next.
    """
    try:
        with zstandard.open(path) as source:
            kind = _container_type(source.read(16))
    except zstandard.ZstdError:
        return None
    if kind is None:
        return None
    folder = Path(tempfile.gettempdir())
    with ExitStack() as stack:
        try:
            target = stack.enter_context(partial_file(folder / "featmatch-bag"))
            os.fchmod(target.fileno(), 0o600)  # the folder is every user's
            unpack_file(path, target)
        except OSError as error:
            raise InputError(
                f"cannot unpack {path} into {folder}: {error.strerror}. Point TMPDIR elsewhere"
            ) from error
        container = _opened(kind, Path(target.name))
        container.name = str(path)
        weakref.finalize(container, stack.pop_all().close)
    return container


def _by_content(path: Path) -> Container | None:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if kind := _container_type(start):
        return _opened(kind, path)
    if start.startswith(zstandard.FRAME_HEADER) and (container := _unpacked(path)):
        return container
    if _is_named_as_bag(path):
        raise InputError(f"{path} is {'not a bag, or damaged at its start' if start else 'empty'}")
    return None


def _unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in ZSTD_SUFFIXES else path


def _is_named_as_bag(path: Path) -> bool:
    return _unpacked_name(path).suffix.lower() in BAG_SUFFIXES


def _parts(folder: Path) -> list[Path]:
    """Of a file that is there both packed and unpacked, the packed one: unpacking may have been cut short."""
    files = (path for path in folder.glob("[!.]*") if path.suffix.lower() in BAG_SUFFIXES + ZSTD_SUFFIXES)
    by_name = {_unpacked_name(path): path for path in sorted(files) if path.is_file()}
    return [by_name[name] for name in sorted(by_name, key=natural_order)]


def bag_files(path: Path) -> list[Container]:
    """The files of a bag in order; none if this is no bag."""
    if path.name == "metadata.yaml":
        path = path.parent
    parts = _parts(path) if path.is_dir() else [path]
    return [container for part in parts if (container := _by_content(part))]

"""The cache folder, and writing files so that no reader ever sees half of one."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from featmatch_ros.errors import InputError

log = logging.getLogger(__name__)


def cache_home() -> Path:
    """Where weights and engines are kept."""
    if home := os.environ.get("FEATMATCH_HOME"):
        return Path(home).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "featmatch"


def read_bytes(path: Path, limit: int) -> bytes:
    """The whole file, unless it is missing or holds more than `limit` bytes."""
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size} bytes; the limit for such a file is {limit}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def read_or_empty(path: Path) -> bytes:
    """For the cache, where a file that cannot be read is made again."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once the block has ended well."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer in a cache folder, and clear away what a killed one left."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"cannot use {folder}: {error.strerror}. Set FEATMATCH_HOME to a writable folder"
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("waiting for another process that is writing to %s", folder)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        for stale in folder.glob(".*.partial"):
            stale.unlink(missing_ok=True)
        yield
    finally:
        os.close(descriptor)

"""The cache folder, and writing files so that no reader ever sees half of one."""

import fcntl
import hashlib
import logging
import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock
from platformdirs.unix import Unix

from featmatch_ros.errors import InputError

log = logging.getLogger(__name__)

DIGEST_LENGTH = 64


def cache_home() -> Path:
    """Where weights and engines are kept."""
    if home := os.environ.get("FEATMATCH_HOME"):
        return Path(home).expanduser()
    return Unix("featmatch").user_cache_path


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
    """The digest, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's error into one that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def remove_abandoned(folder: Path, name: str = ".+") -> None:
    """Remove the partial files of writers that were killed. `name` is a pattern for their targets' names.

    A writer holds a lock on its file, which the system releases when it dies.
    """
    pattern = re.compile(rf"\.(?:{name})\.[0-9a-f]+\.partial")
    with suppress(OSError):
        for path in folder.glob(".*.partial"):
            if pattern.fullmatch(path.name) and path.is_file() and not path.is_symlink():
                with suppress(OSError), path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    path.unlink()


@contextmanager
def partial_file(path: Path) -> Iterator[BinaryIO]:
    """A new, locked file beside `path`. It is removed at the end unless it has been renamed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(path.parent, re.escape(path.name))
    while True:
        partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
        with partial.open("xb") as file:
            try:
                with suppress(OSError):  # where a file system has no locks, nobody removes the file either
                    fcntl.flock(file, fcntl.LOCK_EX)
                if partial.exists():  # else another writer came before the lock, and took it for abandoned
                    yield file
                    return
            finally:
                partial.unlink(missing_ok=True)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once the block has ended well."""
    with writing(path), partial_file(path) as file:
        yield file
        _sync(file)
        Path(file.name).replace(path)


def write_together(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Write files that refer to each other. None is replaced until all are on the disk; then in order."""
    with ExitStack() as stack:
        partials = {}
        for path, pieces in contents.items():
            stack.enter_context(writing(path))
            file = stack.enter_context(partial_file(path))
            file.writelines(pieces)
            _sync(file)
            partials[path] = Path(file.name)
        for path, partial in partials.items():
            partial.replace(path)


def write_bytes(path: Path, data: bytes) -> None:
    """Write the whole file, or leave what was there."""
    with atomic_write(path) as file:
        file.write(data)


def write_checked(path: Path, data: bytes) -> None:
    """Write data for a library that trusts what it is given, after its hash."""
    write_bytes(path, sha256(data).encode() + data)


def read_checked(path: Path) -> bytes:
    """What `write_checked` wrote; nothing if the file is missing or damaged."""
    stored = read_or_empty(path)
    digest, data = stored[:DIGEST_LENGTH], stored[DIGEST_LENGTH:]
    return data if digest == sha256(data).encode() else b""


def _wait_for_lock(folder: Path) -> AbstractContextManager[object]:
    lock = filelock.FileLock(folder.with_suffix(".lock"), mode=0o666)  # several users may share a cache
    try:
        return lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("waiting for another process that is writing to %s", folder)
        return lock.acquire()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer in a folder of the cache, and clear away what a killed one left.

    A read-only cache, such as one built into a container's image, is used without a lock.
    """
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder.parent, os.W_OK):
                held.enter_context(_wait_for_lock(folder))
                remove_abandoned(folder)
        except OSError as error:
            raise InputError(
                f"cannot use {folder}: {error.strerror}. Set FEATMATCH_HOME to a writable folder"
            ) from error
        yield

"""Named arrays in an `.npz` file that states its kind and format version, and holds no pickle."""

import io
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import atomic_write

FilePath = str | os.PathLike[str]


class Archive:
    """An open file's arrays. Each is checked against its CRC before NumPy parses it."""

    def __init__(self, file: zipfile.ZipFile, max_array_bytes: int) -> None:
        self._file = file
        self._max_array_bytes = max_array_bytes

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._file.NameToInfo

    def array(self, name: str) -> np.ndarray:
        """The array of this name."""
        try:
            member = self._file.getinfo(f"{name}.npy")
            if member.file_size > self._max_array_bytes:
                raise InputError(f"it has {member.file_size} bytes; the limit is {self._max_array_bytes}")
            return np.asarray(np.load(io.BytesIO(self._file.read(member)), allow_pickle=False))
        except Exception as error:  # zipfile, its codecs and NumPy raise a dozen kinds between them
            raise InputError(f"its array '{name}' is damaged or missing ({error})") from error

    def integer(self, name: str) -> int:
        """The whole number of this name."""
        value = self.array(name)
        if value.shape != () or value.dtype.kind not in "iu":
            raise InputError(f"its '{name}' is not a whole number")
        return int(value)

    def text(self, name: str) -> str:
        """The string of this name."""
        value = self.array(name)
        if value.shape != () or value.dtype.kind != "U":
            raise InputError(f"its '{name}' is not text")
        return str(value)


@dataclass(frozen=True)
class ArchiveFormat:
    """One kind of file. `version` is the one that is written, and the newest that is read."""

    kind: str
    version: int
    max_array_bytes: int

    def write(self, path: FilePath, arrays: Mapping[str, np.ndarray]) -> None:
        """Write the whole file under exactly this name, or leave what was there."""
        header = {"kind": np.array(self.kind), "version": np.array(self.version)}
        with atomic_write(Path(path).expanduser()) as file:
            np.savez(file, **header, **arrays)  # type: ignore[arg-type]

    @contextmanager
    def read(self, path: FilePath) -> Iterator[Archive]:
        """The file's arrays. Any `InputError` of the block is given the file's name."""
        try:
            with _open_zip(Path(path).expanduser()) as file:
                archive = Archive(file, self.max_array_bytes)
                if "kind" not in archive:
                    raise InputError("it is damaged, or was not saved by featmatch_ros")
                if (kind := archive.text("kind")) != self.kind:
                    raise InputError(f"it holds {kind}")
                if (version := archive.integer("version")) > self.version:
                    raise InputError(f"its format version is {version}; this release reads {self.version}")
                yield archive
        except InputError as error:
            raise InputError(f"cannot load {self.kind} from {path}: {error}") from error


def _open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(error.strerror) from error
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"it is damaged, cut short, or not an .npz file ({error})") from error

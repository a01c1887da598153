"""Reads the containers in which a CUDA library keeps its kernels, and compiles them for another GPU."""

import re
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard

CONTAINER = struct.Struct("<6xHQ")  # the sizes of its header and of its images
IMAGE = struct.Struct("<H2xIQ12xI")  # its kind, the sizes of its header and its body, and its capability
PTX = 1
PTX_VERSION = "9.0"  # the newest that CUDA 13.0 compiles


class Image(NamedTuple):
    """One translation unit's kernels, for one compute capability."""

    is_ptx: bool
    capability: int
    start: int
    body: slice


class Container(NamedTuple):
    """A fat binary: its place in the library, and the images in it."""

    place: slice
    images: list[Image]

    def runs_on(self, capability: int) -> bool:
        """Whether it has machine code for such a GPU."""
        oldest = capability // 10 * 10
        return any(not image.is_ptx and oldest <= image.capability <= capability for image in self.images)


def containers(library: Path, section: str) -> Iterator[Container]:
    """Those of one of the library's ELF sections."""
    headers = subprocess.check_output(["objdump", "--section-headers", library], text=True)
    fields = next(row for row in map(str.split, headers.splitlines()) if section in row)
    start, size = int(fields[5], 16), int(fields[2], 16)
    data, section_end = library.read_bytes(), start + size
    while start < section_end:
        header, length = CONTAINER.unpack_from(data, start)
        position, end = start + header, start + header + length
        images = []
        while position < end:
            kind, header, length, capability = IMAGE.unpack_from(data, position)
            body = slice(position + header, position + header + length)
            images.append(Image(kind == PTX, capability, position, body))
            position = body.stop
        yield Container(slice(start, end), images)
        start = end


class _Retargeter:
    """Overwrites containers in place, so that no address in the library changes."""

    def __init__(self, library: Path, capability: int, scratch: Path) -> None:
        self.data = bytearray(library.read_bytes())
        self._capability = capability
        self._scratch = scratch

    def _run(self, *command: str) -> None:
        subprocess.run(command, cwd=self._scratch, check=True)

    def assemble(self, container: Container, *flags: str) -> str:
        """The name of a cubin made from its oldest PTX."""
        image = min((each for each in container.images if each.is_ptx), key=lambda each: each.capability)
        text = zstandard.ZstdDecompressor().decompressobj().decompress(bytes(self.data[image.body]))
        source = re.sub(r"^\.version .*", f".version {PTX_VERSION}", text.decode().rstrip("\0"), flags=re.M)
        name = str(container.place.start)
        (self._scratch / f"{name}.ptx").write_text(source)
        self._run("ptxas", f"-arch=sm_{self._capability}", *flags, f"{name}.ptx", "-o", f"{name}.cubin")
        return f"{name}.cubin"

    def link(self, cubins: list[str]) -> str:
        """The name of one cubin with all their kernels."""
        self._run("nvlink", f"-arch=sm_{self._capability}", "-o", "linked.cubin", *cubins)
        return "linked.cubin"

    def replace(self, container: Container, cubin: str) -> None:
        """Make the cubin its only image."""
        self._run("fatbinary", "-64", "--create=new", f"--image3=kind=elf,sm={self._capability},file={cubin}")
        new, room = (self._scratch / "new").read_bytes(), container.place.stop - container.place.start
        if len(new) > room:
            raise SystemExit(f"the kernels for sm_{self._capability} do not fit in the library")
        self.data[container.place] = new.ljust(room, b"\0")


def retargeted(library: Path, capability: int, scratch: Path) -> bytes:
    """The library, with machine code for this capability wherever it had none. Its host code is unchanged."""
    retargeter = _Retargeter(library, capability, scratch)
    for container in containers(library, ".nv_fatbin"):
        if container.runs_on(capability):
            continue
        if any(image.is_ptx for image in container.images):
            cubin = retargeter.assemble(container)
        else:  # it was linked from the relocatable units
            units = containers(library, "__nv_relfatbin")
            cubin = retargeter.link([retargeter.assemble(unit, "--compile-only") for unit in units])
        retargeter.replace(container, cubin)
    return bytes(retargeter.data)

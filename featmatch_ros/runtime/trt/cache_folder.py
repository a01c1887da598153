"""The folder of engines: its files' names, and the bound on its size."""

import functools
import json
import logging
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from featmatch_ros import models
from featmatch_ros.files import cache_home, sha256
from featmatch_ros.runtime.parts import Part

log = logging.getLogger(__name__)

MAX_BYTES = 2 << 30
SUFFIXES = ".onnx", ".engine", ".json", ".kernels", ".timing"

Machine = Mapping[str, str]  # all that an engine depends on, outside this package


def engine_folder() -> Path:
    """Where the cache is."""
    return cache_home() / "engines"


@functools.cache
def graph_code() -> str:
    """Changes whenever the code that writes graphs does, so that no engine outlives it."""
    sources = sorted(Path(models.__file__).parent.rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in sources))


def keyed_path(name: str, suffix: str, *keys: object) -> Path:
    """A file whose name changes with each of the `keys`."""
    return engine_folder() / f"{name}-{sha256(json.dumps(keys).encode())[:12]}{suffix}"


def path_of(part: Part, suffix: str, machine: Machine) -> Path:
    """One of a part's files, named by the machine, the weights, the profile and the code in `models/`."""
    return keyed_path(part.name, suffix, machine, part.source, part.profile, part.resident, graph_code())


def prune(in_use: set[Path], max_bytes: int = MAX_BYTES) -> None:
    """Note that these files were used now, and delete what was used longest ago until the rest fits.

    Files that differ only in their suffix go together. Hold the folder's lock meanwhile.
    """
    groups: defaultdict[str, list[Path]] = defaultdict(list)
    for path in engine_folder().iterdir():
        if path.suffix in SUFFIXES and path.is_file():
            groups[path.stem].append(path)
    sizes = {stem: sum(path.stat().st_size for path in paths) for stem, paths in groups.items()}
    last_use = {stem: max(path.stat().st_mtime for path in paths) for stem, paths in groups.items()}
    total = sum(sizes.values())
    for path in in_use:
        with suppress(OSError):  # the cache may be read-only, or another user's
            os.utime(path)
    for stem in sorted(groups.keys() - {path.stem for path in in_use}, key=last_use.__getitem__):
        if total <= max_bytes:
            break
        with suppress(OSError):
            for path in groups[stem]:
                path.unlink()
            total -= sizes[stem]
            log.info("removed %s from the cache, which is full", stem)

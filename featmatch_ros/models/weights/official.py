"""The authors' checkpoints: finding them on this machine, and downloading them."""

import hashlib
import http.client
import logging
import os
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from featmatch_ros.errors import InputError
from featmatch_ros.files import atomic_write, cache_home, locked, read_bytes, sha256, write_bytes
from featmatch_ros.models.weights.checkpoint import MAX_BYTES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Official:
    url: str
    licence: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]


_RELEASE = "https://github.com/cvg/LightGlue/releases/download/v0.1_arxiv"
SUPERPOINT = Official(
    f"{_RELEASE}/superpoint_v1.pth",
    "Magic Leap's licence, for NON-COMMERCIAL research only",
    "52b6708629640ca883673b5d5c097c4ddad37d8048b33f09c8ca0d69db12c40e",
)
SUPERPOINT_LIGHTGLUE = Official(
    f"{_RELEASE}/superpoint_lightglue.pth",
    "Apache-2.0",
    "6ff7040d0a497fc6639337946d7538dae07428c18f77a067a0b5a960e7cc551a",
)
ALIKED = Official(
    "https://github.com/Shiaoming/ALIKED/raw/main/models/aliked-n16.pth",
    "BSD-3-Clause",
    "5be8704840ed662d9d8c561bf7279c222092674e7eb05fd0feab94899e9d82f2",
)
ALIKED_LIGHTGLUE = Official(
    f"{_RELEASE}/aliked_lightglue.pth",
    "Apache-2.0",
    "d975e965b105311a6143194852297dff4f02aea5cc2e10cecfed966ca0e22503",
)


def folders(weights: str) -> list[Path]:
    """Where to look: the user's folder, then the cache."""
    cache = cache_home() / "weights"
    if not (own := weights or os.environ.get("FEATMATCH_WEIGHTS")):
        return [cache]
    if not (folder := Path(own).expanduser()).is_dir():
        raise InputError(f"the weights folder {folder} does not exist")
    return [folder, cache]


def find(file: Official, weights: str) -> Path | None:
    return next((p for folder in folders(weights) if (p := folder / file.name).is_file()), None)


def is_intact(file: Official, path: Path) -> bool:
    return sha256(read_bytes(path, MAX_BYTES)) == file.sha256


def _fetch(file: Official, target: Path) -> None:
    digest = hashlib.sha256()
    with atomic_write(target) as out:
        for chunk in _chunks(file):
            digest.update(chunk)
            out.write(chunk)
        if digest.hexdigest() != file.sha256:
            raise InputError(
                f"the download of {file.url} is damaged or cut short: its SHA-256 is "
                f"{digest.hexdigest()}, not {file.sha256}. Nothing was kept"
            )


def _chunks(file: Official) -> Iterator[bytes]:
    try:
        with (
            urllib.request.urlopen(file.url, timeout=30) as response,
            tqdm(total=response.length, unit="B", unit_scale=True, desc=file.name) as progress,
        ):
            while progress.n <= MAX_BYTES and (chunk := response.read(1 << 16)):
                progress.update(len(chunk))
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"cannot download {file.url}: {error}. Get it on another machine, and name its "
            "folder with --weights or FEATMATCH_WEIGHTS"
        ) from error


def download(file: Official, weights: str) -> None:
    """Put the file in the cache, from the user's folder if it is there and else from its authors."""
    target = cache_home() / "weights" / file.name
    log.info("%s is under %s", file.name, file.licence)
    with locked(target.parent):
        if target.is_file() and is_intact(file, target):
            return
        source = find(file, weights)
        if source is None or source == target:
            _fetch(file, target)
        elif is_intact(file, source):
            write_bytes(target, source.read_bytes())

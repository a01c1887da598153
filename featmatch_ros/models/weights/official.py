"""The authors' checkpoints: finding them on this machine, and downloading them."""

import logging
import os
import ssl
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from platformdirs.unix import Unix

from featmatch_ros.errors import InputError
from featmatch_ros.files import cache_home, locked, read_bytes, sha256, write_bytes
from featmatch_ros.models.weights.checkpoint import MAX_BYTES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Official:
    """A checkpoint as its authors publish it."""

    url: str
    licence: str
    sha256: str

    @property
    def name(self) -> str:
        """The file's name."""
        return self.url.rsplit("/", 1)[1]

    @property
    def names(self) -> list[str]:
        """That, and the name under which the authors' LightGlue has torch hub save a matcher."""
        return [self.name, self.name.replace("_lightglue.pth", "_lightglue_v0-1_arxiv.pth")]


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
    given = weights or os.environ.get("FEATMATCH_WEIGHTS")
    if not given:
        return [cache]
    folder = Path(given).expanduser()
    if not folder.is_dir():
        raise InputError(f"the weights folder {folder} does not exist")
    return [folder, cache]


def _torch_hub() -> Path:
    return (
        Path(os.environ.get("TORCH_HOME") or Unix("torch").user_cache_path).expanduser() / "hub/checkpoints"
    )


def find(file: Official, weights: str, torch_hub: bool = True) -> Path | None:
    """The first file of its `names` in `folders`, intact or not; else an intact one of torch hub's."""
    candidates = [folder / name for folder in folders(weights) for name in file.names]
    if torch_hub:
        theirs = (_torch_hub() / name for name in file.names)
        candidates += [path for path in theirs if os.access(path, os.R_OK) and is_intact(file, path)]
    return next(filter(Path.is_file, candidates), None)


def is_intact(file: Official, path: Path) -> bool:
    """Whether `path` has the published file's hash."""
    return sha256(read_bytes(path, MAX_BYTES)) == file.sha256


def _fetch(file: Official) -> bytes:
    import pooch  # only `featmatch build` downloads

    pooch.get_logger().setLevel(logging.WARNING)
    system = ssl.get_default_verify_paths()  # these hold a company proxy's certificate too
    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(), timeout=30, verify=system.cafile or system.capath or True
    )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return Path(
                pooch.retrieve(file.url, file.sha256, file.name, scratch, downloader=downloader)
            ).read_bytes()
    except OSError as error:
        raise InputError(
            f"cannot download {file.url}: {error}. Get it on another machine, and name its "
            "folder with --weights or FEATMATCH_WEIGHTS"
        ) from error
    except ValueError as error:
        raise InputError(
            f"the download of {file.url} is damaged or cut short: its SHA-256 is not {file.sha256}. "
            "Nothing was kept"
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
            write_bytes(target, _fetch(file))
        elif is_intact(file, source):
            write_bytes(target, source.read_bytes())

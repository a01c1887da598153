"""summary.json: what one run of `featmatch track` did, what made it, and every warning that it gave."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes, write_bytes, writing
from featmatch_ros.io.output.corrections import as_entry
from featmatch_ros.odometry.calibration import Correction
from featmatch_ros.odometry.status import State, Status
from featmatch_ros.tracking.tracks import Tracks

STATES = [state.value for state in State]
MAX_BYTES = 1 << 26
FIRST_KEYS = {"frames", "tracks", "tracks_per_frame", "states", "time_per_frame", "warnings", "complete"}


def read_summary(path: Path) -> dict[str, Any]:
    """A summary's content; empty if the file is missing, or is not one that any release wrote."""
    try:
        content = json.loads(read_bytes(path, MAX_BYTES)) if path.is_file() else None
    except (InputError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) and content.keys() >= FIRST_KEYS else {}


def _rewrite_in_place(path: Path, data: bytes) -> bool:
    """Use the blocks that the file has, which needs no free space. False if they are too few."""
    with writing(path):
        if not path.is_file() or len(data) > 512 * path.stat().st_blocks:
            return False
        with path.open("r+b", buffering=0) as file:
            padded = data.ljust(path.stat().st_size)
            return file.write(padded) == len(padded)


class _Collector(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.append(record.getMessage())


@dataclass
class Summary:
    """Counts that grow with each frame."""

    frames: int = 0
    tracks: int = 0  # different ones
    observations: int = 0  # tracks, summed over the frames
    states: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATES, 0))
    seconds: list[float] = field(default_factory=list)  # in the tracker and the odometry, per frame
    warnings: list[str] = field(default_factory=list)
    complete: bool = False  # the recording was read to its end, and every file was finished
    error: str = ""  # why a complete run is of no use
    corrections: dict[str, Correction] = field(default_factory=dict)  # of the calibration, by sensor
    map: dict[str, object] | None = None  # its counts, loops and names, if the run keeps one
    origin: dict[str, object] = field(default_factory=dict)  # the input, the options, and what made it
    # The plot, the video and the Rerun recording if they lie in the folder, with their SHA-256 once finished.
    named_files: dict[str, str | None] = field(default_factory=dict)

    @contextmanager
    def collecting_warnings(self) -> Iterator[None]:
        """Keep whatever the package warns of meanwhile."""
        logger = logging.getLogger("featmatch_ros")
        collector = _Collector(self.warnings)
        logger.addHandler(collector)
        try:
            yield
        finally:
            logger.removeHandler(collector)

    def add(self, heads: Sequence[Tracks | None], status: Status | None, seconds: float) -> None:
        """Count one frame. `status` is None without odometry."""
        self.frames += 1
        for tracks in filter(None, heads):
            self.tracks += int(np.count_nonzero(tracks.ages == 0))
            self.observations += len(tracks)
        self.seconds.append(seconds)
        if status:
            self.states[status.state.value] += 1

    def write(self, path: Path) -> None:
        """Replace the file, on a full disk too."""
        milliseconds = np.percentile(1e3 * np.array(self.seconds or [0]), (50, 99, 100)).round(3).tolist()
        content = {
            "frames": self.frames,
            "tracks": self.tracks,
            "tracks_per_frame": round(self.observations / max(self.frames, 1), 1),
            "states": self.states,
            "time_per_frame": dict(zip(("p50_ms", "p99_ms", "max_ms"), milliseconds, strict=True)),
            "warnings": self.warnings,
            "complete": self.complete,
            "error": self.error,
            "measured_calibration": {name: as_entry(each) for name, each in self.corrections.items()},
            **({"map": self.map} if self.map else {}),
            **self.origin,
            "named_files": self.named_files,
        }
        data = json.dumps(content, indent=1).encode() + b"\n"
        try:
            write_bytes(path, data)
        except InputError:
            if not _rewrite_in_place(path, data):
                raise

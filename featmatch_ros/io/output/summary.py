"""summary.json: what one run of `featmatch track` did, and every warning that it gave."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from featmatch_ros.files import write_bytes
from featmatch_ros.frontend.results import Tracks

STATES = "tracking", "coasting", "lost"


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
    origin: dict[str, object] = field(default_factory=dict)  # the input and the options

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

    def add(self, tracks: Tracks, state: str | None, seconds: float) -> None:
        """Count one frame. `state` is None without odometry."""
        self.frames += 1
        self.tracks += int(np.count_nonzero(tracks.ages == 0))
        self.observations += len(tracks)
        self.seconds.append(seconds)
        if state:
            self.states[state] += 1

    def write(self, path: Path) -> None:
        """Does nothing before the first frame."""
        if not self.frames:
            return
        milliseconds = np.percentile(1e3 * np.array(self.seconds), (50, 99, 100)).round(3).tolist()
        content = {
            "frames": self.frames,
            "tracks": self.tracks,
            "tracks_per_frame": round(self.observations / self.frames, 1),
            "states": self.states,
            "time_per_frame": dict(zip(("p50_ms", "p99_ms", "max_ms"), milliseconds, strict=True)),
            "warnings": self.warnings,
            "complete": self.complete,
            **self.origin,
        }
        write_bytes(path, json.dumps(content, indent=1).encode() + b"\n")

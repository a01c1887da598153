"""A folder that `featmatch track` wrote, in any release, and which of the files it has."""

import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.result_tables import (
    MAX_FRAMES,
    ODOMETRY_COLUMNS,
    POSE_COLUMNS,
    TRACKS_COLUMNS,
    ResultTable,
)
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.output.corrections import from_entry
from featmatch_ros.io.output.result_files import MAP_TRAJECTORY, ODOMETRY, SUMMARY, TRACKS, TRAJECTORY
from featmatch_ros.io.text import read_text
from featmatch_ros.odometry.calibration import Correction

FILES = TRACKS, ODOMETRY, TRAJECTORY, MAP_TRAJECTORY, SUMMARY
SUMMARY_TYPES = {
    "frames": int,
    "complete": bool,
    "warnings": list,
    "input": str,
    "options": dict,
    "cameras": list,
    "heads": list,
    "measured_calibration": dict,
    "map": dict,
}


def is_result_folder(path: Path) -> bool:
    """Every run leaves a tracks.csv."""
    return (path / TRACKS).is_file()


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds {name}")


def _summary_problems(summary: object) -> Iterator[str]:
    if not isinstance(summary, dict):
        yield "it holds no object"
        return
    for key, kind in SUMMARY_TYPES.items():
        if key in summary and not isinstance(summary[key], kind):
            yield f"its {key} is of the wrong type"
    stride = summary.get("options", {}).get("stride", 1)
    if not (
        isinstance(stride, int) and 0 < stride <= MAX_FRAMES and 0 <= summary.get("frames", 0) <= MAX_FRAMES
    ):
        yield "its frames or its stride are out of range"


def _read_summary(path: Path) -> dict[str, Any]:
    """Empty if there is no such file, as in release 0.1.0."""
    if not path.exists():
        return {}
    text = read_text(path)
    try:
        summary: dict[str, Any] = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if problem := next(_summary_problems(summary), None):
        raise InputError(f"{path} is damaged: {problem}")
    return summary


def _has_state_column(path: Path) -> bool:
    with path.open("rb") as file:
        return b"stamp,state," in file.readline(200)


class ResultFolder:
    """A run's summary and tables. A table that the run lacks is None."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if not is_result_folder(path):
            inner = next(iter(sorted(path.glob(f"*/{TRACKS}"))), None)
            hint = f". Name the folders in it, such as {inner.parent}" if inner else ""
            raise InputError(f"{path} is no folder of results: it has no {TRACKS}{hint}")
        self.path = path
        self.summary = _read_summary(path / SUMMARY)
        self.options: dict[str, Any] = self.summary.get("options", {})
        self.complete: bool | None = self.summary.get("complete")  # None where unknown
        self.tracks = ResultTable(path / TRACKS, TRACKS_COLUMNS)
        self.trajectory = self._pose_table(TRAJECTORY)
        self.map_trajectory = self._pose_table(MAP_TRAJECTORY)
        odometry = path / ODOMETRY
        # A run without poses may lie beside a robot's own wheel odometry in a file of this name.
        is_ours = odometry.is_file() and (self.options.get("odometry") or _has_state_column(odometry))
        self.odometry = ResultTable(odometry, ODOMETRY_COLUMNS) if is_ours else None

    def _pose_table(self, name: str) -> ResultTable | None:
        path = self.path / name
        return ResultTable(path, ["stamp", *POSE_COLUMNS], " ") if path.is_file() else None

    def corrections(self) -> dict[str, Correction]:
        """What the odometry measured of each sensor's calibration. Releases up to 0.2.0 measured nothing."""
        try:
            entries = self.summary.get("measured_calibration", {})
            return {name: from_entry(entry) for name, entry in entries.items()}
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{self.path / SUMMARY} is damaged in its measured_calibration: {error}"
            ) from error

    def cameras(self) -> list[Camera]:
        """The calibration of the run's first head, left first. Releases up to 0.2.0 did not keep it."""
        names = [spec.name for spec in fields(Camera) if spec.name not in ("imu", "labels")]
        try:
            first_head, *_ = self.summary.get("heads", [(0, 1)])
            entries = self.summary.get("cameras", [])[: len(first_head)]
            return [Camera(**{name: entry[name] for name in names}) for entry in entries]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path / SUMMARY} is damaged in its cameras: {error}") from error

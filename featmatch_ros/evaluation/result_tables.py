"""Reads the tables that `featmatch track` writes, a frame at a time: those of a long run fill no memory."""

import csv
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.tables import Row, number

log = logging.getLogger(__name__)

# The columns that every release with the file has.
POSE_COLUMNS = "x y z qx qy qz qw".split()
ODOMETRY_COLUMNS = ["stamp", "state", *POSE_COLUMNS, "position_sigma", "rotation_sigma", "inliers"]
TRACKS_COLUMNS = (
    "frame stamp camera id x y age vx vy undistorted_x undistorted_y undistorted_vx undistorted_vy "
    "depth keyframe"
).split()
MAX_FRAMES = 10**7  # four days at 30 Hz
MAX_STAMP_NS = 2**62


@dataclass(frozen=True)
class FrameRows:
    """One frame's rows of a table, by column. `line` is the first row's, from 1."""

    path: Path
    line: int
    index: int
    cells: dict[str, tuple[str, ...]]

    def error(self, problem: str) -> InputError:
        """An error that names the place."""
        return InputError(f"{self.path} is damaged in the frame that starts on line {self.line}: {problem}")

    @property
    def stamp_ns(self) -> int:
        """The frame's stamp."""
        first, *others = set(self.cells["stamp"])
        seconds = number(first)
        if others or seconds is None or abs(seconds) * 10**9 > MAX_STAMP_NS:
            raise self.error("the column stamp should hold one time")
        return int(seconds * 10**9)

    def numbers(self, name: str) -> np.ndarray:
        """A column as float [N], with NaN for an empty cell."""
        try:
            return np.array([float(cell or "nan") for cell in self.cells[name]])
        except ValueError:
            raise self.error(f"the column {name} should hold numbers") from None

    def integers(self, name: str) -> np.ndarray:
        """A column without empty cells as int64 [N]."""
        try:
            return np.array(list(map(int, self.cells[name])), np.int64)
        except (ValueError, OverflowError):
            raise self.error(f"the column {name} should hold whole numbers") from None

    def points(self, prefix: str = "") -> np.ndarray:
        """The columns x and y, after a prefix, as float [N, 2]."""
        return np.column_stack([self.numbers(f"{prefix}x"), self.numbers(f"{prefix}y")])


class ResultTable:
    """A file whose first line names its columns, of which the `required` ones must be there."""

    def __init__(self, path: Path, required: Sequence[str], delimiter: str = ",") -> None:
        self.path = path
        self._required = required
        self._delimiter = delimiter
        self._has_warned = False

    def _whole_lines(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            if line.endswith(("\n", "\r")):
                yield line
            elif not self._has_warned:
                self._has_warned = True
                log.warning("%s is cut short in its last line, which is left out", self.path)

    def _rows(self) -> Iterator[Row]:
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.reader(self._whole_lines(file), delimiter=self._delimiter)
            try:
                yield from (Row(reader.line_num, fields) for fields in reader if fields)
            except csv.Error as error:
                raise InputError(f"{self.path} is damaged on line {reader.line_num}: {error}") from error

    def _frame(self, names: list[str], index: int, rows: list[Row]) -> FrameRows:
        for line, fields in rows:
            if len(fields) != len(names):
                raise InputError(
                    f"{self.path} is damaged on line {line}: it has {len(fields)} cells, not {len(names)}"
                )
        columns = zip(*(row.fields for row in rows), strict=True)
        return FrameRows(self.path, rows[0].line, index, dict(zip(names, columns, strict=True)))

    def frames(self) -> Iterator[FrameRows]:
        """Each frame that has a row. Unless the first column is `frame`, each row is a frame."""
        rows = self._rows()
        names = [name for name in next(rows, Row(1, [])).fields if name != "#"]
        if missing := [name for name in self._required if name not in names]:
            raise InputError(f"{self.path} is damaged, or not featmatch's: it has no column {missing[0]}")
        if names[0] != "frame":
            yield from (self._frame(names, index, [row]) for index, row in enumerate(rows))
            return
        last = -1
        for cell, group in groupby(rows, lambda row: row.fields[0]):
            frame = self._frame(names, int(cell) if cell.isdecimal() and len(cell) < 20 else -1, list(group))
            if not last < frame.index < MAX_FRAMES:
                raise frame.error(f"the frames should count up from 0, and this one is '{cell[:20]}'")
            last = frame.index
            yield frame

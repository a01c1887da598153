"""A run frame by frame: its stamps, states, poses and reasons."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.result_tables import POSE_COLUMNS, FrameRows, ResultTable
from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.io.output.summary import STATES

NO_POSE = np.full((4, 4), np.nan)
MAX_COORDINATE = 1e12  # metres; squares of such numbers are still finite


class Interval(NamedTuple):
    """Consecutive frames, with both ends included, and their times since the first frame."""

    first_frame: int
    last_frame: int
    start_s: float
    end_s: float


@dataclass
class Timeline:
    """Arrays with an entry per frame, which hold NaN where a frame or a release lacks the value."""

    stamps_ns: np.ndarray  # int64 [N]
    states: np.ndarray  # str [N]; each is empty in a run without odometry
    poses: np.ndarray  # [N, 4, 4]
    sigmas: np.ndarray  # [N, 2]: of the position in metres, and of the rotation in radians
    inliers: np.ndarray  # [N]
    reasons: list[str] | None  # None where the run does not keep them
    has_rate: bool = True  # else the recording had no times, and the stamps are assumed

    def __post_init__(self) -> None:
        steps = np.diff(self.stamps_ns) / 1e9
        self.period = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
        # Each frame lasts until the next. Before a jump back in time, and at the end, that is one period.
        self.durations = np.append(np.where(steps > 0, steps, self.period), self.period)
        self.seconds = self.durations.cumsum() - self.durations

    def __len__(self) -> int:
        return len(self.stamps_ns)

    @property
    def has_odometry(self) -> bool:
        """Whether the run tried to find poses."""
        return bool(self.states[0])

    @property
    def has_pose(self) -> np.ndarray:
        """Which frames are not lost, as bool [N]."""
        return np.asarray(np.isfinite(self.poses[:, 0, 0]))

    def intervals(self, labels: list[str]) -> dict[str, list[Interval]]:
        """When each label held, given one per frame. Empty labels are left out."""
        found: dict[str, list[Interval]] = {}
        for label, group in groupby(range(len(labels)), labels.__getitem__):
            frames = list(group)
            first, last = frames[0], frames[-1]
            times = self.seconds[first], self.seconds[last] + self.durations[last]
            if label:
                found.setdefault(label, []).append(Interval(first, last, *np.round(times, 6).tolist()))
        return found

    def reason_intervals(self) -> dict[str, list[Interval]]:
        """When each reason held. Those that differ only in their numbers go under their first wording."""
        wordings: dict[str, str] = {}
        reasons = self.reasons or []
        return self.intervals(
            [wordings.setdefault(re.sub(r"-?[\d.]*\d", "0", text), text) for text in reasons]
        )


def _pose(row: FrameRows) -> np.ndarray:
    values = np.concatenate([row.numbers(name) for name in POSE_COLUMNS])
    if not (np.abs(values) < MAX_COORDINATE).all() or abs(np.linalg.norm(values[3:]) - 1) > 0.01:
        raise row.error("its pose is not a position and a unit quaternion")
    return rigid(rotation_of(*values[3:]), values[:3])


def _from_odometry(table: ResultTable) -> Timeline | None:
    entries, has_rate = [], True
    for row in table.frames():
        (state,) = row.cells["state"]
        if state not in STATES:
            raise row.error(f"its state is not one of {', '.join(STATES)}")
        pose = NO_POSE if state == "lost" else _pose(row)
        has_rate &= state == "lost" or row.cells.get("vx") != ("",)
        numbers = [row.numbers(name)[0] for name in ("position_sigma", "rotation_sigma", "inliers")]
        entries.append((row.stamp_ns, state, pose, numbers, row.cells.get("reason", [None])[0]))
    if not entries:
        return None
    stamps, states, poses, counts, reasons = zip(*entries, strict=True)
    sigmas, inliers = np.hsplit(np.array(counts), [2])
    known = None if reasons[0] is None else list(reasons)
    return Timeline(
        np.array(stamps, np.int64), np.array(states), np.array(poses), sigmas, inliers[:, 0], known, has_rate
    )


def _stamps_of_tracks(folder: ResultFolder) -> np.ndarray:
    """A frame without tracks has no row, so its stamp is taken to lie in step with the others."""
    known = {frame.index: frame.stamp_ns for frame in folder.tracks.frames()}
    if not known:
        raise InputError(f"{folder.path} holds no tracks and no poses")
    indices, stamps = np.array(list(known), np.int64), np.array(list(known.values()), np.int64)
    frames = np.arange(max(indices[-1] + 1, folder.summary.get("frames", 0)))
    period = np.median(np.diff(stamps) / np.diff(indices)) if len(known) > 1 else 0
    beyond = frames - frames.clip(indices[0], indices[-1])
    filled = stamps[0] + (np.interp(frames, indices, stamps - stamps[0]) + beyond * period).astype(np.int64)
    filled[indices] = stamps
    return np.asarray(filled)


def poses_by_frame(trajectory: ResultTable, stamps_ns: np.ndarray) -> np.ndarray:
    """A trajectory's poses [N, 4, 4] at the frames' stamps [N], and NaN at those that it leaves out."""
    poses = np.tile(NO_POSE, (len(stamps_ns), 1, 1))
    remaining = enumerate(stamps_ns.tolist())
    for row in trajectory.frames():
        wanted = row.stamp_ns
        index = next((index for index, stamp in remaining if stamp == wanted), None)
        if index is None:
            raise InputError(f"{row.path}, line {row.line}: tracks.csv has no frame with this stamp")
        poses[index] = _pose(row)
    return poses


def _from_tracks(folder: ResultFolder) -> Timeline:
    """For a run without odometry, and for release 0.1.0, whose trajectory.txt leaves lost frames out."""
    stamps = _stamps_of_tracks(folder)
    poses = np.tile(NO_POSE, (len(stamps), 1, 1))
    states = np.full(len(stamps), "")
    if folder.trajectory:
        poses = poses_by_frame(folder.trajectory, stamps)
        states = np.where(np.isfinite(poses[:, 0, 0]), "tracking", "lost")
    unknown = np.full((len(stamps), 3), np.nan)
    return Timeline(stamps, states, poses, unknown[:, :2], unknown[:, 2], None)


def read_timeline(folder: ResultFolder) -> Timeline:
    """The run's frames, of which there is at least one."""
    return (_from_odometry(folder.odometry) if folder.odometry else None) or _from_tracks(folder)

"""What the tracks show without a truth: how long they last, and how well they fit the poses and the rig."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.result_folder import ResultFolder
from featmatch_ros.evaluation.result_tables import FrameRows
from featmatch_ros.evaluation.timeline import Timeline
from featmatch_ros.geometry.camera import left_from_right, rays
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.geometry.two_view import epipolar_distance

# Frames for which a point is kept. One frame's pose absorbs most of a calibration's error; ten cannot.
HORIZON = 10
MIN_DEPTH = 1e-3  # metres; a point that ends behind the camera gets a large residual
FOCAL_SAMPLES = 2000


class Residuals(NamedTuple):
    """Distances in pixels."""

    values: np.ndarray  # [M], of the whole run
    medians: np.ndarray  # [N], of each frame; NaN where it has none

    @classmethod
    def of(cls, by_frame: dict[int, np.ndarray], frames: int, focal_length: float) -> "Residuals":
        """Those of distances on the plane z = 1."""
        pixels = {index: values[np.isfinite(values)] * focal_length for index, values in by_frame.items()}
        medians = np.full(frames, np.nan)
        for index, values in pixels.items():
            if len(values):
                medians[index] = np.median(values)
        return cls(np.concatenate([np.zeros(0), *pixels.values()]), medians)


class TrackStatistics(NamedTuple):
    """The left camera's tracks in a run of N frames."""

    counts: np.ndarray  # [N]
    with_depth: np.ndarray  # [N]
    lifetimes: np.ndarray  # [T], the frames in which each track was seen
    reprojection: Residuals
    epipolar: Residuals


class _Points:
    """The world points of live tracks, each from one frame's depth and pose."""

    def __init__(self) -> None:
        self._ids = np.zeros(0, np.int64)
        self._points = np.zeros((0, 3))
        self._frames = np.zeros(0, np.int64)

    def update(
        self, frame: int, pose: np.ndarray, ids: np.ndarray, plane: np.ndarray, depths: np.ndarray
    ) -> np.ndarray:
        """How far the known points project from their tracks, `plane` [N, 2]. Then adds the new ones."""
        _, known, seen = np.intersect1d(self._ids, ids, return_indices=True)
        local = (self._points[known] - pose[:3, 3]) @ pose[:3, :3]
        residuals = np.hypot(*(local[:, :2] / local[:, 2:].clip(MIN_DEPTH) - plane[seen]).T)
        is_recent = frame - self._frames[known] < HORIZON
        kept = known[is_recent]
        is_new = depths > 0
        is_new[seen[is_recent]] = False
        new = (rays(plane[is_new]) * depths[is_new, None]) @ pose[:3, :3].T + pose[:3, 3]
        self._ids = np.append(self._ids[kept], ids[is_new])
        self._points = np.vstack([self._points[kept], new])
        self._frames = np.append(self._frames[kept], np.full(len(new), frame))
        return np.asarray(residuals)


def _fitted_focal_length(folder: ResultFolder) -> float:
    """The slope on the axis of pixels over undistorted coordinates, for a run that keeps no calibration."""
    samples = np.zeros((0, 3))
    for frame in folder.tracks.frames():
        found = np.column_stack([frame.numbers("x"), frame.points("undistorted_")])
        samples = np.vstack([samples, found[(frame.integers("camera") == 0) & np.isfinite(found).all(1)]])
        if len(samples) >= FOCAL_SAMPLES:
            break
    pixels, x, y = samples[np.argsort(np.hypot(*samples[:, 1:].T))[: len(samples) // 2 + 4]].T
    squared = x * x + y * y
    terms = np.column_stack([x, np.ones(len(x)), x * squared, x * squared**2])
    return float(abs(np.linalg.lstsq(terms, pixels, rcond=None)[0][0]))


def _lifetimes(ages: Counter[int]) -> np.ndarray:
    """A track has each age once, so those that reach an age but not the next have ended there."""
    reached = np.array([ages[age] for age in range(max(ages, default=-1) + 2)])
    return np.repeat(np.arange(1, len(reached)), (-np.diff(reached)).clip(0))


def _checked_ages(frame: FrameRows, timeline: Timeline) -> np.ndarray:
    if frame.stamp_ns != timeline.stamps_ns[frame.index]:
        raise InputError(
            f"{frame.path} and odometry.csv are not of one run: their stamps differ in frame {frame.index}"
        )
    ages = frame.integers("age")
    if not 0 <= ages.min() <= ages.max() <= frame.index:
        raise frame.error("a track is older than the run")
    return ages


def track_statistics(folder: ResultFolder, timeline: Timeline) -> TrackStatistics:
    """Reads tracks.csv once."""
    cameras = folder.cameras()
    right_from_left = inverse(left_from_right(*cameras[:2])) if len(cameras) > 1 else None
    counts, with_depth = np.zeros((2, len(timeline)), int)
    ages = Counter[int]()
    reprojection, epipolar = {}, {}
    points, last_tracked = _Points(), -1
    for frame in folder.tracks.frames():
        index = frame.index
        if index >= len(timeline):  # a killed run may have written a frame's tracks and not its pose
            break
        ids, plane, camera = frame.integers("id"), frame.points("undistorted_"), frame.integers("camera")
        left, right = camera == 0, camera == 1
        depths = frame.numbers("depth")[left]
        left_ages = _checked_ages(frame, timeline)[left]
        counts[index], with_depth[index] = left.sum(), (depths > 0).sum()
        ages.update(left_ages.tolist())
        if right_from_left is not None:
            _, in_left, in_right = np.intersect1d(ids[left], ids[right], return_indices=True)
            pairs = plane[left][in_left], plane[right][in_right]
            epipolar[index] = np.abs(epipolar_distance(*pairs, right_from_left))
        if timeline.states[index] == "tracking":
            if last_tracked != index - 1 or not left_ages.any():  # after a restart, ids may be used again
                points = _Points()
            reprojection[index] = points.update(index, timeline.poses[index], ids[left], plane[left], depths)
            last_tracked = index
    focal_lengths = [camera.focal_length for camera in cameras]
    if not cameras:
        focal_lengths = [_fitted_focal_length(folder) if reprojection else 0.0]
    return TrackStatistics(
        counts,
        with_depth,
        _lifetimes(ages),
        Residuals.of(reprojection, len(timeline), focal_lengths[0]),
        Residuals.of(epipolar, len(timeline), focal_lengths[:2][-1]),
    )

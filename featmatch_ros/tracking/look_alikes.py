"""On repeating texture the matches may slip by a period. These checks let the expected motion choose."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS, median
from featmatch_ros.tracking.config import LookAlikeTuning
from featmatch_ros.tracking.rows import shared_rows
from featmatch_ros.tracking.state import Followed, TrackedFrame, TrackState

_GRID = np.mgrid[-4:5, -4:5].reshape(2, -1).astype(np.float32)  # a patch's samples, in steps


class SteadyFlow(NamedTuple):
    """The image's motion so far, carried on. It needs no calibration and no depth."""

    homography: np.ndarray  # [3, 3], from the source's pixels to the target's

    @classmethod
    def of(cls, tracks: TrackState, interval: float) -> "SteadyFlow | None":
        """The tracks at their velocities for `interval` seconds; None if too few have one."""
        tracks = tracks.select(tracks.ages > 0)
        if tracks.size < MIN_POINTS:
            return None
        homography, _ = cv2.findHomography(tracks.points, tracks.points + tracks.velocities * interval)
        return None if homography is None else cls(homography)

    def moved(self, pixels: np.ndarray, inverse_depths: np.ndarray) -> np.ndarray:
        """As `KnownMotion.moved`. The flow holds the parallax already."""
        moved = pixels @ self.homography[:, :2].T + self.homography[:, 2]
        return np.asarray(moved[:, :2] / moved[:, 2:].clip(1e-3), np.float32)


def _most_are_far(offsets: np.ndarray, tuning: LookAlikeTuning) -> bool:
    return bool(2 * np.count_nonzero(np.hypot(*offsets.T) > tuning.min_period) > len(offsets))


def has_jumped(before: TrackState, now: TrackState, interval: float, tuning: LookAlikeTuning) -> bool:
    """Whether most tracks are a period or more from where their velocities led."""
    count, near, _ = before.count_near(now, "velocities", tuning.min_period / interval, min_age=1)
    return 2 * near < count


def keep_disparities(left: TrackState, right: TrackState, interval: float, tuning: LookAlikeTuning) -> bool:
    """Whether enough of a pair's tracks had a disparity in the last frame, and next to none has slipped."""
    had_one = right.velocities.any(1)
    changes = np.hypot(*(right.velocities - left.velocities)[had_one].T) * interval
    return len(changes) >= MIN_POINTS and bool(np.mean(changes > tuning.min_period) < tuning.slipped)


def strays_from(expected: np.ndarray, before: TrackState, now: TrackState, tuning: LookAlikeTuning) -> bool:
    """Whether most tracks are a period or more from where those of `before` are `expected` [N, 2]."""
    rows, others = shared_rows(before.ids, now.ids)
    return _most_are_far(now.points[others] - expected[rows], tuning)


def patches_at(grey: np.ndarray, points: np.ndarray, step: int = 2) -> np.ndarray:
    """A row for each point [N, 2], less its mean. Its samples are `step` pixels apart."""
    x, y = (points[:, axis, None].astype(np.float32) + step * _GRID[axis] for axis in (0, 1))
    patches = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    return np.asarray(patches - patches.mean(1, keepdims=True))


def _misfit(source: TrackedFrame, target: TrackedFrame, tracks: TrackState) -> float:
    """The median difference in grey levels between the tracks' patches in the two frames."""
    rows, others = shared_rows(source.tracks.ids, tracks.ids)
    before = patches_at(source.grey, source.tracks.points[rows])
    return float(median(np.abs(patches_at(target.grey, tracks.points[others]) - before).mean(1)))


def prefers_expected(
    source: TrackedFrame, target: TrackedFrame, matched: Followed, expected: Followed, tuning: LookAlikeTuning
) -> bool:
    """Whether the tracks that were found where they were `expected` replace those that the matches led to.

    They do if they are clearly more. If they are about as many, but elsewhere, the texture repeats: then they
    do unless the images tell the copies apart, so that a wrong motion cannot lock itself in.
    """
    ours, theirs = expected.tracks, matched.tracks
    if ours.size < MIN_POINTS:
        return False
    rows, others = shared_rows(ours.ids, theirs.ids)
    if _most_are_far(ours.points[rows] - theirs.points[others], tuning):
        is_as_many = ours.size * matched.in_view >= tuning.as_many * theirs.size * expected.in_view
        return is_as_many and _misfit(source, target, ours) < tuning.as_alike * _misfit(
            source, target, theirs
        )
    return ours.size > theirs.size + tuning.gain * source.tracks.size

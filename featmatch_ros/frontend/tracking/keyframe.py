"""Decides which frames are keyframes."""

from dataclasses import dataclass

import numpy as np

from featmatch_ros.frontend.estimation.two_view import MIN_POINTS
from featmatch_ros.frontend.tracking.state import TrackedFrame


@dataclass(frozen=True)
class KeyframeTuning:
    """Either limit makes the next keyframe."""

    min_shared: float = 0.7  # of the last keyframe's tracks
    max_travel: float = 0.05  # their median motion since then, as a share of the image's diagonal


def is_keyframe(frame: TrackedFrame, last: TrackedFrame | None, budget: int, tuning: KeyframeTuning) -> bool:
    """Whether the frame takes over from the `last` keyframe. One with hardly any tracks never does."""
    now = frame.tracks
    if now.size < min(MIN_POINTS, budget):
        return False
    if last is None:
        return True
    then = last.tracks
    _, before, after = np.intersect1d(then.ids, now.ids, assume_unique=True, return_indices=True)
    if len(before) < tuning.min_shared * max(then.size, now.size):
        return True
    travel = np.hypot(*(now.points[after] - then.points[before]).T)
    return bool((travel > tuning.max_travel * np.hypot(*frame.grey.shape)).mean() > 0.5)

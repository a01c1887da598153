"""Decides which frames are keyframes."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import KeyframeTuning
from featmatch_ros.tracking.rows import shared_rows
from featmatch_ros.tracking.state import TrackedFrame, TrackState


class Overlap(NamedTuple):
    """How many tracks a frame shares with the keyframe, and how many of those have moved far since."""

    shared: int
    travelled: int


def overlap_between(tracks: TrackState, keyframe: TrackedFrame | None, tuning: KeyframeTuning) -> Overlap:
    """Nothing is shared where there is no keyframe yet."""
    if keyframe is None:
        return Overlap(0, 0)
    then = keyframe.tracks
    before, after = shared_rows(then.ids, tracks.ids)
    travel = np.hypot(*(tracks.points[after] - then.points[before]).T)
    is_far = travel > tuning.max_travel * np.hypot(*keyframe.grey.shape)
    return Overlap(len(before), int(is_far.sum()))


def is_keyframe(
    frame: TrackedFrame, last: TrackedFrame | None, overlap: Overlap, budget: int, tuning: KeyframeTuning
) -> bool:
    """Whether the frame takes over from the `last` keyframe. One with hardly any tracks never does."""
    if frame.tracks.size < min(MIN_POINTS, budget):
        return False
    if last is None or overlap.shared < tuning.min_shared * max(last.tracks.size, frame.tracks.size):
        return True
    return bool(overlap.travelled > overlap.shared / 2)

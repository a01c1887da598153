import numpy as np
import pytest

from featmatch_ros.tracking.config import KeyframeTuning
from featmatch_ros.tracking.keyframe import is_keyframe, overlap_between
from support.rigs import image
from support.tracking import corners, tracked_frame


@pytest.mark.parametrize(
    ("kept", "shift", "expected"),
    [(100, 0, False), (75, 19, False), (65, 0, True), (100, 21, True), (10, 0, False)],
)
def test_a_keyframe_comes_with_30_percent_lost_or_5_percent_of_the_diagonal_moved(kept, shift, expected):
    points = corners(image(0), 100)
    last, frame = (tracked_frame(image(0), 0, p) for p in (points, points[:kept] + np.array([shift, 0])))
    overlap = overlap_between(frame.tracks, last, KeyframeTuning())
    assert is_keyframe(frame, last, overlap, 100, KeyframeTuning()) == expected

import numpy as np
import pytest
from rclpy.serialization import deserialize_message

from featmatch_ros import Features, Matches, msg
from featmatch_ros.ros.matcher.matches_cdr import serialised_matches
from tools.probe import header


@pytest.mark.parametrize("frame_id", ["", "a", "ab", "cam", "kämera"])
@pytest.mark.parametrize("count", [None, 0, 1, 50])
def test_ros_reads_the_matches_that_we_serialise(frame_id, count):
    random = np.random.default_rng(0)
    first, second = (Features(640, 480, random.random((60, 2), np.float32), np.ones(60)) for _ in range(2))
    matches = Matches.none(second)
    if count is not None:
        pairs = random.integers(0, 60, (count, 2), np.int32)
        matches = Matches(first, second, pairs, random.random(count, np.float32), 9)
    now, then = header(1.7e9 + 0.25, frame_id), header(12.5).stamp
    expected = msg.Matches(header=now, width=640, height=480)
    if count is not None:
        expected.has_reference, expected.reference_stamp = True, then
        expected.index0, expected.index1 = matches.matches.T.tolist()
        expected.x0, expected.y0 = matches.points0.T.tolist()
        expected.x1, expected.y1 = matches.points1.T.tolist()
        expected.score = matches.scores.tolist()
    assert deserialize_message(serialised_matches(now, then, matches), msg.Matches) == expected

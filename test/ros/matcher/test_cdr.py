import numpy as np
import pytest
from rclpy.serialization import deserialize_message

from featmatch_ros import Features, Matches, Tracks, msg
from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.ros.matcher.cdr import serialised_matches, serialised_tracks
from featmatch_ros.ros.messages import tracks_message
from featmatch_ros.tracking.tracks import Observations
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


@pytest.mark.parametrize("frame_id", ["", "cam", "kämera"])
@pytest.mark.parametrize("count", [0, 1, 2, 51])
@pytest.mark.parametrize("is_stereo", [False, True])
def test_ros_reads_the_tracks_that_we_serialise(frame_id, count, is_stereo):
    random = np.random.default_rng(0)
    tracks = Tracks(
        *random.random((4, count, 2), np.float32),
        ids=random.integers(0, 1 << 32, count, np.uint32),
        ages=random.integers(0, 99, count, np.uint32),
        has_right=random.random(count) < 0.5,
        right=Observations(*random.random((4, count, 2), np.float32)),
        has_depth=random.random(count) < 0.5,
        depths=random.random(count, np.float32),
        stamp=0,
        is_keyframe=not is_stereo,
        reset_count=7,
        focal_length=458.5 if is_stereo else 0,
        left_from_right=rigid(rotation_of(0.1, 0.2, 0.3, 0.9), random.random(3)) if is_stereo else None,
        matches=None,
    )
    now = header(1.7e9 + 0.25, frame_id)
    found = deserialize_message(serialised_tracks(now, (640, 480), tracks, 7), msg.Tracks)
    assert found == tracks_message(now, (640, 480), tracks)

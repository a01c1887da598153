from dataclasses import asdict, replace

import numpy as np
import pytest
from rclpy.serialization import deserialize_message

from featmatch_ros import Features, InputError, Matches, Tracks, msg
from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.io import cdr
from featmatch_ros.ros.messages import tracks_of
from featmatch_ros.tracking.tracks import Observations
from tools.probe import header

NOW_NS = 1_000_250_000_000


@pytest.mark.parametrize("frame_id", ["", "a", "ab", "cam", "kämera"])
@pytest.mark.parametrize("count", [None, 0, 1, 50])
def test_ros_reads_the_matches_that_we_serialise(frame_id, count):
    random = np.random.default_rng(0)
    first, second = (Features(640, 480, random.random((60, 2), np.float32), np.ones(60)) for _ in range(2))
    matches = Matches.none(second)
    if count is not None:
        pairs = random.integers(0, 60, (count, 2), np.int32)
        matches = Matches(first, second, pairs, random.random(count, np.float32), 9)
    now, then = header(1000.25, frame_id), header(12.5).stamp
    expected = msg.Matches(header=now, width=640, height=480)
    if count is not None:
        expected.has_reference, expected.reference_stamp = True, then
        expected.index0, expected.index1 = matches.matches.T.tolist()
        expected.x0, expected.y0 = matches.points0.T.tolist()
        expected.x1, expected.y1 = matches.points1.T.tolist()
        expected.score = matches.scores.tolist()
    data = cdr.serialised_matches(cdr.Header(NOW_NS, frame_id), matches, 12_500_000_000)
    assert deserialize_message(data, msg.Matches) == expected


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
        stamp_ns=NOW_NS,
        is_keyframe=not is_stereo,
        reset_count=7,
        focal_length=458.5 if is_stereo else 0,
        left_from_right=rigid(rotation_of(0.1, 0.2, 0.3, 0.9), random.random(3)) if is_stereo else None,
        matches=None,
    )
    data = cdr.serialised_tracks(cdr.Header(NOW_NS, frame_id), tracks, (640, 480))
    message = deserialize_message(data, msg.Tracks)
    assert message.header == header(1000.25, frame_id)
    assert (message.width, message.height, message.calibrated) == (640, 480, is_stereo)
    assert list(message.right_undistorted_vy) == tracks.right.undistorted_velocities[:, 1].tolist()
    found, sent = asdict(tracks_of(message)), asdict(tracks)
    assert found.pop("left_from_right") == pytest.approx(sent.pop("left_from_right"))
    np.testing.assert_equal(found, sent)


def features_message(features, frame_id="", model="aliked"):
    data = cdr.serialised_features(cdr.Header(NOW_NS, frame_id), features, model, 8)
    return deserialize_message(data, msg.Features)


def described(count):
    random = np.random.default_rng(0)
    return Features(64, 48, *(random.random(shape, np.float32) for shape in ((count, 2), count, (count, 8))))


@pytest.mark.parametrize(("count", "frame_id", "model"), [(0, "", "aliked"), (5, "kämera", "builtin")])
def test_features_come_back_from_their_message(count, frame_id, model):
    sent = described(count)
    received = Features.from_message(features_message(sent, frame_id, model))
    assert (received.width, received.height, received.extractor) == (64, 48, model)
    for name in ("keypoints", "scores", "descriptors"):
        assert np.array_equal(getattr(received, name), getattr(sent, name))


def test_a_message_may_lack_descriptors_but_not_some_of_them():
    message = features_message(described(5))
    message.descriptors = message.descriptors[:-8]
    with pytest.raises(InputError, match="5 x, 5 y and 32 numbers"):
        Features.from_message(message)
    message = features_message(replace(described(5), descriptors=None))
    assert Features.from_message(message).descriptors is None

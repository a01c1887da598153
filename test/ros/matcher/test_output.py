"""What leaves the node beside matches: features, pictures and tracks."""

import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from featmatch_ros import msg
from featmatch_ros.ros.messages import tracks_of
from support.nodes import FAST
from support.rigs import PINHOLE, RIGS, drift, image, shot


def test_features_and_the_debug_image_come_on_request(probe):
    probe.activate(**FAST)
    probe.ask(image(0))
    assert probe.diagnosis()["tracks"] == "0"
    probe.listen(msg.Features, "features")
    assert not probe.ask(image(1), answer="features").descriptors
    assert not probe.set("publish_descriptors", True)
    features = probe.ask(image(2), answer="features")
    assert features.model == "builtin"
    assert np.allclose(
        np.linalg.norm(np.reshape(features.descriptors, (len(features.x), features.descriptor_size)), axis=1),
        1,
    )

    probe.listen(Image, "debug_image", qos_profile_sensor_data)
    picture = probe.ask(image(3), answer="debug_image")
    assert (picture.encoding, picture.width, picture.height) == ("bgr8", 640, 240)
    assert all(
        (np.ptp(half, axis=2) > 100).sum() > 1500
        for half in np.hsplit(np.reshape(picture.data, (240, 640, 3)), 2)
    )


def test_tracks_flow_without_a_calibration_and_gain_it_when_it_comes(probe):
    probe.activate(**FAST)
    probe.listen(msg.Tracks, "tracks")
    first, *_ = (probe.ask(image(n), answer="tracks") for n in range(2))
    assert (first.calibrated, first.is_keyframe) == (False, True)
    assert "camera_info" in probe.diagnosis()["message"]
    for changes, cause in (
        ({"k": np.zeros(9), "p": np.zeros(12)}, "not calibrated"),
        ({"width": 640}, "640x240 images, but the image is 320x240"),
    ):
        probe.send_calibration(PINHOLE, **changes)
        assert not probe.ask(image(1), answer="tracks").calibrated
        assert cause in probe.diagnosis()["message"]
    probe.send_calibration(PINHOLE)
    last = tracks_of(probe.ask(image(2), answer="tracks"))
    assert np.allclose(PINHOLE.project(last.undistorted), last.points, atol=0.01)
    assert (drift(tracks_of(first), last, (0, 2)) < 1).sum() > 130

    assert probe.call(Trigger, "matcher/reset").success
    after = probe.ask(image(2), answer="tracks")
    assert (after.reset_count, max(after.age)) == (1, 0)


def test_reset_count_rises_whenever_all_tracks_end(probe):
    probe.activate(**FAST, vins="fusion")
    restarts = probe.listen(Bool, "/vins_restart")
    tracks = probe.received["tracks"]
    counts = []

    def subscribe():
        subscription = probe.node.create_subscription(msg.Tracks, "tracks", tracks.append, 10)
        probe.settle()
        return subscription

    def note_count():
        for n in range(2):
            last = probe.ask(image(n), answer="tracks")
        counts.append((last.reset_count, max(last.age)))

    subscription = subscribe()
    note_count()
    probe.node.destroy_subscription(subscription)
    probe.until(lambda: probe.ask(image(2)) and "has no subscriber" in probe.log)
    subscribe()
    note_count()
    assert all(probe.change(step) for step in ("deactivate", "cleanup", "configure", "activate"))
    probe.until(probe.publisher(Image, "image").get_subscription_count)
    note_count()
    assert counts == [(0, 1), (1, 1), (3, 1)]  # deactivate and configure each count
    probe.until(lambda: len(restarts) >= 3)


def test_matches_against_the_keyframe_carry_its_stamp(probe):
    probe.activate(**FAST, reference="keyframe")
    first, _, third = (probe.ask(image(n)) for n in range(3))
    assert third.reference_stamp == first.header.stamp


def test_stereo_pairs_within_the_tolerance_and_outlives_either_side(probe):
    probe.activate(**FAST, stereo=True)
    probe.listen(msg.Tracks, "tracks")
    probe.publisher(Image, "image")
    probe.send_calibration(*RIGS["plumb_bob"])
    found = []
    for n, (left, late) in enumerate([(True, 0.003), (True, 0.02), (True, None), (False, 0), (True, -0.002)]):
        if late is not None:
            probe.send(shot(n, "plumb_bob", 1)[0], 10 + n / 10 + late, "right/image")
        if left:
            found.append(probe.ask(shot(n, "plumb_bob")[0], 10 + n / 10, answer="tracks"))
    assert [sum(message.has_depth) > 100 for message in found] == [True, False, False, True]
    assert found[-1].age.count(3) > 100
    assert found[-1].left_from_right.translation.x == pytest.approx(0.15)
    assert probe.diagnosis()["unpaired"] == "2"


def test_independent_cameras_share_one_set_of_engines(probe):
    probe.activate(**FAST, cameras=["front", "rear"])
    for n in range(2):
        front = probe.ask(image(n), 50 + n, "front/image", "front/matches")
        rear = probe.ask(image(n + 9)[:200], 20 + n, "rear/image", "rear/matches")
    assert [(m.height, m.reference_stamp.sec, len(m.score) > 150) for m in (front, rear)] == [
        (240, 50, True),
        (200, 20, True),
    ]
    assert probe.log.count("backend cpu") == 1

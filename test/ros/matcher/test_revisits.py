"""The node's places, and the revisits that it publishes."""

import numpy as np
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from featmatch_ros import Matcher, Places, msg
from featmatch_ros.ros.messages import seconds_of, transform_of
from support.calibrations import KITTI
from support.nodes import FAST
from support.rigs import image, pose, shot


def test_a_revisit_has_both_stamps_and_the_pose_also_after_a_save_and_a_load(probe):
    def keyframe(frame, seconds):
        probe.call(Trigger, "matcher/reset")
        probe.send(shot(frame, side=1)[0], seconds, "right/image")
        probe.ask(image(frame), seconds)

    (probe.folder / "calib.txt").write_text(KITTI)
    calibration = str(probe.folder / "calib.txt")
    probe.activate(**FAST, max_places=5, stereo=True, lossless=True, calibration=calibration)
    revisits = probe.listen(msg.Revisit, "revisits")
    features = probe.listen(msg.Features, "features")
    keyframe(0, 10)
    assert "set the parameter places_file" in probe.call(Trigger, "matcher/save_places").message
    probe.set("places_file", str(probe.folder / "places.npz"))
    refused = probe.call(Trigger, "matcher/load_places")
    assert not refused.success
    assert "No such file" in refused.message
    assert probe.call(Trigger, "matcher/save_places").message == "1 places"

    keyframe(4, 30)
    probe.until(lambda: revisits)
    assert probe.call(Trigger, "matcher/load_places").success  # which forgets the second keyframe
    keyframe(4, 50)
    probe.until(lambda: len(revisits) == 2)
    assert [seconds_of(revisit.header.stamp) for revisit in revisits] == [30, 50]
    for revisit in revisits:
        assert seconds_of(revisit.place_stamp) == 10
        assert len(revisit.x0) == len(revisit.y1) >= revisit.pose_inliers > 30
        expected = np.linalg.inv(pose(0)) @ pose(4)
        assert np.allclose(transform_of(revisit.place_from_current), expected, atol=0.04)
    assert not probe.until(lambda: features)[0].descriptors


def test_a_recent_place_is_no_revisit_and_one_camera_gives_no_pose(probe):
    probe.activate(**FAST, max_places=9, lossless=True, revisit_age=5.0)
    revisits = probe.listen(msg.Revisit, "revisits")
    elsewhere = np.ascontiguousarray(image(0)[::-1])
    for seconds, picture in (
        (10, image(0)),
        (11, elsewhere),
        (12, image(0)),
        (13, elsewhere),
        (16, image(1)),
    ):
        probe.ask(picture, seconds)
    (revisit,) = probe.until(lambda: revisits)
    assert (seconds_of(revisit.header.stamp), seconds_of(revisit.place_stamp)) == (16, 10)
    assert revisit.pose_inliers == 0


def test_the_places_outlast_a_cleanup_and_a_shutdown_and_no_other_file_is_replaced(probe):
    def save():
        return probe.call(Trigger, "matcher/save_places")

    def add_place(seconds):
        probe.until(probe.publisher(Image, "image").get_subscription_count)
        probe.call(Trigger, "matcher/reset")
        probe.ask(image(0), seconds)

    file, other = probe.folder / "places.npz", probe.folder / "other.npz"
    other.write_bytes(b"another robot's map")
    probe.activate(**FAST, max_places=5, lossless=True, places_file=str(file))
    add_place(10)
    assert all(probe.change(step) for step in ("deactivate", "cleanup", "configure"))
    assert save().message == "1 places"

    probe.set("places_file", str(other))
    refused = save()
    assert not refused.success
    assert "was not loaded" in refused.message
    assert probe.change("cleanup")
    assert not probe.change("configure")
    assert f"cannot load places from {other}" in probe.log
    assert other.read_bytes() == b"another robot's map"

    probe.set("places_file", str(file))
    probe.bring_up()
    revisits = probe.listen(msg.Revisit, "revisits")
    add_place(10)  # as when a recording is played again
    assert seconds_of(probe.until(lambda: revisits)[0].place_stamp) == 10
    add_place(20)
    assert probe.stop(probe.process) == 0
    with Matcher(**FAST) as matcher:
        assert Places.load(file, matcher).names == [10 * 10**9, 20 * 10**9]

"""What comes beside the left image: the IMU, masks, depth, the right half of a pair, and TF."""

import cv2
import numpy as np
import pytest
from ament_index_python import get_package_prefix
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from std_msgs.msg import Header

from featmatch_ros import Camera, msg
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.ros.messages import image_message, tracks_of
from support import hazards
from support.nodes import FAST, imu_message, send_static
from support.rigs import PINHOLE, image, pose, shot
from tools.probe import header


def test_one_imu_serves_two_cameras_loses_no_sample_and_is_diagnosed(probe):
    probe.activate(**FAST, cameras=["front", "rear"], camera_frame="{camera}_optical")
    imu = probe.publisher(Imu, "imu")
    send_static(probe, ("imu", "front_optical", np.eye(4)))
    for camera in ("front", "rear"):
        probe.listen(msg.Tracks, f"{camera}/tracks")
    # Two seconds of 400 Hz at once, as a slow frame leaves them. SIGSTOP would not do: Fast DDS may
    # take a stopped process for dead, and drop all that was sent to it.
    samples = [serialize_message(imu_message(10 + n / 400, (0, 0, 0), (0, -9.81, 0))) for n in range(800)]
    for sample in samples:
        imu.publish(sample)
    for n in range(2):
        for camera in ("front", "rear"):
            probe.ask(image(0), 11 + n / 10, f"{camera}/image", f"{camera}/tracks")
    front, rear = (probe.diagnosis(f"matcher: {probe.namespace}/{camera}") for camera in ("front", "rear"))
    assert front["imu_received"] == rear["imu_received"] == "800"
    assert "no TF from 'front" not in probe.log
    assert "no TF from 'rear_optical' to 'imu'" in probe.log
    probe.until(lambda: "the IMU has fallen silent" in probe.diagnosis()["message"])


def test_masks_latched_calibration_and_compressed_depth_at_half_rate(probe):
    (fields,) = info_fields([PINHOLE])
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    info = CameraInfo(**fields | {"d": fields["d"].tolist()})
    probe.publisher(CameraInfo, "camera_info", latched, wait=False).publish(info)
    probe.activate(**FAST, sync_wait=10.0)
    probe.publisher(CompressedImage, "depth/compressedDepth")
    probe.publisher(Image, "mask")
    tracks = probe.listen(msg.Tracks, "tracks")
    left_half = np.tile(np.repeat(np.uint8([1, 0]), 80), (120, 1))  # at half the image's size
    for n in range(8):
        if n % 2 == 0:
            probe.send(compressed_depth(shot(n)[1]), 10 + n / 10, "depth/compressedDepth")
        probe.until(lambda n=n: len(tracks) == n, 8)  # one at a time: a busy node keeps only the newest
        probe.send(image(n), 10 + n / 10)
        probe.send(left_half, 10 + n / 10, "mask")
        if n != 1:  # the depth's rhythm is not known yet; from then on no frame waits for the next depth
            probe.until(lambda n=n: len(tracks) == n + 1)
    assert [sum(each.has_depth) > 30 for each in tracks] == [True, False] * 4
    assert all(each.calibrated and max(each.x) < 161 for each in tracks)


def test_a_segmenter_that_is_slower_than_the_camera_masks_every_frame(probe):
    probe.activate(**FAST, sync_wait=0.0)
    probe.listen(msg.Tracks, "tracks")
    probe.send(np.tile(np.repeat(np.uint8([1, 0]), 80), (120, 1)), 10.0, "mask")
    probe.settle()
    edges = [
        max(probe.ask(image(n), 10 + age, answer="tracks").x) for n, age in enumerate((0, 0.2, 0.5, 1.5))
    ]
    assert np.less([140, 120, 100, 280], edges).all()
    assert np.less(edges, [161, 145, 121, 320]).all()


def compressed_depth(metres):
    png = cv2.imencode(".png", (1000 * metres).astype(np.uint16))[1]
    return CompressedImage(format="16UC1; compressedDepth png", data=bytes(12) + png.tobytes())


def depth_error(message):
    """The median, as a share of the true depth of frame 0."""
    tracks = tracks_of(message)
    x, y = np.rint(tracks.points[tracks.has_depth]).astype(int).T
    assert len(x) > 80
    return np.median(np.abs(tracks.depths[tracks.has_depth] / shot(0)[1][y, x] - 1))


def test_a_side_by_side_pair_of_thermal_range_gets_its_baseline_from_tf(probe):
    probe.activate(**FAST, side_by_side=True, camera_frame="left_link")
    probe.listen(msg.Tracks, "tracks")
    probe.send_calibration(PINHOLE)
    probe.send_calibration(PINHOLE, sides=["right/"])
    pair = image_message(Header(), 29000 + 2 * np.hstack([image(0), shot(0, side=1)[0]]).astype("<u2"))
    pair.encoding = "mono16"
    probe.until(lambda: probe.ask(pair) and "both cameras in one place" in probe.log)
    send_static(probe, ("left_link", "right_link", rigid(np.eye(3), np.array([0, -0.12, 0]))))
    probe.until(lambda: probe.ask(pair, answer="tracks").stereo)
    tracks = probe.ask(pair, answer="tracks")
    assert (tracks.width, tracks.left_from_right.translation.x) == (320, pytest.approx(0.12))
    assert depth_error(tracks) < 0.05


def test_depth_from_another_camera_is_refused_without_tf_and_registered_with_it(probe):
    wide = Camera(320, 240, 130, 130, 159.5, 119.5, pose=rigid(np.eye(3), np.array([0.05, 0, 0])))
    program = f"{get_package_prefix('featmatch_ros')}/lib/featmatch_ros/matcher"
    probe.activate([program, "--ros-args", "-r", "depth:=tof/image", "--"], **FAST, lossless=True)
    probe.listen(msg.Tracks, "tracks")
    probe.send_calibration(PINHOLE)
    probe.send_calibration(wide, sides=["tof/"])
    depth = scene.render(wide, pose(0))[1].astype(np.float32)

    def ask():
        probe.publisher(Image, "tof/image").publish(image_message(header(probe.clock + 0.05, "tof"), depth))
        return probe.ask(image(0), answer="tracks")

    assert not any(ask().has_depth)
    probe.until(lambda: "it is not registered to the image" in probe.log)
    send_static(probe, ("camera", "tof", wide.pose))
    probe.until(lambda: any(ask().has_depth))
    assert depth_error(ask()) < 0.005


def test_a_gyro_in_raw_counts_and_matches_without_a_scene_reach_the_diagnostics(probe):
    probe.activate(**FAST, lossless=True)
    send_static(probe, ("camera", "imu", hazards.IMU.camera_from_imu))
    probe.listen(msg.Tracks, "tracks")
    probe.send_calibration(PINHOLE)
    for stamp, gyro, accel in hazards.imu_rows("clean"):
        probe.publisher(Imu, "imu").publish(imu_message(stamp, 1000 * np.array(gyro), accel))
    for n in range(hazards.FRAMES):
        probe.ask(image(n), hazards.START + n / hazards.RATE)
    assert "far too large" in probe.diagnosis()["message"]

    # Every patch of the image goes its own way.
    flow = np.random.default_rng(0).uniform(-9, 9, (12, 16, 2)).repeat(20, 0).repeat(20, 1)
    assert not probe.set("outlier_threshold", 0.1)
    jumbled = cv2.remap(image(n), np.float32(np.indices((320, 240)).T + flow), None, cv2.INTER_LINEAR)
    assert len(probe.ask(jumbled).score) > 30
    assert "no track survives" in probe.diagnosis()["message"]

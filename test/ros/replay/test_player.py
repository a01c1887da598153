from dataclasses import replace

import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, Imu
from tf2_msgs.msg import TFMessage

from featmatch_ros import Camera
from featmatch_ros.demo.scene_bag import CAMERA_FROM_IMU, START_NS
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.ros.messages import transform_of
from support.nodes import play
from support.recordings import camera_info, flat, header, image, write_bag


def test_it_publishes_the_imu_its_mounting_the_clock_and_camera_info_beside_the_image(probe, room_bag):
    names = {"image": "cam0/image_raw", "imu": "imu", "/clock": "clock", "/tf_static": "tf_static"}
    play(probe, room_bag, names, "--clock", "--loop")
    images = probe.listen(Image, "cam0/image_raw")
    infos = probe.listen(CameraInfo, "cam0/camera_info")
    samples = probe.listen(Imu, "imu")
    clock = probe.listen(Clock, "clock")
    links = probe.listen(
        TFMessage, "tf_static", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )

    recorded = {sample.stamp_ns: sample for sample in open_recording(room_bag, stereo=True).imu.samples()}

    def stamps(messages):
        return {stamp_ns(message.header.stamp) for message in messages}

    probe.until(
        lambda: links and stamps(samples) == set(recorded) and len(stamps(images) & stamps(infos)) == 12
    )
    probe.until(lambda: {stamp_ns(tick.clock) for tick in clock} == set(recorded))
    sample = samples[-1]
    expected = recorded[stamp_ns(sample.header.stamp)]
    assert (sample.angular_velocity.x, sample.linear_acceleration.z) == (expected.gyro[0], expected.accel[2])
    (link,) = links[0].transforms
    assert (link.header.frame_id, link.child_frame_id) == (images[0].header.frame_id, sample.header.frame_id)
    assert transform_of(link.transform) == pytest.approx(CAMERA_FROM_IMU)


def test_a_camera_info_that_changes_is_played_so_in_every_lap(probe, tmp_path):
    entries = []
    for n, focal in enumerate([30, 40]):
        info = camera_info(Camera(32, 24, focal, focal, 15.5, 11.5))
        entries += [
            ("/camera_info", replace(info, header=header("camera", 50 * n))),
            ("/image", image(flat(1), milliseconds=50 * n)),
        ]
    play(probe, write_bag(tmp_path / "bag", entries), {"image": "image"}, "--loop")
    infos = probe.listen(CameraInfo, "camera_info")
    probe.listen(Image, "image")
    probe.until(lambda: len(infos) > 5)
    assert {(stamp_ns(info.header.stamp) - START_NS, info.k[0]) for info in infos} == {(0, 30), (5e7, 40)}

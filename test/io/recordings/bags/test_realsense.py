import struct

import numpy as np
import pytest

from featmatch_ros import Camera
from featmatch_ros.demo.scene_bag import message
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import camera_info, flat, image, imu, transform, write_bag

CAMERA = Camera(32, 24, 30, 30, 15.5, 11.5)


def extrinsics(stream, x):
    return f"/device_0/{stream}/tf/0", transform(rigid(np.eye(3), np.array([x, 0, 0])))


def camera_topics(stream, pixels, x):
    info = camera_info(CAMERA, "", distortion_model="Inverse Brown Conrady", p=np.zeros(12), r=np.zeros(9))
    return [
        extrinsics(stream, x),
        (f"/device_0/{stream}/info/camera_info", info),
        (f"/device_0/{stream}/image/data", image(pixels, "1"), struct.pack("<f", 0.0001)),
    ]


@pytest.fixture
def viewer_bag(tmp_path):
    entries = [
        ("/device_0/sensor_0/option/Depth Units/value", message("std_msgs/Float32", 0.0001)),
        *camera_topics("sensor_0/Depth_0", flat(20000, np.uint16), 0),
        *camera_topics("sensor_0/Infrared_1", flat(1), 0),
        *camera_topics("sensor_0/Infrared_2", flat(2), -0.05),
        extrinsics("sensor_2/Gyro_0", 0.005),
        ("/device_0/sensor_2/Accel_0/imu/data", imu(0, accel=(0, -9.8, 0), frame_id="1")),
        ("/device_0/sensor_2/Gyro_0/imu/data", imu(0, gyro=(1, 2, 3), accel=(0, 0, 0), frame_id="1")),
    ]
    return write_bag(tmp_path / "viewer.bag", entries, "ros1")


def test_the_infrared_pair_has_its_baseline_and_its_imu(viewer_bag):
    recording = open_recording(viewer_bag, stereo=True)
    (frame,) = recording.frames()
    left, right = recording.cameras
    assert (frame.images[0][0, 0], frame.images[1][0, 0], left, right) == (1, 2, CAMERA, CAMERA)
    assert right.pose[:3, 3] == pytest.approx([0.05, 0, 0])
    assert left.imu.camera_from_imu[:3, 3] == pytest.approx([-0.005, 0, 0])
    assert frame.imu[0][1:] == ((1, 2, 3), (0, -9.8, 0))


@pytest.mark.parametrize(("stream", "moved"), [("Infrared_1", False), ("Infrared_2", True)])
def test_depth_has_the_recorded_unit_and_is_registered_if_need_be(viewer_bag, stream, moved):
    sensor = "/device_0/sensor_0"
    recording = open_recording(
        viewer_bag, topic=f"{sensor}/{stream}/image/data", depth=f"{sensor}/Depth_0/image/data"
    )
    row = next(recording.frames()).depths[0][12]
    assert row[[0, -1]] == pytest.approx([2, 0 if moved else 2])

import struct

import cv2
import numpy as np
import pytest

from featmatch_ros import Camera
from featmatch_ros.demo.scene_bag import message
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import camera_info, compressed, flat, image, imu, transform, values, write_bag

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


def text(topic, content):
    return f"/device_0/{topic}", message("std_msgs/String", content)


@pytest.fixture(params=["2.58", "2.59"])
def viewer_db3(request, tmp_path):
    """Each message is stamped on arrival, 7 ms after the one before, and all were sensed at 5 s."""
    still = "rotation=1,0,0,0,1,0,0,0,1;translation={},0,0"
    lens = "width=32;height=24;fx=30;ppx=15.5;fy=30;ppy=11.5;model=Brown Conrady;coeffs=0,0,0,0,0"
    entries = [
        text("sensor_0/option/Depth_Units/value", "0.000100"),
        text("sensor_2/Gyro_0/tf/ref_1", "rotation=0,1,0,-1,0,0,0,0,1;translation=0,0,0"),
    ]
    sensed = [
        ("sensor_2/Gyro_0/imu", "data", imu(0, (1, 2, 3), (0, 0, 0), "Gyro")),
        ("sensor_2/Accel_0/imu", "data", imu(7, accel=(0, -9.8, 0), frame_id="Accel")),
    ]
    cameras = {"Depth_0": flat(20000, np.uint16), "Infrared_1": flat(1), "Infrared_2": flat(2)}
    for index, (name, pixels) in enumerate(cameras.items(), 2):
        stream = f"sensor_0/{name}"
        entries += [
            text(f"{stream}/camera_info", lens),
            text(f"{stream}/tf/ref_1", still.format(-0.05 * ("2" in name))),
        ]
        if request.param == "2.58" or "Depth" in name:
            sensed.append((f"{stream}/image", "data", image(pixels, name, 7 * index)))
        else:
            entries.append((f"/device_0/{stream}/image/camera_info", camera_info(CAMERA)))
            png = compressed(
                "mono8; png compressed mono8", cv2.imencode(".png", pixels)[1].tobytes(), 7 * index
            )
            sensed.append((f"{stream}/image", "data/compressed", png))
    times = [0] * len(entries)
    for index, (stream, leaf, content) in enumerate(sensed):
        metadata = text(
            f"{stream}/metadata", "Frame number=0;timestamp_domain=Hardware Clock;timestamp=5000.000000;"
        )
        entries += [(f"/device_0/{stream}/{leaf}", content), metadata]
        times += [7 * index] * 2
    return write_bag(tmp_path / "viewer", entries, "sqlite3", times)


def test_a_db3_has_its_rig_and_the_sensors_times(viewer_db3):
    recording = open_recording(viewer_db3, stereo=True)
    assert values(recording) == [(5 * 10**9, 1, 2)]
    left, right = recording.cameras
    assert (left.fx, left.cx) == (30, 15.5)
    assert right.pose[:3, 3] == pytest.approx([0.05, 0, 0])
    assert left.imu.camera_from_imu[:3, :3] @ (0, 1, 0) == pytest.approx([1, 0, 0])
    assert list(recording.imu.samples()) == [(5 * 10**9, (1, 2, 3), (0, -9.8, 0))]


def test_a_db3_has_its_depth_unit(viewer_db3):
    left = open_recording(viewer_db3, stereo=True).left.name
    recording = open_recording(viewer_db3, topic=left, depth="/device_0/sensor_0/Depth_0/image/data")
    assert values(recording) == [(5 * 10**9, 1, pytest.approx(2))]

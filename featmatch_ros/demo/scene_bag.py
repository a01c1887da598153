"""Writes the rendered room as a rosbag2: a stereo pair, an IMU, their TF, and the exact poses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer

from featmatch_ros.demo import scene
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import quaternion, rigid
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.recordings.bags.reader import typestore

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 50_000_000
IMU_PERIOD_NS = 5_000_000
# Roughly x forward, y left and z up, a few degrees askew, and behind the middle of the baseline.
CAMERA_FROM_IMU = rigid(np.array([1.25, -1.17, 1.23]), np.array([0.06, 0.02, -0.03]))
GYRO_BIAS = np.array([0.004, -0.01, 0.02])  # rad/s
ACCEL_BIAS = np.array([0.05, -0.03, 0.08])  # m/s^2
GYRO_SIGMA = 0.003  # of one sample
ACCEL_SIGMA = 0.03

Entry = tuple[str, Any]  # a topic and its message, whose class rosbags generates


def true_pose(stamp_ns: int) -> np.ndarray:
    """The left camera's pose in the room, at a stamp of the bag."""
    return scene.walk((stamp_ns - START_NS) / 1e9)


def message(type_name: str, *values: Any, **named: Any) -> Any:
    """A ROS 2 message as rosbags writes them, such as message("geometry_msgs/Point", 1, 2, 3)."""
    return typestore().types[type_name.replace("/", "/msg/")](*values, **named)


def _header(stamp_ns: int, frame_id: str) -> Any:
    return message("std_msgs/Header", message("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame_id)


def _rotation(transform: np.ndarray) -> Any:
    return message("geometry_msgs/Quaternion", *quaternion(transform[:3, :3]))


def _static_transforms(right: Camera) -> Entry:
    links = []
    for child, transform in (("right_optical", right.pose), ("imu", CAMERA_FROM_IMU)):
        translation = message("geometry_msgs/Vector3", *transform[:3, 3])
        link = message("geometry_msgs/Transform", translation, _rotation(transform))
        links.append(
            message("geometry_msgs/TransformStamped", _header(START_NS, "left_optical"), child, link)
        )
    return "/tf_static", message("tf2_msgs/TFMessage", links)


def _imu_sample(stamp_ns: int, random: np.random.Generator) -> Entry:
    gyro, accel = scene.imu_reading(scene.walk, (stamp_ns - START_NS) / 1e9, CAMERA_FROM_IMU)
    return "/imu", message(
        "sensor_msgs/Imu",
        header=_header(stamp_ns, "imu"),
        orientation=_rotation(np.eye(4)),
        orientation_covariance=np.array([-1.0] + [0.0] * 8),  # the message's mark for "no orientation"
        angular_velocity=message("geometry_msgs/Vector3", *random.normal(gyro + GYRO_BIAS, GYRO_SIGMA)),
        angular_velocity_covariance=GYRO_SIGMA**2 * np.eye(3).ravel(),
        linear_acceleration=message("geometry_msgs/Vector3", *random.normal(accel + ACCEL_BIAS, ACCEL_SIGMA)),
        linear_acceleration_covariance=ACCEL_SIGMA**2 * np.eye(3).ravel(),
    )


def _frame(stamp_ns: int, cameras: tuple[Camera, Camera]) -> Iterator[Entry]:
    pose = true_pose(stamp_ns)
    truth = message("geometry_msgs/Pose", message("geometry_msgs/Point", *pose[:3, 3]), _rotation(pose))
    yield "/ground_truth", message("geometry_msgs/PoseStamped", _header(stamp_ns, "room"), truth)
    whole_image = message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    for side, camera, fields in zip(("left", "right"), cameras, info_fields(cameras), strict=True):
        header = _header(stamp_ns, f"{side}_optical")
        info = message(
            "sensor_msgs/CameraInfo", header=header, binning_x=0, binning_y=0, roi=whole_image, **fields
        )
        yield f"/{side}/camera_info", info
        pixels = scene.render(camera, pose)[0].ravel()
        image = message(
            "sensor_msgs/Image", header, camera.height, camera.width, "mono8", 0, camera.width, pixels
        )
        yield f"/{side}/image_raw", image


def write_scene_bag(path: Path, frames: int, width: int = 640, height: int = 400) -> None:
    """/left and /right each have image_raw and camera_info; /ground_truth has the left camera's pose.

    /imu has constant biases and white noise, and /tf_static has its mounting.
    """
    cameras = scene.stereo_rig(width, height)
    random = np.random.default_rng(0)
    store = typestore()
    connections = {}
    with Writer(path, version=8) as writer:
        for stamp_ns in range(START_NS, START_NS + (frames - 1) * PERIOD_NS + 1, IMU_PERIOD_NS):
            entries = [_imu_sample(stamp_ns, random)]
            if stamp_ns == START_NS:
                entries.append(_static_transforms(cameras[1]))
            if (stamp_ns - START_NS) % PERIOD_NS == 0:
                entries.extend(_frame(stamp_ns, cameras))
            for topic, content in entries:
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, content.__msgtype__, typestore=store)
                writer.write(connections[topic], stamp_ns, store.serialize_cdr(content, content.__msgtype__))

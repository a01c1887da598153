"""Writes the rendered room as a rosbag2, with its exact poses."""

from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores

from featmatch_ros.demo import scene
from featmatch_ros.frontend.estimation.se3 import quaternion
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.recordings.bags import typestore

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 50_000_000


def true_pose(stamp_ns: int) -> np.ndarray:
    """Of the left camera, at a stamp of the bag."""
    return scene.walk((stamp_ns - START_NS) / 1e9)


def _message(kind: str, *values: Any, **named: Any) -> Any:
    return typestore(Stores.ROS2_HUMBLE).types[kind.replace("/", "/msg/")](*values, **named)


def write_scene_bag(path: Path, frames: int, width: int = 640, height: int = 400) -> None:
    """/left and /right each have image_raw and camera_info; /ground_truth has the left camera's pose."""
    store, cameras = typestore(Stores.ROS2_HUMBLE), scene.stereo_rig(width, height)
    whole = _message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    connections = {}
    with Writer(path, version=8) as writer:
        for stamp in range(START_NS, START_NS + frames * PERIOD_NS, PERIOD_NS):
            time, pose = _message("builtin_interfaces/Time", *divmod(stamp, 10**9)), true_pose(stamp)
            position = _message("geometry_msgs/Point", *pose[:3, 3])
            where = _message(
                "geometry_msgs/Pose",
                position,
                _message("geometry_msgs/Quaternion", *quaternion(pose[:3, :3])),
            )
            messages = {
                "/ground_truth": _message(
                    "geometry_msgs/PoseStamped", _message("std_msgs/Header", time, "room"), where
                )
            }
            for side, camera, info in zip(("left", "right"), cameras, info_fields(cameras), strict=True):
                header = _message("std_msgs/Header", time, f"{side}_optical")
                pixels = scene.render(camera, pose)[0].ravel()
                messages[f"/{side}/camera_info"] = _message(
                    "sensor_msgs/CameraInfo", header=header, binning_x=0, binning_y=0, roi=whole, **info
                )
                messages[f"/{side}/image_raw"] = _message(
                    "sensor_msgs/Image", header, height, width, "mono8", 0, width, pixels
                )
            for topic, message in messages.items():
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
                writer.write(connections[topic], stamp, store.serialize_cdr(message, message.__msgtype__))

"""Bags from the RealSense Viewer, which are ROS 1 bags with conventions of their own.

Each stream, such as /device_0/sensor_0/Infrared_1, has image/data or imu/data, info/camera_info,
and tf/N: its extrinsics from the reference stream N. Headers name no frames, so a stream's name
stands for its frame.
"""

import re
from collections.abc import Iterator
from typing import Any

from featmatch_ros.io.recordings.bags.reader import BagReader

STREAM = re.compile(r"(/device_\d+)/sensor_\d+/\w+(?=/(image/data|imu/data|tf/\d+)$)")


def stream_of(topic: str) -> str:
    """The stream that a topic belongs to; "" if the Viewer did not write it."""
    found = STREAM.match(topic)
    return found[0] if found else ""


def extrinsics(reader: BagReader) -> Iterator[tuple[str, str, Any]]:
    """Each stream's frame, its reference's, and the geometry_msgs/Transform from the reference into it."""
    for topic in reader.named("geometry_msgs/Transform"):
        if found := STREAM.match(topic):
            for transform in reader.opening(topic)[:1]:
                yield found[0].strip("/"), f"{found[1]}/{found[2]}", transform


def depth_scale(reader: BagReader, topic: str) -> float:
    """Units per metre, from the sensor's recorded option; 0 if there is none."""
    sensor = stream_of(topic).rpartition("/")[0]
    for name in reader.named("std_msgs/Float32"):
        if sensor and name.replace("_U", " U") == f"{sensor}/option/Depth Units/value":
            for option in reader.opening(name):
                if option.data > 0:
                    return float(f"{1 / option.data:.6g}")
    return 0.0


def as_ros_would_publish(info: Any) -> Any:
    """librealsense has several names for the Brown-Conrady model. Its ROS driver calls them all plumb_bob."""
    if "Brown Conrady" in info.distortion_model:
        info.distortion_model = "plumb_bob"
    return info

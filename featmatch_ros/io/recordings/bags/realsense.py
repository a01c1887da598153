"""Bags from the RealSense Viewer: ROS 1 bags, and from SDK 2.58 on rosbag2 files, with their own conventions.

Each stream, such as /device_0/sensor_0/Infrared_1, has its image/data or imu/data, its intrinsics, and
tf/N: its extrinsics from the reference stream N. Headers name no frames that can be relied on, so a
stream's name stands for its frame. A rosbag2 holds most of this as strings of the form `key=value;`,
and stamps its messages on arrival.
"""

import logging
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.recordings.bags.reader import BagReader, Message, transform_of

log = logging.getLogger(__name__)

STREAM = re.compile(
    r"(/device_\d+)/sensor_\d+/\w+(?=/(image/data(?:/compressed\w*)?|imu/data|tf/(?:ref_)?\d+)$)"
)
STRING = "std_msgs/String"
MAX_PROFILES = 100  # of one stream, whose size may change during a session
# librealsense has several names for the Brown-Conrady model. Its ROS driver calls them all plumb_bob.
LENSES = {"Brown Conrady": "plumb_bob", "None": "plumb_bob", "Kannala Brandt": "equidistant"}


def stream_of(topic: str) -> str:
    """The stream that a topic belongs to; "" if the Viewer did not write it."""
    found = STREAM.match(topic)
    return found[0] if found else ""


def _fields(message: Any) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in message.data.split(";")) if message else {}


def _numbers(fields: dict[str, str], key: str, count: int) -> np.ndarray:
    with suppress(KeyError, ValueError):
        values = np.array(fields[key].split(","), float)
        if len(values) == count and np.isfinite(values).all():
            return values
    raise InputError(f"'{key}' should be {count} number(s), not '{fields.get(key, '')[:80]}'")


def _transform(message: Any) -> np.ndarray:
    """[4, 4] from a geometry_msgs/Transform, or from a string whose rotation is by columns."""
    if hasattr(message, "rotation"):
        return transform_of(message)
    fields = _fields(message)
    rotation = _numbers(fields, "rotation", 9).reshape(3, 3).T
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3):
        raise InputError("the extrinsics hold no rotation")
    return rigid(rotation, _numbers(fields, "translation", 3))


def extrinsics(reader: BagReader) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each stream's frame, its reference's, and the transform [4, 4] from the reference into it."""
    for topic in reader.named("geometry_msgs/Transform", STRING):
        if (found := STREAM.match(topic)) and found[2].startswith("tf/"):
            for message in reader.opening(topic)[:1]:
                with suppress(InputError):  # whatever needs the link will say that it is missing
                    yield found[0].strip("/"), f"{found[1]}/{found[2]}", _transform(message)


def metadata_topic(reader: BagReader, topic: str) -> str:
    """The topic that has the sensor's own time for each message of this one; "" if there is none."""
    name = re.sub(r"/data(/\w+)?$", "/metadata", topic)
    return name if stream_of(topic) and name in reader.named(STRING) else ""


def depth_scale(reader: BagReader, topic: str) -> float:
    """Units per metre, from the first frame's metadata or the sensor's option; 0 if there is neither."""
    metadata = metadata_topic(reader, topic)
    units = [_fields(each).get("depth_units", "") for each in reader.opening(metadata)] if metadata else []
    sensor = stream_of(topic).rpartition("/")[0]
    for name in reader.named("std_msgs/Float32", STRING):
        if sensor and name.replace("_U", " U") == f"{sensor}/option/Depth Units/value":
            units += [option.data for option in reader.opening(name)]
    for unit in units:
        with suppress(ValueError):
            if 0 < float(unit) < math.inf:
                return float(f"{1 / float(unit):.6g}")
    return 0.0


def _sensor_time(metadata: Any) -> int | None:
    """Nanoseconds, from the milliseconds that it states."""
    text = _fields(metadata).get("timestamp", "")
    return int(Decimal(text).scaleb(6)) if re.fullmatch(r"\d{1,13}(\.\d+)?", text) else None


def with_sensor_times(
    messages: Iterator[Message], metadata: Iterator[Message]
) -> Iterator[tuple[int, int, Any]]:
    """Each message's time of recording, its sensor's time and itself. Its metadata was recorded at that time.

    One whose metadata is lost is left out, for its arrival says too little about its exposure.
    """
    entry = next(metadata, None)
    for time, content in messages:
        while entry and entry.time_ns < time:
            entry = next(metadata, None)
        if entry and entry.time_ns == time and (stamp := _sensor_time(entry.content)) is not None:
            yield time, stamp, content


def _lens(name: str) -> str:
    return next((model for part, model in LENSES.items() if part in name), name)


def stated_camera(reader: BagReader, topic: str, size: Callable[[], tuple[int, int] | None]) -> Camera | None:
    """From the strings of SDK 2.58, which has no CameraInfo. Of several, the one for the images' `size`."""
    name = f"{stream_of(topic)}/camera_info"
    if not stream_of(topic) or name not in reader.named(STRING):
        return None
    cameras = {}
    for _, message in reader.first(name, MAX_PROFILES):
        fields = _fields(message)
        keys = "width", "height", "fx", "fy", "ppx", "ppy"
        try:
            width, height, fx, fy, cx, cy = (_numbers(fields, key, 1).item() for key in keys)
            model = _lens(fields.get("model", ""))
            lens = _numbers(fields, "coeffs", 5)[: 4 if model == "equidistant" else 5].tolist()
            camera = Camera(int(width), int(height), fx, fy, cx, cy, model, tuple(lens))
            cameras[camera.width, camera.height] = camera
        except InputError as error:
            log.warning("cannot use %s: %s", name, error)
    return cameras.get(size() or (0, 0), next(iter(cameras.values()), None))


def as_ros_would_publish(info: Any) -> Any:
    """A CameraInfo with ROS's name for its lens, if it has librealsense's."""
    if "Brown Conrady" in info.distortion_model:
        info.distortion_model = _lens(info.distortion_model)
    return info

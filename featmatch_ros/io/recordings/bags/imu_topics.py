"""sensor_msgs/Imu topics -> samples."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from featmatch_ros.sensors.imu import ImuSample, Vector


def accelerometer_of(topic: str, topics: Iterable[str]) -> str | None:
    """RealSense and Kinect drivers may publish the gyro and the accelerometer apart."""
    twin = re.sub("gyro", "accel", topic.lower())
    return next((other for other in topics if other.lower() == twin and other != topic), None)


def _vector(value: Any) -> Vector:
    return value.x, value.y, value.z


def imu_samples(messages: Iterable[tuple[int, Any]]) -> Iterator[ImuSample]:
    """From stamped messages. Damaged ones are left out."""
    for stamp, message in messages:
        if message:
            yield ImuSample(stamp, _vector(message.angular_velocity), _vector(message.linear_acceleration))


def united(gyro: Iterator[ImuSample], accelerometer: Iterator[ImuSample]) -> Iterator[ImuSample]:
    """The gyro's samples, with the accelerometer's interpolated to their stamps."""
    before = after = next(accelerometer, None)
    if before is None or after is None:
        return
    for sample in gyro:
        while after.stamp_ns < sample.stamp_ns and (following := next(accelerometer, None)):
            before, after = after, following
        share = (sample.stamp_ns - before.stamp_ns) / max(1, after.stamp_ns - before.stamp_ns)
        x, y, z = (before.accel + np.clip(share, 0, 1) * np.subtract(after.accel, before.accel)).tolist()
        yield sample._replace(accel=(x, y, z))

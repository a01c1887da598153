"""sensor_msgs/Imu -> samples. Takes rclpy's messages and a bag's alike."""

import math
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.sensors.imu import MAX_HOLD, NO_READING, ImuSample, Vector

NOT_MEASURED = -1  # in a covariance's first entry


def _reading(vector: Any, covariance: Any) -> Vector | None:
    values = vector.x, vector.y, vector.z
    return values if covariance[0] != NOT_MEASURED and math.isfinite(sum(values)) else None


def acceleration(message: Any) -> Vector | None:
    """None if the message marks it as not measured, or holds NaN."""
    return _reading(message.linear_acceleration, message.linear_acceleration_covariance)


class ImuMessages:
    """Follows one topic, whose messages may each hold the gyro, the accelerometer or both."""

    def __init__(self) -> None:
        self._accel = NO_READING
        self._accel_ns = -math.inf
        self._gyro_ns = -math.inf

    def sample(self, stamp_ns: int, message: Any) -> ImuSample | None:
        """A sample for each reading of the gyro, with the latest acceleration if that is recent.

        A message without a gyro's reading gives None between two that have one, and is else an error.
        """
        if accel := acceleration(message):
            self._accel, self._accel_ns = accel, stamp_ns
        if gyro := _reading(message.angular_velocity, message.angular_velocity_covariance):
            self._gyro_ns = stamp_ns
            is_recent = abs(stamp_ns - self._accel_ns) <= MAX_HOLD
            return ImuSample(stamp_ns, gyro, self._accel if is_recent else NO_READING)
        if message.angular_velocity_covariance[0] != NOT_MEASURED:
            raise InputError("it holds NaN or infinity")
        if abs(stamp_ns - self._gyro_ns) > MAX_HOLD:
            raise InputError("it has no angular velocity. Use a topic that unites gyro and accelerometer")
        return None

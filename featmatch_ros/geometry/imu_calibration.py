"""An IMU's place on the rig."""

from dataclasses import dataclass

import numpy as np

from featmatch_ros.errors import InputError


@dataclass(frozen=True, eq=False)
class ImuCalibration:
    """Where an IMU sits, how its clock runs, and how noisy it is, in Kalibr's terms and units.

    The default noise is that of a consumer MEMS unit on a moving robot.
    """

    camera_from_imu: np.ndarray  # [4, 4], Kalibr's T_cam_imu
    time_offset: float = 0.0  # seconds: IMU time = camera time + this
    gyro_noise: float = 1e-3  # rad/s/sqrt(Hz)
    accel_noise: float = 1e-2  # m/s^2/sqrt(Hz)
    gyro_walk: float = 1e-4  # rad/s^2/sqrt(Hz)
    accel_walk: float = 3e-3  # m/s^3/sqrt(Hz)

    def __post_init__(self) -> None:
        transform = np.array(self.camera_from_imu, float)
        noises = self.gyro_noise, self.accel_noise, self.gyro_walk, self.accel_walk
        if not np.isfinite([*transform.flat, self.time_offset, *noises]).all() or min(noises) < 0:
            raise InputError("the IMU's calibration holds NaN, infinity or a negative noise")
        if transform.shape != (4, 4) or not is_rotation(transform[:3, :3]):
            raise InputError("the IMU's mounting is not a rotation and a translation")
        transform.flags.writeable = False  # every result refers to it
        object.__setattr__(self, "camera_from_imu", transform)

    def is_like(self, other: "ImuCalibration") -> bool:
        """Whether the mounting and the clock are the same."""
        return other is self or (
            self.time_offset == other.time_offset and np.allclose(self.camera_from_imu, other.camera_from_imu)
        )


def is_rotation(matrix: np.ndarray) -> bool:
    """Whether a matrix [3, 3] is one, as far as a file's few digits allow. A mirror is not."""
    return bool(np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-2) and np.linalg.det(matrix) > 0)

"""What the filter has measured of the rig's calibration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.odometry.filter import (
    IMU_DELAY,
    IMU_ROTATION,
    KEYFRAME,
    READOUT,
    STEREO_DELAY,
    STEREO_ROTATION,
    Filter,
    row_of,
)


class Correction(NamedTuple):
    """How a sensor differs from its calibration, with the sigmas."""

    degrees: np.ndarray  # [3], a rotation vector about a camera's optical axes: pitch, yaw and roll
    degrees_sigma: np.ndarray
    milliseconds: float
    milliseconds_sigma: float

    @classmethod
    def at(cls, state: Filter, rotation: int, delay: int) -> "Correction":
        """From the filter's rows."""
        sigmas, rows = np.sqrt(np.abs(state.covariance.diagonal())), slice(rotation, rotation + 3)
        times = 1e3 * float(state.mean[delay]), 1e3 * float(sigmas[delay])
        return cls(np.degrees(state.mean[rows]), np.degrees(sigmas[rows]), *times)

    @property
    def transform(self) -> np.ndarray:
        """The rotation as [4, 4]."""
        return rigid(np.radians(self.degrees), np.zeros(3))

    def __str__(self) -> str:
        angles = zip(("pitch", "yaw", "roll"), self.degrees, self.degrees_sigma, strict=True)
        parts = [f"{name} {angle:+.3f} ± {sigma:.3f}°" for name, angle, sigma in angles]
        return ", ".join([*parts, f"time {self.milliseconds:+.1f} ± {self.milliseconds_sigma:.1f} ms"])


class MeasuredCalibration(NamedTuple):
    """The tuples have an entry for each head."""

    # The right camera's rotation about its own axes, and the time by which it exposes after the left one.
    stereo: tuple[Correction | None, ...]
    # The IMU's rotation about the first camera's axes, and the time by which its stamps are late.
    imu: Correction | None
    # A rolling shutter's milliseconds for a focal length of image rows.
    readouts: tuple[float, ...]

    @classmethod
    def of(cls, state: Filter, are_stereo: Sequence[bool], has_imu: bool) -> "MeasuredCalibration":
        """From the filter's rows."""
        firsts = [row_of(KEYFRAME + head) for head in range(len(are_stereo))]
        stereo = (
            Correction.at(state, first + STEREO_ROTATION, first + STEREO_DELAY) if is_stereo else None
            for is_stereo, first in zip(are_stereo, firsts, strict=True)
        )
        imu = Correction.at(state, IMU_ROTATION, IMU_DELAY) if has_imu else None
        return cls(tuple(stereo), imu, tuple(1e3 * float(state.mean[first + READOUT]) for first in firsts))

    def applied_to(self, rig: Rig) -> Rig:
        """The rig that this was measured against, corrected. It has no place for a right camera's time."""
        cameras = list(rig.cameras)
        first = cameras[rig.heads[0].left]
        for head, correction in zip(rig.heads, self.stereo, strict=True):
            if correction and head.right is not None and (right := cameras[head.right]):
                imu = right.imu and _moved(right.imu, inverse(correction.transform))
                cameras[head.right] = replace(right, pose=right.pose @ correction.transform, imu=imu)
        for index, camera in enumerate(cameras):
            if self.imu and first and camera and camera.imu:
                first_from_camera = inverse(first.pose) @ camera.pose
                first_from_imu = first_from_camera @ camera.imu.camera_from_imu
                first_from_imu[:3, :3] = self.imu.transform[:3, :3] @ first_from_imu[:3, :3]
                imu = replace(
                    camera.imu,
                    camera_from_imu=inverse(first_from_camera) @ first_from_imu,
                    time_offset=camera.imu.time_offset + self.imu.milliseconds / 1e3,
                )
                cameras[index] = replace(camera, imu=imu)
        return replace(rig, cameras=tuple(cameras))


def _moved(imu: ImuCalibration, new_from_old: np.ndarray) -> ImuCalibration:
    return replace(imu, camera_from_imu=new_from_old @ imu.camera_from_imu)

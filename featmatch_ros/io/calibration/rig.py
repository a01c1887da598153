"""What a rig's cameras have in common: their IMU, and the side on which the right one lies."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration.fields import Fields

log = logging.getLogger(__name__)

NOISES = "gyro_noise", "accel_noise", "gyro_walk", "accel_walk"


def noise_figures(fields: Fields, keys: str) -> dict[str, float]:
    """Keywords for `ImuCalibration`, from a file's keys for NOISES. Of three axes, the noisiest counts."""
    given = {
        name: fields.numbers(key, 1, 3).max()
        for name, key in zip(NOISES, keys.split(), strict=True)
        if key in fields
    }
    return {name: float(value) for name, value in given.items() if value > 0}


def with_imu(cameras: list[Camera], fields: Fields, read: Callable[[], ImuCalibration]) -> list[Camera]:
    """The cameras, with the IMU that `read` gives for the first. They stay usable if that fails."""
    try:
        imu = read()
    except (InputError, np.linalg.LinAlgError) as error:
        log.warning("cannot use the IMU's calibration of %s: %s", fields.path, error)
        return cameras
    rig_from_imu = cameras[0].pose @ imu.camera_from_imu
    return [
        replace(camera, imu=replace(imu, camera_from_imu=np.linalg.inv(camera.pose) @ rig_from_imu))
        for camera in cameras
    ]


def with_right_sign(left: Camera, right: Camera) -> Camera:
    """The right camera of a pair whose positions come from projection matrices, with P[3]'s sign mended.

    Some drivers put a positive P[3] on the left camera instead. That places both correctly, and stays.
    """
    x, y, z = right.pose[:3, 3]
    if not left.pose[:3, 3].any() and x < -max(MIN_BASELINE, abs(y), abs(z)):
        log.warning(
            "P[3] of the right camera has the wrong sign: it is positive, which puts that camera %.3g m to "
            "the left. It is taken as negative. If left and right are swapped instead, swap them back",
            -x,
        )
        pose = right.pose.copy()
        pose[0, 3] = -x
        right = replace(right, pose=pose)
    return right


def beside(left: Camera, published: Camera, right: Camera) -> Camera:
    """A camera_info's right camera, for a left one from a file, whose pose may be in another frame."""
    return replace(right, pose=left.pose @ np.linalg.inv(published.pose) @ right.pose)

"""What a rig's cameras have in common: their IMU, and checks of numbers that cannot be right."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration.fields import Fields

log = logging.getLogger(__name__)

USUAL_BASELINES = 0.005, 2.0  # metres, from an endoscope's to a lorry's
MAX_OFF_CENTRE = 0.2  # of the image's side. A calibration at half the resolution is off by 0.25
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


def warn_of_principal_point(camera: Camera, size: tuple[int, int]) -> None:
    """Say so if it is far from the centre of an image of this width and height."""
    width, height = size
    if min(size) > 0 and max(abs(camera.cx / width - 0.5), abs(camera.cy / height - 0.5)) > MAX_OFF_CENTRE:
        log.warning(
            "the principal point (%.1f, %.1f) is far from the centre of a %dx%d image. Unless the image is "
            "cropped, the calibration was made at another resolution",
            camera.cx,
            camera.cy,
            width,
            height,
        )


def warn_of_baseline(left: Camera, right: Camera) -> None:
    """Say so if no stereo rig has it. None at all is for `left_from_right` to refuse."""
    baseline = np.linalg.norm(right.pose[:3, 3] - left.pose[:3, 3])
    shortest, longest = USUAL_BASELINES
    if baseline > longest:
        log.warning(
            "the stereo baseline is %.4g m. If that is millimetres, centimetres or chessboard squares, every "
            "depth and pose is too large by the same factor: calibrate in metres",
            baseline,
        )
    elif MIN_BASELINE <= baseline < shortest:
        log.warning(
            "the stereo baseline is only %.2g m. It must be in metres, and P[3] is -fx times it", baseline
        )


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


def checked_pair(left: Camera, right: Camera) -> Camera:
    """The right camera of two camera_infos: its sign mended, and its baseline checked."""
    warn_of_baseline(left, right)
    return with_right_sign(left, right)

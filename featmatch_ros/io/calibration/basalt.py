"""Basalt's calibration.json."""

from functools import partial

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.io.calibration.fields import Fields
from featmatch_ros.io.calibration.rig import noise_figures, with_imu

# Basalt's name: ours, and the keys of the coefficients.
MODELS = {
    "pinhole": ("plumb_bob", ""),
    "pinhole-radtan8": ("plumb_bob", "k1 k2 p1 p2 k3 k4 k5 k6"),
    "kb4": ("equidistant", "k1 k2 k3 k4"),
    "ucm": ("extended_unified", "alpha"),
    "eucm": ("extended_unified", "alpha beta"),
    "ds": ("double_sphere", "xi alpha"),
}


def is_calibration(fields: Fields) -> bool:
    """Its serialiser puts everything under one key."""
    return "value0" in fields


def _camera(lens: Fields, size: list[int], place: Fields) -> Camera:
    kind = str(lens["camera_type"]).strip().lower()
    if kind not in MODELS:
        raise InputError(f"the camera_type '{kind}' is not one of {', '.join(MODELS)}")
    model, keys = MODELS[kind]
    parameters = lens.section("intrinsics")
    fx, fy, cx, cy = parameters.each("fx fy cx cy")
    distortion = parameters.each(keys)
    if kind == "ucm":
        distortion += (1.0,)  # Basalt's form of the unified model is the extended one with beta = 1
    pose = rigid(rotation_of(*place.each("qx qy qz qw")), np.array(place.each("px py pz")))
    return Camera(int(size[0]), int(size[1]), fx, fy, cx, cy, model, distortion, pose)


def _imu(fields: Fields, imu_from_camera: np.ndarray) -> ImuCalibration:
    time_offset = fields.number("cam_time_offset_ns", 0) / 1e9  # IMU time = camera time + this, as ours is
    noise = noise_figures(fields, "gyro_noise_std accel_noise_std gyro_bias_std accel_bias_std")
    return ImuCalibration(np.linalg.inv(imu_from_camera), time_offset, **noise)


def read(file: Fields, _rectified: bool | None) -> list[Camera]:
    """Every camera, placed against the IMU."""
    fields = file.section("value0")
    lists = fields["intrinsics"], fields["resolution"], fields["T_imu_cam"]
    if len(set(map(len, lists))) > 1:
        raise InputError("its intrinsics, resolution and T_imu_cam are not for the same number of cameras")
    cameras = [
        _camera(Fields(lens, file.path), size, Fields(place, file.path)).labelled(name=f"cam{index}")
        for index, (lens, size, place) in enumerate(zip(*lists, strict=True))
    ]
    if not cameras or np.allclose(cameras[0].pose, np.eye(4)):  # as Basalt leaves it without an IMU
        return cameras
    return with_imu(cameras, fields, partial(_imu, fields, cameras[0].pose))

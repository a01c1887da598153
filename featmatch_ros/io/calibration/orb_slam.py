"""The settings of ORB-SLAM 2 and 3.

The older layout calls the first camera `Camera`, and that of ORB-SLAM 3's version 1.0 `Camera1`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.camera_info import from_matrices
from featmatch_ros.io.calibration.fields import Fields
from featmatch_ros.io.calibration.rig import noise_figures, with_imu, with_right_sign


def is_settings(fields: Fields) -> bool:
    """Whether it has a first camera."""
    return "Camera.fx" in fields or "Camera1.fx" in fields


def _camera(fields: Fields, name: str) -> Camera:
    def each(keys: str) -> tuple[float, ...]:
        return tuple(fields.number(f"{name}.{key}") for key in keys.split())

    kind = str(fields.get("Camera.type") or fields.get("Camera.model", "PinHole"))
    model = "plumb_bob"
    if kind.lower() == "pinhole":
        distortion = (*each("k1 k2 p1 p2"), *(fields.number(f"{name}.k{n}", 0.0) for n in range(3, 7)))
    elif kind.lower() == "kannalabrandt8":
        model = "equidistant"
        distortion = each("k1 k2 k3 k4")
    elif kind.lower() == "rectified":
        distortion = ()
    else:
        raise InputError(f"the Camera.type '{kind}' is not one of PinHole, KannalaBrandt8, Rectified")
    fx, fy, cx, cy = each("fx fy cx cy")
    width, height = (int(fields.number(key, 0)) for key in ("Camera.width", "Camera.height"))
    return Camera(width, height, fx, fy, cx, cy, model, distortion)


def _from_rectification(fields: Fields, side: str, rectified: bool) -> Camera:
    """The older layout gives an unrectified pair by the matrices of ROS's camera_info."""
    return from_matrices(
        fields.each(f"{side}.width {side}.height"),
        fields.numbers(f"{side}.K", 9),
        "plumb_bob",
        fields.numbers(f"{side}.D").tolist(),
        fields.numbers(f"{side}.R", 9),
        fields.numbers(f"{side}.P", 12),
        rectified,
    )


def _cameras(fields: Fields, rectified: bool) -> list[Camera]:
    if "LEFT.K" in fields:
        left = _from_rectification(fields, "LEFT", rectified)
        return [left, with_right_sign(left, _from_rectification(fields, "RIGHT", rectified))]
    left = _camera(fields, "Camera1" if "Camera1.fx" in fields else "Camera")
    if key := fields.first(("Stereo.T_c1_c2", "Tlr")):
        return [left, replace(_camera(fields, "Camera2"), pose=fields.transform(key))]
    baseline = fields.number("Stereo.b", fields.number("Camera.bf", 0.0) / left.fx)
    # An RGB-D camera's baseline is that of a virtual second camera.
    if not baseline or fields.first(("DepthMapFactor", "RGBD.DepthMapFactor")):
        return [left]
    return [left, with_right_sign(left, replace(left, pose=rigid(np.eye(3), np.array([baseline, 0, 0]))))]


def _imu(fields: Fields, key: str, rectified: bool) -> ImuCalibration:
    camera_from_imu = np.linalg.inv(fields.transform(key))
    if rectified and "LEFT.R" in fields:  # the mounting is that of the raw camera
        camera_from_imu = rigid(fields.numbers("LEFT.R", 9), np.zeros(3)) @ camera_from_imu
    noise = noise_figures(fields, "IMU.NoiseGyro IMU.NoiseAcc IMU.GyroWalk IMU.AccWalk")
    return ImuCalibration(camera_from_imu, **noise)


def read(fields: Fields, rectified: bool | None) -> list[Camera]:
    """One camera or a stereo pair, with its IMU if it has one."""
    cameras = _cameras(fields, bool(rectified))
    key = fields.first(("IMU.T_b_c1", "Tbc"))
    return with_imu(cameras, fields, partial(_imu, fields, key, bool(rectified))) if key else cameras

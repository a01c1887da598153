"""camodocal's camera files, and the configurations of VINS-Mono and VINS-Fusion that hold or name them."""

from dataclasses import replace
from functools import partial

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.fields import Fields
from featmatch_ros.io.calibration.rig import noise_figures, with_imu

MOUNTING_UNKNOWN = 2  # of estimate_extrinsic: VINS ignores the matrices, and calibrates from nothing


def _camodocal(fields: Fields) -> Camera:
    kind = str(fields["model_type"]).upper()
    if kind not in ("PINHOLE", "PINHOLE_FULL", "MEI", "KANNALA_BRANDT"):
        raise InputError(f"the model_type '{kind}' is not one of PINHOLE, PINHOLE_FULL, MEI, KANNALA_BRANDT")
    projection = fields.section("projection_parameters")
    if kind == "KANNALA_BRANDT":  # it counts the linear term as k1
        fx, fy, cx, cy = projection.each("mu mv u0 v0")
        model = "equidistant"
        distortion = projection.each("k2 k3 k4 k5")
    elif kind == "MEI":
        fx, fy, cx, cy = projection.each("gamma1 gamma2 u0 v0")
        model = "unified"
        xi = fields.section("mirror_parameters").number("xi")
        distortion = (xi, *fields.section("distortion_parameters").each("k1 k2 p1 p2"))
    else:
        fx, fy, cx, cy = projection.each("fx fy cx cy")
        model = "plumb_bob"
        lens = fields.section("distortion_parameters")
        distortion = (*lens.each("k1 k2 p1 p2"), *(lens.number(f"k{n}", 0.0) for n in range(3, 7)))
    width, height = fields.each("image_width image_height")
    return Camera(int(width), int(height), fx, fy, cx, cy, model, distortion)


def _imu(fields: Fields) -> ImuCalibration:
    """VINS's noises are per sample, at a rate that it does not state, and users often put densities there.

    Taken as densities, they never flatter the IMU.
    """
    if "body_T_cam0" in fields:
        imu_from_camera = fields.transform("body_T_cam0")
    else:
        imu_from_camera = rigid(
            fields.numbers("extrinsicRotation", 9), fields.numbers("extrinsicTranslation", 3)
        )
    time_offset = fields.number("td", 0.0)  # IMU time = camera time + this, as ours is
    noise = noise_figures(fields, "gyr_n acc_n gyr_w acc_w")
    return ImuCalibration(np.linalg.inv(imu_from_camera), time_offset, **noise)


def _with_imu(cameras: list[Camera], fields: Fields) -> list[Camera]:
    mounted = fields.first(("body_T_cam0", "extrinsicRotation"))
    if (
        not mounted
        or not fields.number("imu", 1)
        or fields.number("estimate_extrinsic", 0) == MOUNTING_UNKNOWN
    ):
        return cameras
    return with_imu(cameras, fields, partial(_imu, fields))


def is_mono(fields: Fields) -> bool:
    """Whether it is a camodocal file, as VINS-Mono's configuration is."""
    return "projection_parameters" in fields or ("model_type" in fields and "camera_matrix" not in fields)


def read_mono(fields: Fields, _rectified: bool | None) -> list[Camera]:
    """One camera."""
    camera = _camodocal(fields).labelled(name="cam0", topic=str(fields.get("image_topic", "")))
    return _with_imu([camera], fields)


def is_fusion(fields: Fields) -> bool:
    """Whether it is VINS-Fusion's configuration."""
    return "cam0_calib" in fields


def read_fusion(fields: Fields, _rectified: bool | None) -> list[Camera]:
    """It names a camodocal file for each camera, relative to its own folder."""
    count = fields.number("num_of_cam", 2 if "cam1_calib" in fields else 1)
    cameras = []
    for index in range(2 if count > 1 else 1):
        file = fields.path.parent / str(fields[f"cam{index}_calib"])
        try:
            camera = _camodocal(Fields.read(file))
        except InputError as error:
            raise InputError(f"its cam{index}_calib is {file}, and {error}") from error
        if count > 1 or "body_T_cam0" in fields:
            camera = replace(camera, pose=fields.transform(f"body_T_cam{index}"))
        cameras.append(camera.labelled(name=f"cam{index}", topic=str(fields.get(f"image{index}_topic", ""))))
    return _with_imu(cameras, fields)

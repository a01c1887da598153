"""Kalibr's camera chains, and OpenVINS's configurations, which are made of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera, model_named
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration.fields import DISTORTION_KEYS, Fields, distortion_of
from featmatch_ros.io.calibration.rig import noise_figures, with_imu

NOISE_KEYS = (
    "gyroscope_noise_density accelerometer_noise_density gyroscope_random_walk accelerometer_random_walk"
)
# Kalibr's name: ours, and how many of the model's own parameters come before fx, fy, cx and cy.
MODELS = {
    "pinhole": ("", 0),
    "omni": ("unified", 1),
    "eucm": ("extended_unified", 2),
    "ds": ("double_sphere", 2),
}


def read_camera(fields: Fields, pose: np.ndarray, distortion_keys: Sequence[str] = DISTORTION_KEYS) -> Camera:
    """One camera's entries, which EuRoC's files have too."""
    kind = str(fields.get("camera_model", "pinhole")).lower()
    if kind not in MODELS:
        raise InputError(f"the camera model '{kind}' is not one of {', '.join(MODELS)}")
    model, leading = MODELS[kind]
    intrinsics = fields.numbers("intrinsics").tolist()
    if len(intrinsics) != leading + 4:
        raise InputError(f"the camera model '{kind}' has {leading + 4} intrinsics, not {len(intrinsics)}")
    *parameters, fx, fy, cx, cy = intrinsics
    width, height = fields.numbers("resolution", 2).tolist()
    if kind in ("eucm", "ds") and not fields.first(distortion_keys):
        return Camera(int(width), int(height), fx, fy, cx, cy, model, tuple(parameters), pose)
    lens, distortion = distortion_of(fields, distortion_keys)
    if kind != "pinhole" and model_named(lens) != "plumb_bob":
        raise InputError(f"the camera model '{kind}' cannot have the distortion model '{lens}'")
    coefficients = (*parameters, *distortion)
    if kind == "omni" and not any(distortion):
        coefficients = (*parameters, 0, 0, 0, 0)
    camera = Camera(int(width), int(height), fx, fy, cx, cy, model or lens, coefficients, pose)
    return camera.labelled(names_model=bool(lens) or len(distortion) != 4)


def _mounting_key(camera: Fields) -> str | None:
    return camera.first(("T_cam_imu", "T_imu_cam"))


def _imu_from_camera(camera: Fields) -> np.ndarray:
    """Kalibr writes T_cam_imu. OpenVINS also takes its inverse."""
    if "T_cam_imu" in camera:
        return np.asarray(np.linalg.inv(camera.transform("T_cam_imu")))
    return camera.transform("T_imu_cam")


def _imu_entries(chain: Fields, named: str | None) -> Fields:
    """The IMU's own file: the one that is named, else the one that Kalibr or OpenVINS keeps beside this."""
    twin = chain.path.name.replace("camchain-imucam", "imu").replace("imucam", "imu")
    names = [named] if named else [name for name in (twin, "imu.yaml") if name != chain.path.name]
    files = [chain.path.parent / name for name in names if (chain.path.parent / name).is_file()]
    fields = Fields.read(files[0]) if files and "imu0" not in chain else chain
    return fields.section("imu0") if "imu0" in fields else fields


def _imu(chain: Fields, camera: Fields, imu_file: str | None) -> ImuCalibration:
    return ImuCalibration(
        np.linalg.inv(_imu_from_camera(camera)),
        camera.number("timeshift_cam_imu", 0.0),  # IMU time = camera time + this, as ours is
        **noise_figures(_imu_entries(chain, imu_file), NOISE_KEYS),
    )


def is_chain(fields: Fields) -> bool:
    """Whether it has a first camera."""
    return "cam0" in fields


def read_chain(chain: Fields, _rectified: bool | None = None, imu_file: str | None = None) -> list[Camera]:
    """Each camera is placed against the one before it, or else against the IMU."""
    entries: list[Fields] = []
    while chain.get(f"cam{len(entries)}"):
        entries.append(chain.section(f"cam{len(entries)}"))
    chained = len(entries) > 1 and "T_cn_cnm1" in entries[1]
    cameras: list[Camera] = []
    pose = np.eye(4)
    for fields in entries:
        if cameras and "T_cn_cnm1" in fields:
            pose = pose @ np.linalg.inv(fields.transform("T_cn_cnm1"))
        elif _mounting_key(fields) and not chained:
            pose = _imu_from_camera(fields)
        camera = read_camera(fields, pose, ("distortion_coeffs", *DISTORTION_KEYS))
        camera = camera.labelled(name=f"cam{len(cameras)}", topic=str(fields.get("rostopic", "")))
        if _mounting_key(fields):
            (camera,) = with_imu([camera], chain, partial(_imu, chain, fields, imu_file))
        cameras.append(camera)
    if chained and cameras[0].imu and not all(camera.imu for camera in cameras):
        return with_imu(cameras, chain, partial(_imu, chain, entries[0], imu_file))  # only the first says
    return cameras


def is_openvins(fields: Fields) -> bool:
    """Whether it is OpenVINS's estimator_config.yaml."""
    return "relative_config_imucam" in fields


def read_openvins(fields: Fields, _rectified: bool | None) -> list[Camera]:
    """It names a camera chain and an IMU's file."""
    chain = Fields.read(fields.path.parent / str(fields["relative_config_imucam"]))
    imu_file = fields.get("relative_config_imu")
    return read_chain(chain, imu_file=str(fields.path.parent.absolute() / imu_file) if imu_file else None)

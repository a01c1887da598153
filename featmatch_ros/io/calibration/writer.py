"""Writes a rig as Kalibr's camchain-imucam.yaml, which `read_calibration` reads back."""

import math
from pathlib import Path

import numpy as np
import yaml

from featmatch_ros.errors import InputError
from featmatch_ros.files import write_bytes
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration.checks import CHECKED_LINE
from featmatch_ros.io.calibration.kalibr import MODELS, NOISE_KEYS
from featmatch_ros.io.calibration.rig import NOISES

FIRST_LINE = "# Written by featmatch, in the format of Kalibr's camchain-imucam.yaml.\n"
_KALIBR_MODELS = {ours: (name, leading) for name, (ours, leading) in MODELS.items() if ours}


def _lens_entries(camera: Camera) -> dict[str, object]:
    """Kalibr has no k3 and no rational model, so such a lens keeps all of ROS's coefficients."""
    kind, leading = _KALIBR_MODELS.get(camera.model, ("pinhole", 0))
    parameters, coefficients = camera.distortion[:leading], camera.distortion[leading:]
    lens = camera.model
    if lens == "plumb_bob":
        lens, coefficients = "radtan", coefficients if coefficients[4] else coefficients[:4]
    elif leading:
        lens = "radtan" if coefficients else "none"
    intrinsics = *parameters, camera.fx, camera.fy, camera.cx, camera.cy
    return {
        "camera_model": kind,
        "intrinsics": [float(number) for number in intrinsics],
        "distortion_model": lens,
        "distortion_coeffs": list(coefficients),
        "resolution": [int(camera.width), int(camera.height)],
    }


def _camera_entries(camera: Camera, previous: Camera | None) -> dict[str, object]:
    entries = _lens_entries(camera)
    if previous:
        entries["T_cn_cnm1"] = (np.linalg.inv(camera.pose) @ previous.pose).tolist()
    if camera.imu:
        entries["T_cam_imu"] = camera.imu.camera_from_imu.tolist()
        entries["timeshift_cam_imu"] = float(camera.imu.time_offset)
    if camera.labels.topic:
        entries["rostopic"] = camera.labels.topic
    return entries


def write_calibration(path: str | Path, rig: Rig) -> None:
    """Write the cameras, their poses against each other and the IMU; or on an error leave what was there.

    The IMU's noises are under `imu0`. The file does not name the heads: `Rig.of` finds them from the poses.
    """
    path = Path(path).expanduser()
    cameras = [camera for camera in rig.cameras if camera]
    if len(cameras) < len(rig.cameras):
        raise InputError(f"cannot write {path}: camera {rig.cameras.index(None)} has no calibration")
    chain: dict[str, object] = {
        f"cam{index}": _camera_entries(camera, cameras[index - 1] if index else None)
        for index, camera in enumerate(cameras)
    }
    if imu := next((camera.imu for camera in cameras if camera.imu), None):
        keys = zip(NOISE_KEYS.split(), NOISES, strict=True)
        chain["imu0"] = {key: float(getattr(imu, name)) for key, name in keys}
    if cameras[0].labels.depth_scale:
        chain["depth_scale"] = cameras[0].labels.depth_scale
    text = yaml.safe_dump(chain, default_flow_style=None, sort_keys=False, width=math.inf)
    if any(camera.labels.is_checked or camera.labels.is_cropped for camera in cameras):
        text = f"{CHECKED_LINE}\n{text}"
    write_bytes(path, (FIRST_LINE + text).encode())

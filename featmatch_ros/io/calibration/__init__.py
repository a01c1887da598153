"""Calibration files: ROS YAML and INI, Kalibr, EuRoC and KITTI. The content tells them apart."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.se3 import rigid
from featmatch_ros.io.calibration.camera_info import from_matrices
from featmatch_ros.io.text import parse_yaml, read_text

FORMATS = "ROS YAML or INI, a Kalibr camchain, EuRoC's sensor.yaml, KITTI's calib.txt or calib_cam_to_cam.txt"


def _numbers(value: Any) -> np.ndarray:
    return np.array(value["data"] if isinstance(value, dict) else value, float).ravel()


def _ros(size: Any, k: Any, model: str, d: Any, r: Any, p: Any, rectified: bool) -> Camera:
    r, p = _numbers(r or [0] * 9), _numbers(p or [0] * 12)
    return from_matrices(size, _numbers(k), model, _numbers(d or ()), r, p, rectified)


def _ros_yaml(found: dict[str, Any], rectified: bool) -> Camera:
    size, model = (found["image_width"], found["image_height"]), found.get("distortion_model") or ""
    d, r, p = map(found.get, ("distortion_coefficients", "rectification_matrix", "projection_matrix"))
    return _ros(size, found["camera_matrix"], model, d, r, p, rectified)


def _ros_ini(text: str, rectified: bool) -> Iterator[Camera]:
    """A stereo calibration is two of these files, one after the other."""
    for part in re.sub(r"[#;].*", "", text).split("[image]")[1:]:
        blocks = re.findall(r"(?m)^[ \t]*([a-z ]*[a-z])[ \t]*\n([-+.\deE\s]+)$", part)
        found = {name: values.split() for name, values in blocks}
        size = float(found["width"][0]), float(found["height"][0])
        d, r, p = map(found.get, ("distortion", "rectification", "projection"))
        yield _ros(size, found["camera matrix"], "plumb_bob", d, r, p, rectified)


def _pinhole(found: dict[str, Any], coefficients: str, pose: np.ndarray) -> Camera:
    if (kind := str(found.get("camera_model", "pinhole"))).lower() != "pinhole":
        raise InputError(f"the camera model '{kind}' is not supported; calibrate as pinhole-radtan or -equi")
    (width, height), (fx, fy, cx, cy) = map(int, found["resolution"]), map(float, found["intrinsics"])
    model, distortion = found.get("distortion_model") or "", tuple(_numbers(found.get(coefficients) or ()))
    return Camera(width, height, fx, fy, cx, cy, model, distortion, pose)


def _kalibr(found: dict[str, Any]) -> Iterator[Camera]:
    pose, index = np.eye(4), 0
    while camera := found.get(f"cam{index}"):
        if index and "T_cn_cnm1" in camera:
            pose = pose @ np.linalg.inv(_numbers(camera["T_cn_cnm1"]).reshape(4, 4))
        elif "T_cam_imu" in camera and "T_cn_cnm1" not in found.get("cam1", {}):
            pose = np.linalg.inv(_numbers(camera["T_cam_imu"]).reshape(4, 4))
        yield _pinhole(camera, "distortion_coeffs", pose)
        index += 1


def _kitti(text: str, rectified: bool) -> Iterator[Camera]:
    """Cameras 0 and 1 are the grey pair, 2 and 3 the colour pair."""
    found = {name: values.split() for name, values in re.findall(r"(?m)^(\w+):(.*)", text)}
    for n in range(4):
        if f"K_0{n}" in found and not rectified:
            size, k, d, r, t = (_numbers(found[f"{name}_0{n}"]) for name in "SKDRT")
            camera = _ros(size, k, "plumb_bob", tuple(d), None, None, False)
            yield replace(camera, pose=np.linalg.inv(rigid(r, t)))
        elif p := found.get(f"P{n}") or found.get(f"P_rect_0{n}"):
            yield _ros(_numbers(found.get(f"S_rect_0{n}", (0, 0))), np.zeros(9), "", None, None, p, True)


def _parse(text: str, path: Path, rectified: bool | None) -> Iterable[Camera]:
    if "[image]" in text:
        return _ros_ini(text, bool(rectified))
    if re.search(r"(?m)^(P\d|P_rect_0\d|K_0\d):", text):
        return _kitti(text, rectified is not False)
    found = parse_yaml(text, path)
    if isinstance(found, dict):
        if "camera_matrix" in found:
            return [_ros_yaml(found, bool(rectified))]
        if "cam0" in found:
            return _kalibr(found)
        if "intrinsics" in found:
            pose = _numbers(found.get("T_BS", np.eye(4))).reshape(4, 4)
            return [_pinhole(found, "distortion_coefficients", pose)]
    return []


def read_calibration(path: str | Path, rectified: bool | None = None) -> list[Camera]:
    """Every camera of a file, left first.

    ROS and KITTI files describe both the raw and the rectified image. Unless `rectified` says
    which, ROS files give the raw one and KITTI files the rectified one, as KITTI's images come.
    """
    path = Path(path).expanduser()
    text = read_text(path)
    try:
        cameras = list(_parse(text, path, rectified))
    except KeyError as error:
        raise InputError(f"the calibration {path} lacks {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(
            f"cannot use the calibration {path}: {str(error).replace(str(path), 'it')}"
        ) from error
    if not cameras:
        raise InputError(f"{path} is not a calibration in any of: {FORMATS}")
    return cameras


def read_rig(files: Sequence[str | Path], rectified: bool | None) -> list[Camera]:
    """The cameras of one file, or of a file per camera."""
    found = [read_calibration(path, rectified) for path in files]
    return (
        found[0] if len(found) == 1 else [each[min(side, len(each) - 1)] for side, each in enumerate(found)]
    )

"""KITTI's calib.txt and calib_cam_to_cam.txt, and KITTI-360's perspective.txt."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.camera_info import from_matrices
from featmatch_ros.io.calibration.fields import Fields


def is_kitti(text: str) -> bool:
    """OpenCV's stereo files have a P1 too, but not as bare numbers."""
    return bool(re.search(r"(?m)^(P\d|P_rect_0\d|K_0\d):[^\S\n]*[-+.\d]", text))


def _raw(fields: Fields, index: int) -> Camera:
    size = fields.numbers(f"S_0{index}", 2).tolist()
    matrix = fields.numbers(f"K_0{index}", 9)
    distortion = fields.numbers(f"D_0{index}", 4, 5).tolist()
    camera = from_matrices(size, matrix, "plumb_bob", distortion, np.eye(3), np.zeros(12), False)
    camera_from_first = rigid(fields.numbers(f"R_0{index}", 9), fields.numbers(f"T_0{index}", 3))
    return replace(camera, pose=np.linalg.inv(camera_from_first))


def _rectified(fields: Fields, index: int, key: str) -> Camera:
    size = fields.numbers(f"S_rect_0{index}", 2).tolist() if f"S_rect_0{index}" in fields else (0, 0)
    return from_matrices(size, np.zeros(9), "", (), np.eye(3), fields.numbers(key, 12), True)


def read(text: str, path: Path, rectified: bool | None) -> list[Camera]:
    """Cameras 0 and 1 are the grey pair, 2 and 3 the colour pair."""
    fields = Fields(dict(re.findall(r"(?m)^(\w+):(.*\S)", text)), path)
    cameras = []
    for index in range(4):
        if f"K_0{index}" in fields and rectified is False:
            cameras.append(_raw(fields, index).labelled(name=f"image_{index}"))
        elif key := fields.first((f"P{index}", f"P_rect_0{index}")):
            cameras.append(_rectified(fields, index, key).labelled(name=f"image_{index}"))
    return cameras

"""Real data with ground truth. docs/development.md gives the folder's layout."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from featmatch_ros.frontend.camera import Camera, rays
from featmatch_ros.frontend.estimation.two_view import epipolar_distance
from featmatch_ros.frontend.grey import to_grey
from featmatch_ros.pictures import read_picture

GOOD_PX = 3.0
TUM_DEPTH_SCALE = 5000
# The moving sequences, each with the gap between the frames of a pair.
SEQUENCES = {"euroc_V1_01_mono": 15, "kitti_06": 4, "tum_fr1_rpy": 6, "7scenes_redkitchen": 20}


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("FEATMATCH_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="also FEATMATCH_DATA")
    return parser


def read_grey(path: Path) -> np.ndarray:
    return to_grey(read_picture(path))


def _camera(c: dict[str, Any], pose: Any) -> Camera:
    intrinsics = (c[key] for key in ("width", "height", "fx", "fy", "cx", "cy"))
    return Camera(*intrinsics, c["distortion_model"], c["distortion"], pose)  # type: ignore[call-arg]


class Sequence:
    """Frames with poses."""

    def __init__(self, folder: Path) -> None:
        truth = json.loads((folder / "truth.json").read_text())
        self.folder, self.frames = folder, truth.get("frames") or [truth]
        self.camera, stereo = _camera(truth["camera"], np.eye(4)), truth.get("stereo")
        self.right_camera = _camera(stereo["camera_right"], stereo["T_left_right"]) if stereo else None

    def __len__(self) -> int:
        return len(self.frames)

    def image(self, index: int, key: str = "file") -> np.ndarray:
        return read_grey(self.folder / self.frames[index][key])

    def motion(self, first: int, second: int) -> np.ndarray:
        """Maps points of the first camera into the second."""
        before, after = (np.array(self.frames[i]["T_world_cam"]) for i in (first, second))
        return np.asarray(np.linalg.inv(after) @ before)

    def epipolar_px(self, first: int, second: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        planes = self.camera.undistort(a), self.camera.undistort(b)
        return np.abs(epipolar_distance(*planes, self.motion(first, second))) * self.camera.fx

    def depth(self, index: int) -> np.ndarray | None:
        """Metres, 0 where unknown: from a depth image, or by block matching of a rectified pair."""
        frame = self.frames[index]
        if "depth_file" in frame:
            return read_picture(self.folder / frame["depth_file"]) / TUM_DEPTH_SCALE
        if not self.right_camera or any(self.camera.distortion):
            return None
        matcher = cv2.StereoSGBM.create(0, 96, 5, P1=200, P2=800, disp12MaxDiff=1, uniquenessRatio=10)
        disparity = matcher.compute(self.image(index), self.image(index, "file_right")) / 16
        return np.asarray(
            (disparity > 0) * self.camera.fx * self.right_camera.pose[0, 3] / disparity.clip(1e-3)
        )

    def follows_depth(
        self, first: int, second: int, a: np.ndarray, b: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """Which points end where their depth says, within GOOD_PX and 30% of their motion."""
        start, motion = self.camera.undistort(a), self.motion(first, second)
        moved = (rays(start) * z[:, None]) @ motion[:3, :3].T + motion[:3, 3]
        expected = moved[:, :2] / moved[:, 2:]
        miss, travel = (
            np.hypot(*(p - expected).T) * self.camera.fx for p in (self.camera.undistort(b), start)
        )
        return np.asarray(miss < GOOD_PX + 0.3 * travel)

"""Real data with ground truth. docs/development.md gives the folder's layout."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from featmatch_ros import Tracker, Tracks
from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.two_view import epipolar_distance
from featmatch_ros.pictures import read_picture
from featmatch_ros.sensors.grey import to_grey

GOOD_PX = 3.0
TUM_DEPTH_SCALE = 5000
# The sequences whose pairs are matched, each with the gap between the frames of a pair.
SEQUENCES = {
    "euroc_V1_01_mono": 15,
    "kitti_06": 4,
    "kitti_raw_39": 4,
    "tum_fr1_rpy": 6,
    "7scenes_redkitchen": 20,
}


def data_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser that has `--data`."""
    parser = argparse.ArgumentParser(description=description)
    data = os.environ.get("FEATMATCH_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data, help="also FEATMATCH_DATA")
    return parser


def read_grey(path: Path) -> np.ndarray:
    """A picture as uint8 [H, W]."""
    return to_grey(read_picture(path))


def _camera(c: dict[str, Any], pose: Any) -> Camera:
    intrinsics = (c[key] for key in ("width", "height", "fx", "fy", "cx", "cy"))
    return Camera(*intrinsics, c["distortion_model"], c["distortion"], pose)  # type: ignore[call-arg]


def _imu(imu: dict[str, Any]) -> ImuCalibration:
    return ImuCalibration(
        np.array(imu["T_cam_imu"]),
        gyro_noise=imu["gyroscope_noise_density"],
        accel_noise=imu["accelerometer_noise_density"],
        gyro_walk=imu["gyroscope_random_walk"],
        accel_walk=imu["accelerometer_random_walk"],
    )


class Sequence:
    """Frames with poses. `camera` has no IMU; `camera_with_imu` is None if the sequence has none."""

    def __init__(self, folder: Path) -> None:
        truth = json.loads((folder / "truth.json").read_text())
        self.folder = folder
        self.frames = truth.get("frames") or [truth]
        self.camera = _camera(truth["camera"], np.eye(4))
        stereo = truth.get("stereo")
        self.right_camera = _camera(stereo["camera_right"], stereo["T_left_right"]) if stereo else None
        self._imu = truth.get("imu")
        self.camera_with_imu = replace(self.camera, imu=_imu(self._imu)) if self._imu else None
        self._depths: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.frames)

    def image(self, index: int, key: str = "file") -> np.ndarray:
        """A frame's grey image. The right one's key is "file_right"."""
        return read_grey(self.folder / self.frames[index][key])

    def imu_samples(self) -> np.ndarray:
        """Nanoseconds, rates and accelerations [K, 7]; none without an IMU."""
        return np.loadtxt(self.folder / self._imu["file"], delimiter=",") if self._imu else np.zeros((0, 7))

    def track(self, tracker: Tracker, frames: Iterable[int]) -> Iterator[Tracks]:
        """Feed a tracker these frames, with the right images and the IMU if it is calibrated for them."""
        samples = self.imu_samples() if tracker.camera and tracker.camera.imu else np.zeros((0, 7))
        fed = 0
        for index in frames:
            stamp = self.frames[index]["stamp"]
            needed = int(np.searchsorted(samples[:, 0] / 1e9, stamp, "right")) + 1  # one past the frame
            for sample in samples[fed:needed]:
                tracker.add_imu(sample[0] / 1e9, sample[1:4], sample[4:7])
            fed = needed
            right = self.image(index, "file_right") if tracker.right_camera else None
            yield tracker.update(self.image(index), stamp, right)

    def motion(self, first: int, second: int) -> np.ndarray:
        """Maps points of the first camera into the second."""
        before, after = (np.array(self.frames[i]["T_world_cam"]) for i in (first, second))
        return np.asarray(np.linalg.inv(after) @ before)

    def epipolar_px(self, first: int, second: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """How far each point `b` of the second frame lies from the true epipolar line of `a`."""
        planes = self.camera.undistort(a), self.camera.undistort(b)
        return np.abs(epipolar_distance(*planes, self.motion(first, second))) * self.camera.fx

    def depth(self, index: int) -> np.ndarray | None:
        """Metres, 0 where unknown: from a depth image, or by block matching of a rectified pair."""
        frame = self.frames[index]
        if "depth_file" in frame:
            return read_picture(self.folder / frame["depth_file"]) / TUM_DEPTH_SCALE
        if not self.right_camera or any(self.camera.distortion):
            return None
        if index not in self._depths:
            matcher = cv2.StereoSGBM.create(0, 96, 5, P1=200, P2=800, disp12MaxDiff=1, uniquenessRatio=10)
            disparity = matcher.compute(self.image(index), self.image(index, "file_right")) / 16
            depth = self.camera.fx * self.right_camera.pose[0, 3] / disparity.clip(1e-3)
            self._depths[index] = np.where(disparity > 0, depth, 0)
        return self._depths[index]

    def follows_depth(
        self, first: int, second: int, a: np.ndarray, b: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """Which points end where their depth says, within GOOD_PX and 30% of their motion."""
        start = self.camera.undistort(a)
        motion = self.motion(first, second)
        moved = (rays(start) * z[:, None]) @ motion[:3, :3].T + motion[:3, 3]
        expected = moved[:, :2] / moved[:, 2:]
        error, travel = (
            np.hypot(*(p - expected).T) * self.camera.fx for p in (self.camera.undistort(b), start)
        )
        return np.asarray(error < GOOD_PX + 0.3 * travel)

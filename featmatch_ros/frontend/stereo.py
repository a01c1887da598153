"""Depth for tracks: from a second camera, or from a depth image."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.geometry import epipolar_distance, inverse_depth

MIN_DISPARITY = 0.5  # pixels; under this a point is matched, but too far for a depth
MAX_DEPTH_STEP = 0.08  # around a point, as a share of its depth; more is an edge


class Triangulated(NamedTuple):
    consistent: np.ndarray
    depths: np.ndarray  # 0 where there is none


def triangulate(
    left: np.ndarray, right: np.ndarray, left_from_right: np.ndarray, camera: Camera, threshold: float
) -> Triangulated:
    """Checks undistorted pairs [N, 2] against the rig. `threshold` is pixels of the right `camera`."""
    right_from_left = np.linalg.inv(left_from_right)
    miss = np.abs(epipolar_distance(left, right, right_from_left)) * camera.fx / camera.magnification(right)
    nearness = inverse_depth(left, right, right_from_left)
    disparity = nearness * np.linalg.norm(left_from_right[:3, 3]) * camera.fx
    consistent = (miss <= threshold) & (disparity > -threshold)
    ranged = consistent & (disparity > MIN_DISPARITY)
    return Triangulated(consistent, np.divide(1, nearness, out=np.zeros(len(left)), where=ranged))


def check_depth(depth: np.ndarray, image: np.ndarray) -> None:
    if not isinstance(depth, np.ndarray) or depth.ndim != 2 or depth.dtype.kind != "f":
        raise InputError("depth must be a floating-point array [H, W] of metres")
    if depth.shape != image.shape:
        raise InputError(
            f"the depth image is {depth.shape[1]}x{depth.shape[0]}, but the image is "
            f"{image.shape[1]}x{image.shape[0]}. Use depth that is registered to the image"
        )


def sample_depth(depth: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Metres at each point; 0 where the image has a hole or an edge."""
    x, y = np.rint(points).astype(int).T
    dy, dx = np.mgrid[-1:2, -1:2].reshape(2, -1)
    around = depth[
        (y[:, None] + dy).clip(0, depth.shape[0] - 1), (x[:, None] + dx).clip(0, depth.shape[1] - 1)
    ]
    around = np.where(np.isfinite(around) & (around > 0), around, 0)
    centre = around[:, 4]
    step = (np.abs(around - centre[:, None]) * (around > 0)).max(1)
    return np.asarray(centre * (step <= MAX_DEPTH_STEP * centre))

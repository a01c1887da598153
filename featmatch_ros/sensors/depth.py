"""Depth for tracks from a depth image."""

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.sensors.colour import Pixels
from featmatch_ros.sensors.device_image import DeviceImage

MAX_DEPTH_STEP = 0.08  # between a pixel and its neighbours, as a share of its depth; more is an edge


def check_depth(depth: np.ndarray, image: Pixels | DeviceImage) -> None:
    """Refuse a depth image that cannot belong to the grey `image`."""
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
    rows = (y[:, None] + dy).clip(0, depth.shape[0] - 1)
    columns = (x[:, None] + dx).clip(0, depth.shape[1] - 1)
    around = depth[rows, columns]
    around = np.where(np.isfinite(around) & (around > 0), around, 0)
    centre = around[:, 4]
    step = (np.abs(around - centre[:, None]) * (around > 0)).max(1)
    return np.asarray(centre * (step <= MAX_DEPTH_STEP * centre))

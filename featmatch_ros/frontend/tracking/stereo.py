"""Depth for tracks: from a second camera, or from a depth image."""

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.two_view import epipolar_distance, inverse_depth
from featmatch_ros.frontend.results import Matches
from featmatch_ros.frontend.tracking.flow import carry
from featmatch_ros.frontend.tracking.following import Frame, Live

MIN_DISPARITY = 0.5  # pixels; under this a point is matched, but too far for a depth
MAX_DEPTH_STEP = 0.08  # around a point, as a share of its depth; more is an edge


def see_from_right(
    frame: Frame,
    right: np.ndarray,
    matches: Matches,
    camera: Camera | None,
    rig: np.ndarray | None,
    threshold: float,
) -> tuple[Live, np.ndarray, np.ndarray]:
    """The frame's tracks in the right `camera`, which of them it does see, and their depths or 0.

    `rig` is left from right, and `threshold` is pixels from the epipolar line.
    """
    points, found, _ = carry(frame.grey, right, frame.tracks.points, matches, strict=True)
    seen, depths = frame.tracks.seen_at(points, camera), np.zeros(len(points))
    found &= np.isfinite(seen.undistorted[:, 0])
    if camera and rig is not None:
        pairs, right_from_left = (frame.tracks.undistorted, seen.undistorted), np.linalg.inv(rig)
        miss = np.abs(epipolar_distance(*pairs, right_from_left)) * camera.fx / camera.magnification(pairs[1])
        nearness = inverse_depth(*pairs, right_from_left)
        disparity = nearness * np.linalg.norm(rig[:3, 3]) * camera.fx
        found &= (miss <= threshold) & (disparity > -threshold)
        np.divide(1, nearness, out=depths, where=found & (disparity > MIN_DISPARITY))
    return seen, found, depths


def with_velocities(seen: Live, stamp: float, previous: Frame | None) -> Live:
    """For those that the right camera also saw in the previous frame."""
    if previous is None:
        return seen
    _, before, now = np.intersect1d(previous.right.ids, seen.ids, assume_unique=True, return_indices=True)
    pixels, plane = np.zeros((2, seen.size, 2))
    pixels[now] = seen.points[now] - previous.right.points[before]
    plane[now] = seen.undistorted[now] - previous.right.undistorted[before]
    interval = stamp - previous.stamp
    return seen._replace(velocities=pixels / interval, undistorted_velocities=plane / interval)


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

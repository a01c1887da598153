"""Two-view geometry in normalised coordinates."""

import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.se3 import cross_matrix

MIN_POINTS = 15  # fewer cannot outvote a wrong model


def essential(b_from_a: np.ndarray) -> np.ndarray:
    """E = [t]x R."""
    return np.asarray(cross_matrix(b_from_a[:3, 3]) @ b_from_a[:3, :3])


def line_distance(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The signed distance of each b [N, 2] from the line that an essential or fundamental matrix gives a."""
    lines = rays(a) @ matrix.T
    return np.asarray(
        (lines[:, 0] * b[:, 0] + lines[:, 1] * b[:, 1] + lines[:, 2])
        / np.hypot(lines[:, 0], lines[:, 1]).clip(1e-300)
    )


def epipolar_distance(a: np.ndarray, b: np.ndarray, b_from_a: np.ndarray) -> np.ndarray:
    """The signed distance of each b [N, 2] from the epipolar line of its a."""
    return line_distance(essential(b_from_a), a, b)


def inverse_depth(a: np.ndarray, b: np.ndarray, b_from_a: np.ndarray) -> np.ndarray:
    """1 / z in camera a. Negative where the rays meet behind the cameras.

    With r = R (a, 1), the point appears at b = (r_xy + rho t_xy) / (r_z + rho t_z). That is linear in
    the inverse depth: rho (t_xy - b t_z) = b r_z - r_xy, two equations solved by least squares.
    """
    rotated = rays(a) @ b_from_a[:3, :3].T
    translation = b_from_a[:3, 3]
    direction = translation[:2] - b * translation[2]
    parallax = b * rotated[:, 2:] - rotated[:, :2]
    return np.asarray((direction * parallax).sum(1) / (direction * direction).sum(1).clip(1e-300))


def median(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The upper one of an even count, in a fraction of `np.median`'s time."""
    ordered = values.copy()
    ordered.sort(axis)
    middle = values.shape[axis] // 2
    return np.asarray(ordered[middle] if values.ndim == 1 else ordered.take(middle, axis))

"""A camera's pose from points of known position: PnP with RANSAC."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.se3 import rigid

_UNIT_CAMERA = np.eye(3)


class PnpSolution(NamedTuple):
    """A pose, and the points that voted for it."""

    camera_from_points: np.ndarray  # [4, 4]
    inliers: np.ndarray  # [M] indices


def solve_pnp(points: np.ndarray, seen: np.ndarray, threshold: float, iterations: int) -> PnpSolution | None:
    """RANSAC on AP3P, and least squares on its inliers. None if the points are too few or degenerate.

    The camera sees `points` [N, 3] at `seen` [N, 2]. That and `threshold` are on the plane z = 1.
    """
    points, seen = np.ascontiguousarray(points, float), np.ascontiguousarray(seen, float)
    try:
        found, rotation, translation, inliers = cv2.solvePnPRansac(
            points,
            seen,
            _UNIT_CAMERA,
            None,
            iterationsCount=iterations,
            reprojectionError=threshold,
            flags=cv2.SOLVEPNP_AP3P,
        )
        if not found:
            return None
        inliers = inliers.ravel()
        cv2.solvePnPRefineLM(points[inliers], seen[inliers], _UNIT_CAMERA, None, rotation, translation)
    except cv2.error:
        return None
    if not np.isfinite([rotation, translation]).all():
        return None
    return PnpSolution(rigid(rotation, translation), inliers)

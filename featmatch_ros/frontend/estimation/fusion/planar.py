"""Confines poses, twists and their covariances to a plane. `up` is its unit normal, on the camera's axes."""

import math

import numpy as np

from featmatch_ros.frontend.estimation.se3 import quaternion, rigid

CONFINED = 1e-6  # the variance of what the plane fixes; a filter cannot take 0


def flattened(pose: np.ndarray, up: np.ndarray, height: float) -> np.ndarray:
    """The nearest pose [4, 4] at `height` that is turned about `up` alone."""
    *axis, scalar = quaternion(pose[:3, :3])
    yaw = 2 * math.atan2(up @ axis, scalar)
    return rigid(yaw * up, pose[:3, 3] + (height - up @ pose[:3, 3]) * up)


def projection(up: np.ndarray) -> np.ndarray:
    """The matrix [6, 6] that keeps a twist's translation along the plane and its rotation about `up`."""
    matrix = np.zeros((6, 6))
    matrix[3:, 3:] = np.outer(up, up)
    matrix[:3, :3] = np.eye(3) - matrix[3:, 3:]
    return matrix


def confined(covariance: np.ndarray, up: np.ndarray) -> np.ndarray:
    """A covariance [6, 6] that allows next to nothing out of the plane."""
    keep = projection(up)
    return np.asarray(keep @ covariance @ keep + CONFINED * (np.eye(6) - keep))

"""How unlike two cameras' views are, in steps: the spacing at which places are laid."""

import math

import numpy as np

from featmatch_ros.geometry.se3 import angle_of, distance_of

STEP_WAY = 0.2  # of the scene's depth
STEP_TURN = 0.3  # radians; a quarter of a usual lens's view


def steps_of(motion: np.ndarray, depth: float) -> float:
    """The size of a camera's motion [4, 4] in a scene that is `depth` metres away."""
    return math.hypot(distance_of(motion) / (STEP_WAY * depth), angle_of(motion) / STEP_TURN)


def sigma_in_steps(covariance: np.ndarray, depth: float) -> float:
    """The size of the errors [6, 6] of a camera's motion."""
    return math.sqrt(covariance.diagonal() @ np.repeat([STEP_WAY * depth, STEP_TURN], 3) ** -2)


def steps_between(first: np.ndarray, second: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """`steps_of` the motions between poses [..., 4, 4]."""
    ways = np.linalg.norm(first[..., :3, 3] - second[..., :3, 3], axis=-1)
    cosines = (np.einsum("...ij,...ij->...", first[..., :3, :3], second[..., :3, :3]) - 1) / 2
    return np.asarray(np.hypot(ways / (STEP_WAY * depths), np.arccos(cosines.clip(-1, 1)) / STEP_TURN))


def gaps(poses: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The steps [N] that each of three or more views would leave open: those to its two nearest."""
    from scipy.spatial import KDTree

    points = np.hstack([poses[:, :3, 3] / (STEP_WAY * np.median(depths)), poses[:, :3, 2] / STEP_TURN])
    _, nearest = KDTree(points).query(points, 3)  # each is among its own
    return np.asarray(steps_between(poses[:, None], poses[nearest], depths[:, None]).sum(1))

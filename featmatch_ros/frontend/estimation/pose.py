"""Locates a camera among landmarks: OpenCV's PnP RANSAC, and then a robust Gauss-Newton refinement.

The state is (translation, rotation, skew). The pose is perturbed on the right, along the camera's own axes.
The skew is a rolling shutter's: the row at normalised height y is taken after a further rotation of y * skew.
With p a landmark in the camera and u its observation, the residual is

    r = u - p[:2] / p[2] - y * J_rotation @ skew

and the cost is the sum of Cauchy's function of |r|, plus a zero-mean prior on the skew.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.estimation.se3 import rigid, rotation_vector


@dataclass(frozen=True)
class PoseTuning:
    """The solver's thresholds."""

    min_inliers: int = 12
    min_inlier_share: float = 0.35
    inlier_px: float = 3.0
    cauchy_px: float = 0.5  # a residual of this size has half the weight
    min_sigma_px: float = 0.1
    iterations: int = 10
    skew_share: float = 0.1  # the skew's sigma, as a share of the rotation between two frames


TUNING = PoseTuning()


class Solution(NamedTuple):
    """A camera's pose among landmarks."""

    pose: np.ndarray  # [4, 4], camera to landmarks
    covariance: np.ndarray  # [6, 6]: translation and then rotation, along the camera's axes
    inliers: np.ndarray  # [N] bool


def _linearise(points: np.ndarray, observed: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Residuals [N, 2] without skew, and the projections' Jacobians [N, 2, 9] by the state."""
    in_camera = (points - pose[:3, 3]) @ pose[:3, :3]
    inverse_depth = 1 / in_camera[:, 2].clip(1e-6)
    projected = in_camera[:, :2] * inverse_depth[:, None]
    x, y = projected.T
    zero = np.zeros(len(x))
    rows = [
        [-inverse_depth, zero, x * inverse_depth, x * y, -1 - x * x, y],
        [zero, -inverse_depth, y * inverse_depth, 1 + y * y, -x * y, -x],
    ]
    by_pose = np.array(rows).transpose(2, 0, 1)
    by_skew = by_pose[:, :, 3:] * observed[:, 1:, None]
    return observed - projected, np.concatenate([by_pose, by_skew], 2)


def _ransac(points: np.ndarray, observed: np.ndarray, focal: float, tuning: PoseTuning) -> np.ndarray | None:
    """The pose that most landmarks agree on, if enough do."""
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points,
        observed,
        np.eye(3),
        None,
        iterationsCount=200,
        reprojectionError=tuning.inlier_px / focal,
        flags=cv2.SOLVEPNP_AP3P,
    )
    needed = max(tuning.min_inliers, tuning.min_inlier_share * len(points))
    if not found or inliers is None or len(inliers) < needed:
        return None
    chosen = inliers[:, 0]
    rotation, translation = cv2.solvePnPRefineLM(
        points[chosen], observed[chosen], np.eye(3), None, rotation, translation
    )
    return np.asarray(np.linalg.inv(rigid(rotation, translation)))


def solve_pose(
    points: np.ndarray, observed: np.ndarray, focal: float, last: np.ndarray, tuning: PoseTuning = TUNING
) -> Solution | None:
    """From `points` [N, 3] and their normalised coordinates [N, 2]. None if they agree on no pose.

    The further the camera has rotated since its `last` pose, the more skew is allowed.
    """
    if len(points) < tuning.min_inliers:
        return None
    pose = _ransac(points, observed, focal, tuning)
    if pose is None:
        return None
    angle = np.linalg.norm(rotation_vector(last[:3, :3].T @ pose[:3, :3]))
    skew_sigma = tuning.skew_share * angle + 1e-6
    prior = np.diag([0] * 6 + [(tuning.cauchy_px / focal / skew_sigma) ** 2] * 3)
    skew = np.zeros(3)
    # RANSAC's hard cut leaves the pose at the mercy of the points near it; soft weights do not.
    for _ in range(tuning.iterations):
        residuals, jacobians = _linearise(points, observed, pose)
        errors_px = np.hypot(*(residuals - jacobians[:, :, 6:] @ skew).T) * focal
        weighted = (jacobians / (1 + (errors_px / tuning.cauchy_px) ** 2)[:, None, None]).reshape(-1, 9).T
        information = weighted @ jacobians.reshape(-1, 9) + prior
        if not np.isfinite(information).all() or np.linalg.cond(information[:6, :6]) > 1e12:
            return None
        translation, rotation, skew = np.linalg.solve(information, weighted @ residuals.ravel()).reshape(3, 3)
        pose = pose @ rigid(rotation, translation)
    inliers = errors_px < tuning.inlier_px
    if inliers.sum() < tuning.min_inliers:
        return None
    variance = max(tuning.min_sigma_px**2, (errors_px[inliers] ** 2).mean() / 2) / focal**2
    return Solution(pose, variance * np.linalg.inv(information)[:6, :6], inliers)

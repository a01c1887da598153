"""Locates a camera among landmarks: OpenCV's PnP RANSAC, and then a weighted refinement."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.estimation.se3 import rigid, rotation_vector

MIN_INLIERS = 12
MIN_INLIER_SHARE = 0.35
INLIER_PX = 3.0
NOISE_PX = 0.5  # a track that misses by more counts ever less
MIN_NOISE_PX = 0.1
ROUNDS = 10
ROLLING_SHARE = 0.1  # the skew to expect, as a share of the turn between two frames


class Solution(NamedTuple):
    pose: np.ndarray  # [4, 4], camera to landmarks
    covariance: np.ndarray  # [6, 6]: translation and then rotation, along the camera's axes
    inliers: np.ndarray


def _linearised(points: np.ndarray, seen: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Misses [N, 2], and slopes [N, 2, 9] under a small motion and a turn that grows down the image."""
    points = (points - pose[:3, 3]) @ pose[:3, :3]
    nearness = 1 / points[:, 2].clip(1e-6)
    x, y = (points[:, :2] * nearness[:, None]).T
    zero = np.zeros(len(x))
    rows = [
        [-nearness, zero, x * nearness, x * y, -1 - x * x, y],
        [zero, -nearness, y * nearness, 1 + y * y, -x * y, -x],
    ]
    slopes = np.array(rows).transpose(2, 0, 1)
    return seen - np.stack([x, y], 1), np.concatenate([slopes, slopes[:, :, 3:] * seen[:, 1:, None]], 2)


def solve_pose(points: np.ndarray, seen: np.ndarray, focal: float, last: np.ndarray) -> Solution | None:
    """From `points` [N, 3] that are `seen` [N, 2] on the plane z = 1. None if they agree on no pose.

    A rolling shutter may skew the image, the more the camera has turned since its `last` pose.
    """
    if len(points) < MIN_INLIERS:
        return None
    found, turn, shift, chosen = cv2.solvePnPRansac(
        points,
        seen,
        np.eye(3),
        None,
        iterationsCount=200,
        reprojectionError=INLIER_PX / focal,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or chosen is None or len(chosen) < max(MIN_INLIERS, MIN_INLIER_SHARE * len(points)):
        return None
    turn, shift = cv2.solvePnPRefineLM(points[chosen[:, 0]], seen[chosen[:, 0]], np.eye(3), None, turn, shift)
    pose = np.linalg.inv(rigid(turn, shift))
    doubt = ROLLING_SHARE * np.linalg.norm(rotation_vector(last[:3, :3].T @ pose[:3, :3])) + 1e-6
    skew, prior = np.zeros(3), np.diag([0] * 6 + [(NOISE_PX / focal / doubt) ** 2] * 3)
    # RANSAC's hard cut leaves the pose at the mercy of the points near it; soft weights do not.
    for _ in range(ROUNDS):
        misses, slopes = _linearised(points, seen, pose)
        pixels = np.hypot(*(misses - slopes[:, :, 6:] @ skew).T) * focal
        weighted = (slopes / (1 + (pixels / NOISE_PX) ** 2)[:, None, None]).reshape(-1, 9).T
        information = weighted @ slopes.reshape(-1, 9) + prior
        if not np.isfinite(information).all() or np.linalg.cond(information[:6, :6]) > 1e12:
            return None
        shift, turn, skew = np.linalg.solve(information, weighted @ misses.ravel()).reshape(3, 3)
        pose = pose @ rigid(turn, shift)
    if (inliers := pixels < INLIER_PX).sum() < MIN_INLIERS:
        return None
    variance = max(MIN_NOISE_PX**2, (pixels[inliers] ** 2).mean() / 2) / focal**2
    return Solution(pose, variance * np.linalg.inv(information)[:6, :6], inliers)

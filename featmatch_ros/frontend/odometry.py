"""`Odometry`: tracks with depth in; the camera's pose out. No map and no loop closure."""

from dataclasses import dataclass

import cv2
import numpy as np

from featmatch_ros.frontend.camera import rays, rigid
from featmatch_ros.frontend.results import Tracks

MIN_INLIERS = 12
MIN_INLIER_SHARE = 0.35
INLIER_PX = 3.0
ROBUST_PX = 1.0
FORGET_AFTER = 8  # keyframes for which a landmark that is out of sight waits to be recovered
RESTART_AFTER = 30  # lost frames; by then the tracker has given up on its old tracks too
MIN_NOISE_PX = 0.1


@dataclass(frozen=True, eq=False)
class Pose:
    """The left optical frame (x right, y down, z forward) in the first one.

    Covariances are [6, 6]: translation and then rotation, along the current optical axes.
    """

    stamp: float
    transform: np.ndarray  # [4, 4]
    covariance: np.ndarray  # of all the motion so far
    step_covariance: np.ndarray  # against the landmarks alone
    inliers: int
    restarted: bool  # the motion since the pose before is unknown, and taken as none


def adjoint(transform: np.ndarray) -> np.ndarray:
    """Carries a small motion (translation, rotation) from a transform's source frame into its target."""
    rotation, (x, y, z) = transform[:3, :3], transform[:3, 3]
    lever = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ rotation
    return np.block([[rotation, lever], [np.zeros((3, 3)), rotation]])


def _moved(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return np.asarray(points @ transform[:3, :3].T + transform[:3, 3])


def _residuals(points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Misses [N, 2] of points in the camera, and their slopes [N, 2, 6] under a small motion of the camera."""
    nearness = 1 / points[:, 2].clip(1e-6)
    x, y = (points[:, :2] * nearness[:, None]).T
    zero = np.zeros(len(x))
    slopes = [[-nearness, zero, x * nearness, x * y, -1 - x * x, y], [zero, -nearness, y * nearness, 1 + y * y, -x * y, -x]]
    return seen - np.stack([x, y], 1), np.array(slopes).transpose(2, 0, 1)


def solve_pose(points: np.ndarray, seen: np.ndarray, focal: float) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The camera's pose among `points` [N, 3], its covariance and the inliers; None if they don't agree on one."""
    if len(points) < MIN_INLIERS:
        return None
    found, turn, shift, chosen = cv2.solvePnPRansac(
        points, seen, np.eye(3), None, iterationsCount=200, reprojectionError=INLIER_PX / focal, flags=cv2.SOLVEPNP_AP3P
    )
    if not found or chosen is None or len(chosen) < max(MIN_INLIERS, MIN_INLIER_SHARE * len(points)):
        return None
    turn, shift = cv2.solvePnPRefineLM(points[chosen[:, 0]], seen[chosen[:, 0]], np.eye(3), None, turn, shift)
    pose = np.linalg.inv(rigid(turn, shift))
    # RANSAC's hard cut leaves the pose at the mercy of the points near it; soft weights do not.
    for _ in range(6):
        misses, slopes = _residuals(_moved(points, np.linalg.inv(pose)), seen)
        pixels = np.hypot(*misses.T) * focal
        weights = 1 / (1 + (pixels / ROBUST_PX) ** 2)
        weighted = (slopes * weights[:, None, None]).reshape(-1, 6).T
        information = weighted @ slopes.reshape(-1, 6)
        if not np.isfinite(information).all() or np.linalg.cond(information) > 1e12:
            return None
        step = np.linalg.solve(information, weighted @ misses.ravel())
        pose = pose @ rigid(step[3:], step[:3])
    inliers = pixels < INLIER_PX
    if inliers.sum() < MIN_INLIERS:
        return None
    variance = max(MIN_NOISE_PX**2, (pixels[inliers] ** 2).mean() / 2) / focal**2
    return pose, variance * np.linalg.inv(information), inliers


class Odometry:
    """Each keyframe fixes its tracks in space, and the frames after it are located among those."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Make the next frame the origin."""
        self._pose, self._drift = np.eye(4), np.zeros((6, 6))  # the drift is along the origin's axes
        self._ids, self._points, self._missed = np.zeros(0, np.uint32), np.zeros((0, 3)), np.zeros(0, int)
        self._lost, self._started, self._reset_count = 0, False, 0
        self._fixed = 0

    def update(self, tracks: Tracks) -> Pose | None:
        """None while tracking is lost. If the old tracks do not come back, it resumes from the last pose."""
        if not tracks.calibrated:
            return None
        if tracks.reset_count != self._reset_count:
            self._reset_count, self._lost = tracks.reset_count, RESTART_AFTER
            self._ids, self._points, self._missed = self._ids[:0], self._points[:0], self._missed[:0]
        _, known, seen = np.intersect1d(self._ids, tracks.ids, assume_unique=True, return_indices=True)
        solved = solve_pose(self._points[known], tracks.undistorted[seen].astype(float), tracks.focal_length)
        if solved is None:
            return self._start_over(tracks)
        self._pose, step, inliers = solved
        to_origin, self._lost = adjoint(self._pose), 0
        drift = self._drift + to_origin @ step @ to_origin.T
        if tracks.is_keyframe or inliers.sum() < self._fixed / 2:
            self._drift = drift
            self._fix_landmarks(tracks, known[~inliers])
        to_camera = np.linalg.inv(to_origin)
        return Pose(tracks.stamp, self._pose.copy(), to_camera @ drift @ to_camera.T, step, int(inliers.sum()), False)

    def _start_over(self, tracks: Tracks) -> Pose | None:
        self._lost += 1
        # New tracks that have lasted a few frames show a clear view, in which the old ones were not found.
        settled = np.count_nonzero(tracks.has_depth & (tracks.ages >= 5)) >= 4 * MIN_INLIERS and self._lost > 5
        due = not self._started or settled or self._lost > RESTART_AFTER
        if not due or tracks.has_depth.sum() < MIN_INLIERS:
            return None
        restarted, self._started, self._lost = self._started, True, 0
        self._fix_landmarks(tracks, np.arange(len(self._ids)))
        step = np.eye(6) * (1.0 if restarted else 1e-9)
        to_origin = adjoint(self._pose)
        self._drift = self._drift + to_origin @ step @ to_origin.T
        to_camera = np.linalg.inv(to_origin)
        return Pose(tracks.stamp, self._pose.copy(), to_camera @ self._drift @ to_camera.T, step, self._fixed, restarted)

    def _fix_landmarks(self, tracks: Tracks, doubted: np.ndarray) -> None:
        ranged = tracks.has_depth
        points = _moved(rays(tracks.undistorted[ranged].astype(float)) * tracks.depths[ranged, None], self._pose)
        kept = ~np.isin(self._ids, tracks.ids[ranged]) & (self._missed < FORGET_AFTER)
        kept[doubted] = False
        self._ids = np.concatenate([self._ids[kept], tracks.ids[ranged]])
        self._points = np.vstack([self._points[kept], points])
        self._missed = np.concatenate([self._missed[kept] + 1, np.zeros(len(points), int)])
        self._fixed = len(points)

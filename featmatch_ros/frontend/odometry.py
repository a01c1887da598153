"""`Odometry`: tracks with depth in; the camera's pose out. No map and no loop closure."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.estimation.pose import MIN_INLIERS, solve_pose
from featmatch_ros.frontend.estimation.two_view import essential
from featmatch_ros.frontend.results import Tracks
from featmatch_ros.frontend.tracking.recover import MAX_FRAMES

KEYFRAME_PX = 2.0  # median motion after which the landmarks are fixed anew, before their tracks drift
FORGET_AFTER = 8  # keyframes for which a landmark that is out of sight waits to be recovered
CLEAR_VIEW = 5  # frames of steady new tracks after which the old ones are given up


@dataclass(frozen=True, eq=False)
class Pose:
    """The left optical frame (x right, y down, z forward) in the first one.

    Covariances are [6, 6]: translation and then rotation, along the current optical axes.
    """

    stamp: float
    transform: np.ndarray  # [4, 4]
    covariance: np.ndarray  # of all the motion so far
    step_covariance: np.ndarray  # against the last keyframe alone
    inliers: int
    restarted: bool  # the motion since the pose before is unknown, and taken as none


def adjoint(transform: np.ndarray) -> np.ndarray:
    """Carries a small motion (translation, rotation) from a transform's source frame into its target."""
    rotation = transform[:3, :3]
    return np.block([[rotation, essential(transform)], [np.zeros((3, 3)), rotation]])


class _Landmarks(NamedTuple):
    ids: np.ndarray
    pixels: np.ndarray  # in their keyframe
    points: np.ndarray
    missed: np.ndarray  # keyframes since then

    @classmethod
    def of(cls, tracks: Tracks, pose: np.ndarray) -> "_Landmarks":
        ranged = tracks.has_depth
        in_camera = rays(tracks.undistorted[ranged]) * tracks.depths[ranged, None]
        points = in_camera @ pose[:3, :3].T + pose[:3, 3]
        return cls(tracks.ids[ranged], tracks.points[ranged], points, np.zeros(len(points)))

    def renewed(self, fresh: "_Landmarks", in_sight: np.ndarray) -> "_Landmarks":
        waiting = ~np.isin(self.ids, in_sight) & (self.missed < FORGET_AFTER)
        older = self._replace(missed=self.missed + 1)
        return _Landmarks(
            *(np.concatenate([old[waiting], new]) for old, new in zip(older, fresh, strict=True))
        )


class Odometry:
    """Each keyframe fixes its tracks in space, and the frames after it are located among those.

    odometry = Odometry()
    pose = odometry.update(tracker.update(left, stamp, right=right))
    """

    def __init__(self) -> None:
        self._pose, self._drift = np.eye(4), np.zeros((6, 6))  # the drift is along the origin's axes
        self._landmarks: _Landmarks | None = None
        self._lost, self._reset_count = 0, -1

    def update(self, tracks: Tracks) -> Pose | None:
        """None while tracking is lost. If the old tracks do not come back, it resumes from the last pose."""
        if not tracks.calibrated:
            return None
        marks = self._landmarks
        if marks is None or tracks.reset_count != self._reset_count:
            return self._start_over(tracks)
        _, known, seen = np.intersect1d(marks.ids, tracks.ids, return_indices=True)
        solved = solve_pose(
            marks.points[known], tracks.undistorted[seen].astype(float), tracks.focal_length, self._pose
        )
        if solved is None:
            self._lost += 1
            steady = np.count_nonzero(tracks.has_depth & (tracks.ages >= CLEAR_VIEW)) >= 4 * MIN_INLIERS
            return self._start_over(tracks) if self._lost > (CLEAR_VIEW if steady else MAX_FRAMES) else None

        self._pose, self._lost, inliers = solved.pose, 0, int(solved.inliers.sum())
        moved = np.median(np.hypot(*(tracks.points[seen] - marks.pixels[known]).T)) > KEYFRAME_PX
        ranged = int(tracks.has_depth.sum())
        keyframe = ranged >= max(MIN_INLIERS, inliers // 2) and (
            tracks.is_keyframe or moved or inliers < ranged / 2
        )
        if keyframe:
            self._landmarks = marks.renewed(_Landmarks.of(tracks, self._pose), tracks.ids)
        return self._report(tracks, solved.covariance, keyframe, inliers, False)

    def _start_over(self, tracks: Tracks) -> Pose | None:
        if (ranged := int(tracks.has_depth.sum())) < MIN_INLIERS:
            return None
        restarted = self._landmarks is not None
        self._landmarks = _Landmarks.of(tracks, self._pose)
        self._lost = 0
        self._reset_count = tracks.reset_count
        return self._report(tracks, np.eye(6) * (1.0 if restarted else 1e-9), True, ranged, restarted)

    def _report(
        self, tracks: Tracks, step: np.ndarray, keyframe: bool, inliers: int, restarted: bool
    ) -> Pose:
        to_origin = adjoint(self._pose)
        drift, to_camera = self._drift + to_origin @ step @ to_origin.T, np.linalg.inv(to_origin)
        if keyframe:
            self._drift = drift
        return Pose(
            tracks.stamp, self._pose.copy(), to_camera @ drift @ to_camera.T, step, inliers, restarted
        )

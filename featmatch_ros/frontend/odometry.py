"""`Odometry`: tracks with depth in; the camera's pose out. No map and no loop closure."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.estimation.pose import TUNING as SOLVER
from featmatch_ros.frontend.estimation.pose import solve_pose
from featmatch_ros.frontend.estimation.se3 import adjoint, rotation_vector
from featmatch_ros.frontend.imu import ImuSamples
from featmatch_ros.frontend.results import Tracks


@dataclass(frozen=True)
class OdometryTuning:
    """When landmarks are fixed, and when they are given up."""

    keyframe_px: float = 2.0  # median motion after which landmarks are fixed anew, before their tracks drift
    forget_after: int = 8  # keyframes for which a landmark that is out of sight waits to be recovered
    clear_view: int = 5  # frames of steady new tracks after which the old ones are given up
    max_lost: int = 30  # frames for which the tracker tries to recover its tracks


TUNING = OdometryTuning()
UNKNOWN = 1e6  # the variance of what has not been measured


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
    state: str = "tracking"  # or "coasting", on the IMU or the wheels alone
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))  # m/s, then rad/s, on the optical axes
    twist_covariance: np.ndarray = field(default_factory=lambda: UNKNOWN * np.eye(6))

    def __setstate__(self, state: dict[str, object]) -> None:
        """A pickle from before the twist was added gets the defaults."""
        vars(self).update({"twist": np.zeros(6), "twist_covariance": UNKNOWN * np.eye(6), **state})


class _Landmarks(NamedTuple):
    ids: np.ndarray
    pixels: np.ndarray  # in their keyframe
    points: np.ndarray  # in the first frame
    missed: np.ndarray  # keyframes since then

    @classmethod
    def of(cls, tracks: Tracks, pose: np.ndarray) -> "_Landmarks":
        has_depth = tracks.has_depth
        in_camera = rays(tracks.undistorted[has_depth]) * tracks.depths[has_depth, None]
        points = in_camera @ pose[:3, :3].T + pose[:3, 3]
        return cls(tracks.ids[has_depth], tracks.points[has_depth], points, np.zeros(len(points)))

    def renewed(self, fresh: "_Landmarks", in_sight: np.ndarray) -> "_Landmarks":
        waiting = ~np.isin(self.ids, in_sight) & (self.missed < TUNING.forget_after)
        older = self._replace(missed=self.missed + 1)
        columns = (np.concatenate([old[waiting], new]) for old, new in zip(older, fresh, strict=True))
        return _Landmarks(*columns)


class Odometry:
    """Each keyframe fixes its tracks in space, and the frames after it are located among those.

    odometry = Odometry()
    pose = odometry.update(tracker.update(left, stamp, right=right))
    """

    def __init__(self, planar: bool = False, max_coast: float = 2.0, covariance_scale: float = 1.0) -> None:
        self.planar = planar
        self.max_coast = max_coast
        self.covariance_scale = covariance_scale
        self.up = np.array([0.0, -1.0, 0.0])  # the ground's normal on the camera's axes, for `planar`
        self.state = "lost"
        self.reason = "no tracks have arrived"
        self.imu_problem = ""
        self._last: Pose | None = None
        self._pose = np.eye(4)
        self._drift = np.zeros((6, 6))  # the last keyframe's covariance, along the origin's axes
        self._landmarks: _Landmarks | None = None
        self._frames_lost = 0
        self._reset_count = -1

    @property
    def landmarks(self) -> np.ndarray:
        """The points [N, 3] that the camera is located among, in the poses' frame."""
        return np.zeros((0, 3)) if self._landmarks is None else self._landmarks.points.copy()

    def set_pose(self, transform: np.ndarray, covariance: np.ndarray | None = None) -> None:
        """Declare the current pose and its covariance, both as in `Pose`. Later poses go on from there."""
        if self._landmarks is not None:
            change = transform @ np.linalg.inv(self._pose)
            points = self._landmarks.points @ change[:3, :3].T + change[:3, 3]
            self._landmarks = self._landmarks._replace(points=points)
        self._pose = np.array(transform, float)
        to_origin = adjoint(self._pose)
        self._drift = np.zeros((6, 6)) if covariance is None else to_origin @ covariance @ to_origin.T
        self._last = None

    def predict(
        self, stamp: float, imu: ImuSamples | None = None, guess: np.ndarray | None = None
    ) -> Pose | None:
        """The coasting pose at `stamp`, or None where there is none. It changes nothing."""
        return None

    def update(self, tracks: Tracks, guess: np.ndarray | None = None) -> Pose | None:
        """None while tracking is lost. If the old tracks do not come back, it resumes from the last pose."""
        pose = self._locate(tracks)
        self.state = pose.state if pose else "lost"
        self.reason = "" if pose else "too few tracks with a depth agree on a motion"
        self._last = pose or self._last
        return pose

    def _locate(self, tracks: Tracks) -> Pose | None:
        if not tracks.calibrated:
            return None
        landmarks = self._landmarks
        if landmarks is None or tracks.reset_count != self._reset_count:
            return self._start_over(tracks)
        _, known, seen = np.intersect1d(landmarks.ids, tracks.ids, return_indices=True)
        observed = tracks.undistorted[seen].astype(float)
        solution = solve_pose(landmarks.points[known], observed, tracks.focal_length, self._pose)
        if solution is None:
            return self._wait_or_start_over(tracks)

        self._pose = solution.pose
        self._frames_lost = 0
        inliers = int(solution.inliers.sum())
        motion_px = np.median(np.hypot(*(tracks.points[seen] - landmarks.pixels[known]).T))
        with_depth = int(tracks.has_depth.sum())
        keyframe_due = tracks.is_keyframe or motion_px > TUNING.keyframe_px or inliers < with_depth / 2
        is_keyframe = keyframe_due and with_depth >= max(SOLVER.min_inliers, inliers // 2)
        if is_keyframe:
            self._landmarks = landmarks.renewed(_Landmarks.of(tracks, self._pose), tracks.ids)
        return self._report(tracks, solution.covariance, is_keyframe, inliers, restarted=False)

    def _wait_or_start_over(self, tracks: Tracks) -> Pose | None:
        self._frames_lost += 1
        steady = np.count_nonzero(tracks.has_depth & (tracks.ages >= TUNING.clear_view))
        patience = TUNING.clear_view if steady >= 4 * SOLVER.min_inliers else TUNING.max_lost
        return self._start_over(tracks) if self._frames_lost > patience else None

    def _start_over(self, tracks: Tracks) -> Pose | None:
        with_depth = int(tracks.has_depth.sum())
        if with_depth < SOLVER.min_inliers:
            return None
        restarted = self._landmarks is not None
        self._landmarks = _Landmarks.of(tracks, self._pose)
        self._frames_lost = 0
        self._reset_count = tracks.reset_count
        step = np.eye(6) * (1.0 if restarted else 1e-9)
        return self._report(tracks, step, True, with_depth, restarted)

    def _report(
        self, tracks: Tracks, step: np.ndarray, is_keyframe: bool, inliers: int, restarted: bool
    ) -> Pose:
        to_origin = adjoint(self._pose)
        to_camera = np.linalg.inv(to_origin)
        drift = self._drift + to_origin @ step @ to_origin.T
        if is_keyframe:
            self._drift = drift
        covariance = self.covariance_scale * to_camera @ drift @ to_camera.T
        step = self.covariance_scale * step
        twist = np.zeros(6)
        twist_covariance = UNKNOWN * np.eye(6)
        if self._last and not restarted and (interval := tracks.stamp - self._last.stamp) > 0:
            motion = np.linalg.inv(self._last.transform) @ self._pose
            twist = np.concatenate([motion[:3, 3], rotation_vector(motion[:3, :3])]) / interval
            twist_covariance = 2 * step / interval**2
        transform = self._pose.copy()
        return Pose(
            tracks.stamp, transform, covariance, step, inliers, restarted, "tracking", twist, twist_covariance
        )

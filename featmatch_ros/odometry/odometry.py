"""`Odometry`: a rig's tracks in; its pose out. It never jumps: loops are a `Mapper`'s."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import checked_covariance, checked_rigid, inverse
from featmatch_ros.odometry import world
from featmatch_ros.odometry.build import build_estimator
from featmatch_ros.odometry.calibration import MeasuredCalibration
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.drift import Drift, Estimate, estimate
from featmatch_ros.odometry.estimator import Estimator
from featmatch_ros.odometry.filter import (
    KEYFRAME,
    STEREO_DELAY,
    STEREO_ROTATION,
    Filter,
    is_finite,
    row_of,
)
from featmatch_ros.odometry.status import Reason, State, Status
from featmatch_ros.odometry.waypoint import Travel, UncertainPose, Waypoint
from featmatch_ros.sensors.accel_sign import AccelSign
from featmatch_ros.sensors.clock import SECOND, nanoseconds
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import judge_readings
from featmatch_ros.tracking.tracks import StereoFault, Tracks

DEFAULTS = OdometryConfig()
RESTART_SIGMA = 1.0  # metres, at least, that a motion which nothing measured may be off by
UNKNOWN = 1e6  # the variance of a twist that has not been measured


@dataclass(frozen=True, eq=False)
class Pose:
    """The first camera's optical frame (x right, y down, z forward) in the first one.

    Covariances are [6, 6]: translation and then rotation, along the current optical axes.
    The twist is the mean since the frame before.
    """

    stamp_ns: int
    transform: np.ndarray  # [4, 4]
    covariance: np.ndarray  # of all the motion so far
    twist: np.ndarray  # [6]: m/s, then rad/s, on the optical axes
    twist_covariance: np.ndarray
    state: State  # tracking, or coasting on the IMU or the wheels alone
    inliers: int
    restarted: bool  # the motion since the pose before was not measured, and is a guess

    @property
    def stamp(self) -> float:
        """The frame's, in seconds."""
        return self.stamp_ns / SECOND


def _checked(config: OdometryConfig) -> OdometryConfig:
    for name, value in config._asdict().items():
        if not 0 < value < math.inf:
            raise InputError(f"{name} must be above 0")
    return OdometryConfig(*map(float, config))


class Odometry:
    """The odometry of any rig, with an IMU if the tracks carry its samples. One thread at a time may use it.

    odometry = Odometry()
    pose = odometry.update(tracker.update(left, stamp, right=right))

    `planar` confines the poses to the plane whose normal is `up`. `max_coast` is the seconds for which the
    IMU or the wheels may stand in for the view, and `covariance_scale` multiplies every covariance.
    `vertical` is an axis of the poses' frame that an IMU is to keep upright. These and `config` may be
    changed between frames.
    """

    def __init__(
        self,
        planar: bool = False,
        max_coast: float = 2.0,
        covariance_scale: float = 1.0,
        config: OdometryConfig = DEFAULTS,
    ) -> None:
        if not (max_coast >= 0 and 0 < covariance_scale < math.inf):
            raise InputError("max_coast must be 0 or more, and covariance_scale above 0")
        build_estimator()
        self.planar = planar
        self.max_coast = max_coast
        self.covariance_scale = covariance_scale
        self.up = np.array([0.0, -1.0, 0.0])  # the ground's normal, on the camera's axes
        self.status = Status(State.LOST, Reason.NO_TRACKS)

        self.vertical: np.ndarray | None = None
        self.pivot = np.zeros(3)  # the point of the rig that stays put while `vertical` tilts it

        self._estimator = Estimator([np.eye(4)], _checked(config))
        self._travel = Travel()
        self._accel_sign = AccelSign()
        self._mounted: list[bytes] | None = None  # what `mount` was last given, so that a repeat is quick
        self._height = 0.0  # of the plane
        self._last: Pose | None = None
        self._is_interrupted = True  # there has been no pose since the last that was measured
        self._is_guessed = False  # and the landmarks from before are gone

    @property
    def config(self) -> OdometryConfig:
        """The noises and the limits."""
        return self._estimator.config

    @config.setter
    def config(self, config: OdometryConfig) -> None:
        self._estimator.config = _checked(config)

    @property
    def stamp_ns(self) -> int:
        """That of the last frame, from which predictions start."""
        return self._estimator.timing.stamp_ns

    @property
    def state(self) -> State:
        """That of `status`. It equals "tracking", "coasting" or "lost"."""
        return self.status.state

    @property
    def reason(self) -> str:
        """Empty, or the sentence of `status`."""
        return self.status.text

    @property
    def imu_problem(self) -> str:
        """Empty, or why the IMU is set aside."""
        return self._estimator.imu.verdict.text

    @property
    def landmarks(self) -> np.ndarray:
        """The points [N, 3] that the rig is located among, in the poses' frame."""
        estimator = self._estimator
        heads = [each.head for each in estimator.heads if each and estimator.has_scale]
        return np.vstack([np.zeros((0, 3)), *(world.points_of(estimator.state, head) for head in heads)])

    @property
    def calibration(self) -> MeasuredCalibration:
        """How the rig differs from the calibration that the tracks give, as far as has been measured."""
        estimator = self._estimator
        are_stereo = [each is not None and each.head.is_stereo for each in estimator.heads]
        return MeasuredCalibration.of(estimator.state, are_stereo, estimator.imu.calibration is not None)

    def stereo_rotation(self, head: int = 0) -> np.ndarray:
        """That of `calibration.stereo[head]` in radians [3], or 0. It is quick enough for every frame."""
        first = row_of(KEYFRAME + head)
        return self._estimator.state.mean[first + STEREO_ROTATION : first + STEREO_DELAY].copy()

    def waypoint(self, head: int = 0) -> Waypoint | None:
        """The last pose as a map needs it, for one head's images. None while the pose is lost."""
        if self._is_interrupted or self._last is None:
            return None
        pose, travel = world.last(self._estimator.drift), self._travel
        return Waypoint(
            self._last.stamp_ns,
            pose.transform,
            travel.at(pose),
            travel.run,
            travel.segment,
            self._last.state is State.TRACKING,
            self._estimator.mountings[head],
            self.stereo_rotation(head),
            self.covariance_scale,
            travel.blinks,
        )

    def mount(self, mountings: Sequence[np.ndarray]) -> None:
        """Declare each head's (left) camera [4, 4] in any frame of the rig. Later poses are the first's."""
        if (key := [np.asarray(each).tobytes() for each in mountings]) == self._mounted:
            return
        given = [checked_rigid(each, "a mounting") for each in mountings]
        self._mounted = key
        relative = [inverse(given[0]) @ each for each in given]
        old = self._estimator
        if len(relative) != len(old.mountings) or not np.allclose(relative, old.mountings):
            self._start_anew(relative)

    def join(self, head: int, body_from_camera: np.ndarray) -> None:
        """Give a head another mounting [4, 4] before its first frame, while the others carry on."""
        mountings = list(self._estimator.mountings)
        mountings[head] = checked_rigid(body_from_camera, "a mounting")
        self._estimator.mountings, self._mounted = mountings, None

    def _start_anew(self, mountings: Sequence[np.ndarray]) -> None:
        last, self._estimator = world.last(self._estimator.drift), Estimator(mountings, self.config)
        self._place(last)
        self._is_interrupted = self._is_guessed = True

    def set_pose(self, transform: np.ndarray, covariance: np.ndarray | None = None) -> None:
        """Declare the current pose and its covariance, both as in `Pose`. Later poses go on from there."""
        transform = checked_rigid(transform, "the pose")
        covariance = np.zeros((6, 6)) if covariance is None else checked_covariance(covariance)
        declared = UncertainPose(transform, covariance / self.covariance_scale)
        self._travel.declare(world.last(self._estimator.drift), declared)
        self._place(declared)
        self._height = float(self.up @ transform[:3, 3])

    def predict(
        self, stamp: float, imu: ImuSamples | None = None, guess: np.ndarray | None = None
    ) -> Pose | None:
        """The coasting pose at `stamp`, with the twist of that instant, for when no tracks arrive.

        It changes nothing. `imu` holds the samples since the last `update`. None with nothing to coast on, or
        past `max_coast` on the IMU alone.
        """
        return self.predict_at(nanoseconds(stamp), imu, guess)

    def predict_at(self, stamp_ns: int, imu: ImuSamples | None, guess: np.ndarray | None) -> Pose | None:
        """`predict` with an exact stamp."""
        estimator = self._estimator
        interval = (stamp_ns - estimator.timing.stamp_ns) / SECOND
        if self._is_interrupted or interval <= 0:
            return None
        guess = None if guess is None else checked_rigid(guess, "the guess")
        if imu and (estimator.unseen + interval > self.max_coast or judge_readings(imu, False).fault):
            imu = None
        state, by_imu, by_wheels = estimator.preview(stamp_ns, imu, guess)
        if not (by_imu or by_wheels):
            return None
        found = self._estimate(state, estimator.drift.copy(), interval, interval, by_wheels)
        return self._pose(stamp_ns, world.with_present_twist(state, found))

    def motion_to(self, stamp_ns: int, guess: np.ndarray | None = None) -> np.ndarray | None:
        """The first camera at a coming stamp from the one at the last frame [4, 4], to guide the tracker.

        It is the wheels' motion, or else the last twist's. None while the pose is lost.
        """
        estimator = self._estimator
        if self._is_interrupted or stamp_ns <= estimator.timing.stamp_ns:
            return None
        return estimator.motion_to(stamp_ns, guess)

    def update(
        self,
        tracks: Tracks | Sequence[Tracks | None],
        guess: np.ndarray | None = None,
    ) -> Pose | None:
        """The pose at the tracks' stamp, or None while it is lost.

        After `mount`, `tracks` has an entry for each head: None if it has no image of that moment. `guess`
        [4, 4] is wheel odometry's pose of the first camera at that stamp, in any fixed frame.
        """
        heads = [tracks] if isinstance(tracks, Tracks) else tracks
        if len(heads) != len(self._estimator.heads):
            raise InputError(
                f"the odometry has {len(self._estimator.heads)} head(s): declare them with mount"
            )
        guess = None if guess is None else checked_rigid(guess, "the guess")
        views = {number: each for number, each in enumerate(heads) if each is not None and each.calibrated}
        if not views:
            return self._lost(
                Reason.UNCALIBRATED if any(each is not None for each in heads) else Reason.NO_TRACKS
            )
        pose = self._locate(self._with_sign_verdict(views), guess)
        self._judge_sign(pose, views)
        return pose

    def _with_sign_verdict(self, views: dict[int, Tracks]) -> dict[int, Tracks]:
        health = self._accel_sign.health
        if not health.fault:
            return views
        return {
            number: each if each.imu_health.fault else replace(each, imu_health=health)
            for number, each in views.items()
        }

    def _judge_sign(self, pose: Pose | None, views: dict[int, Tracks]) -> None:
        if (tracks := views.get(0)) is None:
            return
        samples = None if tracks.imu_health.fault else tracks.imu_window or tracks.imu
        if pose and samples and pose.state is State.TRACKING and not pose.restarted:
            self._accel_sign.add(pose.stamp_ns, pose.transform, samples)
        else:
            self._accel_sign.interrupt()

    def _locate(self, views: dict[int, Tracks], guess: np.ndarray | None) -> Pose | None:
        estimator = self._estimator
        stamp_ns = next(iter(views.values())).stamp_ns
        was_running = not self._is_interrupted and stamp_ns > estimator.timing.stamp_ns
        had_scale = estimator.has_scale
        step = estimator.update(views, guess, self.max_coast)
        if not native(is_finite)(estimator.state):
            self._start_anew(estimator.mountings)
            return self._lost(Reason.NO_CONSENSUS)
        self._is_guessed |= step.has_switched and self._is_interrupted
        if not estimator.has_scale:
            self._is_guessed = True
            is_learning = estimator.by_imu and step.reason in (None, Reason.NO_DEPTH)
            return self._lost(Reason.NO_SCALE if is_learning else step.reason or Reason.NO_DEPTH)
        if not had_scale:  # the way so far was in an unknown unit
            self._place(world.last(estimator.drift))

        if step.reason is Reason.NO_FIT:
            return self._lost(step.reason)
        is_coasting = not step.inliers and not self._is_interrupted and estimator.can_coast(self.max_coast)
        inliers = 0 if is_coasting else step.inliers or step.begun
        if not (inliers or is_coasting) or (step.reason is Reason.TOO_FAR and estimator.unscaled):
            return self._lost(step.reason or Reason.NO_CONSENSUS)
        is_first = not step.inliers and not is_coasting
        restarted = False
        if self._last is None:
            self._place(world.last(estimator.drift))
        if self._last and (restarted := self._is_guessed or is_first) and not was_running:
            way = math.hypot(*self._last.twist[:3]) * estimator.waited
            world.widen(estimator.drift, RESTART_SIGMA + way, estimator.waited)
        self._travel.segment += restarted
        self._travel.blinks += is_coasting or bool(self._last and stamp_ns - self._last.stamp_ns > SECOND)
        estimator.waited = 0.0
        self._is_interrupted = self._is_guessed = False

        on_wheels = is_coasting and estimator.by_wheels
        found = self._estimate(
            estimator.state, estimator.drift, estimator.timing.elapsed, estimator.timing.interval, on_wheels
        )
        if is_first:
            found = found._replace(twist=np.zeros(6), twist_covariance=UNKNOWN * np.eye(6))
        if is_coasting:
            self.status = Status(State.COASTING, step.reason)
        else:
            warning = estimator.dissent.reason or (None if is_first else step.reason)
            self.status = Status(State.TRACKING, Reason.RESTARTED if restarted else warning)
        self._last = pose = self._pose(stamp_ns, self._levelled(found), inliers, restarted)
        if self.planar:  # so that no tilt builds up
            world.move(estimator.state, estimator.drift, pose.transform)
        return pose

    def _levelled(self, found: Estimate) -> Estimate:
        estimator = self._estimator
        if self.vertical is None or self.planar or estimator.imu.calibration is None:
            return found
        transform = world.upright(estimator.state, found.transform, self.vertical, self.pivot)
        world.move(estimator.state, estimator.drift, transform)
        return found._replace(transform=transform)

    def _place(self, pose: UncertainPose) -> None:
        world.place(self._estimator.state, self._estimator.drift, pose)

    def _lost(self, reason: Reason | StereoFault) -> Pose | None:
        self.status = Status(State.LOST, reason)
        self._is_interrupted = True
        return None

    def _estimate(
        self, state: Filter, drift: Drift, elapsed: float, interval: float, on_wheels: bool
    ) -> Estimate:
        estimator = self._estimator
        sight, jitter = estimator.sight(on_wheels), estimator.timing.jitter
        return native(estimate)(state, drift, sight, max(elapsed, 0.0), interval, jitter, estimator.config)

    def _pose(self, stamp_ns: int, found: Estimate, inliers: int = 0, restarted: bool = False) -> Pose:
        transform, covariance, twist, spread = (
            world.confined(found, self.up, self._height) if self.planar else found
        )
        if self.covariance_scale != 1:
            covariance, spread = covariance * self.covariance_scale, spread * self.covariance_scale
        state = State.TRACKING if inliers else State.COASTING
        return Pose(stamp_ns, transform, covariance, twist, spread, state, inliers, restarted)

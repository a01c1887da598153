"""`Odometry`: tracks with depth in; the camera's pose out. No map and no loop closure."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import checked_covariance, checked_rigid, difference, inverse
from featmatch_ros.odometry import reasons
from featmatch_ros.odometry.anchors import Anchors, Fix, UncertainPose, checked_fix
from featmatch_ros.odometry.fusion.drift import Doubt, Drift, Sight
from featmatch_ros.odometry.fusion.estimate import Estimate, after_step
from featmatch_ros.odometry.fusion.kalman import KEYFRAME, PREVIOUS, TWIST, WORLD, Belief
from featmatch_ros.odometry.fusion.motion import with_unknown_twist
from featmatch_ros.odometry.fusion.reckoning import Prior, Reckoning, contradicts
from featmatch_ros.odometry.status import Reason, State, Status
from featmatch_ros.odometry.visual.keyframes import Keyframes, Measurement
from featmatch_ros.odometry.visual.landmarks import Sightings
from featmatch_ros.odometry.visual.repeats import Liveness, RepeatWatch
from featmatch_ros.odometry.visual.rig import RigErrors
from featmatch_ros.sensors.clock import SECOND, nanoseconds
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.tracking.tracks import StereoFault, Tracks


@dataclass(frozen=True)
class OdometryTuning:
    """What becomes of the pose while the view fails."""

    restart_sigma: float = 1.0  # metres, at least, that a motion which nothing measured may be off by
    max_without_depth: float = 3.0  # seconds for which one camera carries the scale on


TUNING = OdometryTuning()
_ORIGIN = np.eye(4)


@dataclass(frozen=True, eq=False)
class Pose:
    """The left optical frame (x right, y down, z forward) in the first one.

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
    relocalised: bool = False  # it has jumped, by a place from before a loss; the twist has not

    @property
    def stamp(self) -> float:
        """The frame's, in seconds."""
        return self.stamp_ns / SECOND


class Odometry:
    """Stereo or RGB-D odometry, with an IMU if the tracks carry its samples. One thread at a time may use it.

    odometry = Odometry()
    pose = odometry.update(tracker.update(left, stamp, right=right))

    `planar` confines the poses to the plane whose normal is `up`. `max_coast` is the seconds for which the
    IMU or the wheels may stand in for the view, and `covariance_scale` multiplies every covariance.
    All four may be changed between frames. It keeps the poses of the last `max_places` keyframes, for the
    fixes of a `Relocaliser`.
    """

    def __init__(
        self, planar: bool = False, max_coast: float = 2.0, covariance_scale: float = 1.0, max_places: int = 0
    ) -> None:
        if not (max_coast >= 0 and 0 < covariance_scale < math.inf):
            raise InputError("max_coast must be 0 or more, and covariance_scale above 0")
        if max_places < 0:
            raise InputError("max_places must be 0 or more")
        self.planar = planar
        self.max_coast = max_coast
        self.covariance_scale = covariance_scale
        self.up = np.array([0.0, -1.0, 0.0])  # the ground's normal, on the camera's axes
        self.status = Status(State.LOST, Reason.NO_TRACKS)

        self._reckoning = Reckoning()
        self._drift = Drift()
        self._anchors = Anchors(max_places)
        self._last_frame = 0, False  # its stamp, and whether it was the tracker's keyframe
        self._keyframes: Keyframes | None = None
        self._repeats = RepeatWatch()
        self._rig = RigErrors()
        self._sight = Sight()
        self._height = 0.0  # of the plane
        self._reset_count = -1
        self._without_depth = 0.0  # seconds since the tracks last had depths
        self._started = False
        self._interrupted = True  # some of the motion since the last pose was not measured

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
        return self._reckoning.imu.health.text

    @property
    def wants_places_since(self) -> int | None:
        """While the pose is lost or was guessed: the stamp of the oldest keyframe that a fix could use."""
        is_adrift = self._anchors.is_adrift or (self.state is not State.TRACKING and len(self._anchors) > 0)
        return self._anchors.oldest_stamp_ns if is_adrift else None

    @property
    def landmarks(self) -> np.ndarray:
        """The points [N, 3] that the camera is located among, in the poses' frame."""
        if self._keyframes is None:
            return np.zeros((0, 3))
        poses = self._reckoning.belief.poses
        keyframe = poses[WORLD] @ inverse(poses[KEYFRAME])
        return np.asarray(self._keyframes.landmarks.positions() @ keyframe[:3, :3].T + keyframe[:3, 3])

    def set_pose(self, transform: np.ndarray, covariance: np.ndarray | None = None) -> None:
        """Declare the current pose and its covariance, both as in `Pose`. Later poses go on from there.

        No place from before it can move them.
        """
        transform = checked_rigid(transform, "the pose")
        covariance = np.zeros((6, 6)) if covariance is None else checked_covariance(covariance)
        reckoning = self._reckoning
        reckoning.belief = reckoning.belief.with_pose(WORLD, transform, covariance / self.covariance_scale)
        self._drift = Drift(doubt=self._drift.doubt)
        self._anchors = Anchors(self._anchors.capacity)
        self._height = float(self.up @ transform[:3, 3])

    def predict(
        self, stamp: float, imu: ImuSamples | None = None, guess: np.ndarray | None = None
    ) -> Pose | None:
        """The coasting pose at `stamp`, with the twist of that instant, for when no tracks arrive.

        It changes nothing. `imu` holds the samples since the last `update`. None past `max_coast`, or with
        nothing to coast on.
        """
        return self.predict_at(nanoseconds(stamp), imu, guess)

    def motion_to(self, stamp_ns: int, guess: np.ndarray | None = None) -> np.ndarray | None:
        """The camera at a coming stamp from the one at the last frame [4, 4], to guide the tracker.

        It is the wheels' motion, or else the last twist's. None while the pose is lost.
        """
        if self._interrupted or stamp_ns <= self._reckoning.stamp_ns:
            return None
        return inverse(self._reckoning.preview(stamp_ns, None, guess).belief.poses[PREVIOUS])

    def predict_at(self, stamp_ns: int, imu: ImuSamples | None, guess: np.ndarray | None) -> Pose | None:
        """`predict` with an exact stamp."""
        reckoning = self._reckoning
        if (
            self._interrupted
            or not 0 < (stamp_ns - reckoning.stamp_ns) / SECOND <= self.max_coast - reckoning.unseen
        ):
            return None
        prior = reckoning.preview(stamp_ns, imu, None if guess is None else checked_rigid(guess, "the guess"))
        if not prior.aided:
            return None
        estimate, drift = after_step(prior.belief, self._drift, self._sight, prior.interval, reckoning.jitter)
        return self._pose(stamp_ns, estimate.instantaneous(prior.belief, drift))

    def update(
        self, tracks: Tracks, guess: np.ndarray | None = None, fixes: Iterable[Fix] = ()
    ) -> Pose | None:
        """The pose at the tracks' stamp, or None while it is lost.

        `guess` [4, 4] is wheel odometry's pose of the camera at that stamp, in any fixed frame. `fixes` are
        those of this frame or of recent ones.
        """
        guess = None if guess is None else checked_rigid(guess, "the guess")
        fixes = [checked_fix(fix) for fix in fixes]
        if fixes and not self._anchors.capacity:
            raise InputError("fixes need the keyframes' poses: give the odometry max_places")
        if self._anchors.capacity:
            return self._locate_and_anchor(tracks, guess, fixes)
        return self._locate(tracks, guess)

    def _locate_and_anchor(self, tracks: Tracks, guess: np.ndarray | None, fixes: list[Fix]) -> Pose | None:
        """Also remember the pose, and move it where the fixes say."""
        keyframes_before = self._keyframes
        pose = self._locate(tracks, guess)
        last_stamp, last_was_keyframe = self._last_frame
        self._last_frame = tracks.stamp_ns, tracks.is_keyframe
        if tracks.stamp_ns < last_stamp:  # stamps no longer name one image each
            self._anchors = Anchors(self._anchors.capacity)
        self._anchors.add(fixes)
        if pose is None or pose.state is not State.TRACKING:
            return pose
        belief = self._reckoning.belief
        covariance = belief.covariance_of(WORLD) + self._drift.doubts
        present = UncertainPose(pose.transform.copy(), covariance, self._drift.sensitivity)
        if pose.restarted:
            self._anchors.start_stretch()
            if self._keyframes is keyframes_before:  # then it was located from the frame before
                back = UncertainPose(inverse(belief.poses[PREVIOUS]), np.zeros((6, 6)))
                self._anchors.remember(last_stamp, present.then(back), last_was_keyframe)
        self._anchors.remember(tracks.stamp_ns, present, tracks.is_keyframe)
        true, reason = self._anchors.resolve(present)
        if reason:
            jump = np.linalg.norm(true.transform[:3, 3] - present.transform[:3, 3]) if true else 0.0
            self.status = Status(State.TRACKING, reason, float(jump))
        if true is None:
            return pose
        self._reckoning.belief = belief = belief.with_pose(WORLD, true.transform, true.covariance)
        self._drift = Drift(true.sensitivity, doubt=self._drift.doubt)
        moved = self._pose(tracks.stamp_ns, Estimate.first(belief, self._drift))
        return replace(pose, transform=moved.transform, covariance=moved.covariance, relocalised=True)

    def _locate(self, tracks: Tracks, guess: np.ndarray | None) -> Pose | None:
        if not tracks.calibrated:
            self._keyframes = None
            return self._lost(Reason.UNCALIBRATED)
        if tracks.reset_count != self._reset_count:
            self._reset_count = tracks.reset_count
            self._keyframes = None
            self._repeats = RepeatWatch()
        sightings = Sightings.of(tracks, self._rig.offset)
        self._rig.measure(tracks)
        self._reckoning.imu.obey(tracks.imu_health, tracks.imu)
        if not self._started:
            self._reckoning.begin(tracks.stamp_ns, guess)
            self._repeats.remember(tracks)
            return self._start(tracks, sightings, None)

        prior = self._reckoning.advance(tracks.stamp_ns, tracks.imu, guess, self.max_coast)
        self._interrupted |= prior.overdue
        self._note_sight(sightings, prior.interval)
        liveness = self._repeats.judge(tracks, prior.interval, prior.says_still)
        if liveness is Liveness.FROZEN:
            return self._go_unseen(prior, None, Reason.FROZEN)
        if liveness is Liveness.UNSURE:
            last_twist = self._reckoning.belief.kinematics[TWIST]
            self._drift = self._drift.doubting(Doubt(Reason.UNSURE, last_twist))
        if self._keyframes is None:
            coasting = self._go_unseen(prior, None, reasons.why_not_located(tracks))
            return self._start(tracks, sightings, coasting)
        if self._without_depth <= TUNING.max_without_depth:
            measurement = self._keyframes.measure(sightings, prior.belief, self._rig)
            if measurement:
                return self._follow(self._keyframes, measurement, prior, tracks)
        return self._go_unseen(prior, sightings, reasons.why_not_located(tracks))

    def _note_sight(self, sightings: Sightings, interval: float) -> None:
        """One frame without depths loses nothing, for the keyframe has them."""
        has_depth = sightings.has_depths or not self._without_depth
        self._without_depth = 0.0 if sightings.has_depths else self._without_depth + interval
        inverse_depth = self._keyframes.inverse_depth if self._keyframes else 0.0
        self._sight = Sight(inverse_depth, self._rig.error, has_depth)

    def _start(self, tracks: Tracks, sightings: Sightings, coasting: Pose | None) -> Pose | None:
        """Make this frame the first keyframe of a stream, if it has depths."""
        if not sightings.has_depths:
            return coasting or self._lost(reasons.why_not_located(tracks))
        self._keyframes = Keyframes(sightings)
        reckoning = self._reckoning
        reckoning.belief = reckoning.belief.with_pose(KEYFRAME, _ORIGIN)
        if coasting:
            return coasting
        restarted = self._started
        if restarted:
            reckoning.belief = with_unknown_twist(reckoning.belief.displaced(TUNING.restart_sigma))
        self._started = True
        self._tracking(Reason.RESTARTED if restarted else None)
        estimate = Estimate.first(reckoning.belief, self._drift)
        return self._pose(tracks.stamp_ns, estimate, sightings.with_depth, restarted)

    def _follow(
        self, keyframes: Keyframes, measurement: Measurement, prior: Prior, tracks: Tracks
    ) -> Pose | None:
        """Go on with the scene's motion, unless only newcomers hold it against the IMU or the wheels."""
        innovation = prior.belief.innovation(measurement.reference, measurement.pose, measurement.covariance)
        if contradicts(innovation) and not measurement.consensus.proven and self._can_coast(prior):
            return self._go_unseen(prior, measurement.sightings, Reason.OVERRULED)
        belief, doubt = self._reckoning.fuse(prior, innovation)
        imu = self._reckoning.imu
        if prior.by_imu and not imu.in_use and not imu.health.gyro_is_sound:  # set aside just now
            self._drift = self._drift.acquitted()
            doubt = None
        if (rival := measurement.consensus.rival) is not None:
            doubt = Doubt(Reason.SPLIT, difference(measurement.pose, rival) / self._reckoning.unseen)
        if doubt:
            self._drift = self._drift.doubting(doubt)
        if keyframes.accept(measurement):
            self._rig.learn(measurement.consensus.fit, measurement.skew_sigma)
            belief = belief.with_pose(KEYFRAME, _ORIGIN)
        restarted = self._interrupted and measurement.reference == PREVIOUS
        if restarted:
            belief = belief.displaced(TUNING.restart_sigma)

        pose = self._commit(belief, prior.interval, measurement.inliers, restarted)
        if restarted:
            self._tracking(Reason.RESTARTED)
        elif self._drift.doubt:
            self._tracking(self._drift.doubt.reason)
        elif not self._sight.has_depth or tracks.stereo_fault:
            self._tracking(reasons.why_no_depth(tracks))
        else:
            self._tracking(None)
        return pose

    def _can_coast(self, prior: Prior) -> bool:
        return prior.aided and not self._interrupted and self._reckoning.unseen <= self.max_coast + 1e-6

    def _go_unseen(
        self, prior: Prior, sightings: Sightings | None, reason: Reason | StereoFault
    ) -> Pose | None:
        """Go on with the prediction alone: coasting if it is aided, and else in silence."""
        if self._keyframes:
            self._keyframes.stand_by(sightings, self._can_coast(prior) or not self._reckoning.past_horizon)
        pose = self._commit(prior.belief, prior.interval)
        if not self._can_coast(prior):
            return self._lost(reason)
        self.status = Status(State.COASTING, reason)
        return pose

    def _tracking(self, reason: Reason | StereoFault | None) -> None:
        self.status = Status(State.TRACKING, reason)
        self._reckoning.unseen = 0.0
        self._interrupted = False

    def _lost(self, reason: Reason | StereoFault) -> Pose | None:
        self.status = Status(State.LOST, reason)
        self._interrupted = True
        return None

    def _commit(self, belief: Belief, interval: float, inliers: int = 0, restarted: bool = False) -> Pose:
        """Make `belief` the one that the next frame starts from."""
        reckoning = self._reckoning
        estimate, self._drift = after_step(belief, self._drift, self._sight, interval, reckoning.jitter)
        pose = self._pose(reckoning.stamp_ns, estimate, inliers, restarted)
        belief.poses[WORLD] = pose.transform  # on the plane, so that no tilt builds up
        reckoning.belief = belief
        return pose

    def _pose(self, stamp_ns: int, estimate: Estimate, inliers: int = 0, restarted: bool = False) -> Pose:
        if self.planar:
            estimate = estimate.confined(self.up, self._height)
        return Pose(
            stamp_ns=stamp_ns,
            transform=estimate.transform.copy(),
            covariance=estimate.covariance * self.covariance_scale,
            inliers=inliers,
            restarted=restarted,
            state=State.TRACKING if inliers else State.COASTING,
            twist=estimate.twist.copy(),
            twist_covariance=estimate.twist_covariance * self.covariance_scale,
        )

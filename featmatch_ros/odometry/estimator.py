"""The filter with its clock, its heads and its aids: one frame's prediction and corrections."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.geometry.se3 import inverse, log
from featmatch_ros.odometry.camera_update import Outcome, Situation
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.dissent import Dissent
from featmatch_ros.odometry.drift import Drift, Sight
from featmatch_ros.odometry.filter import (
    CURRENT,
    GRAVITY,
    KEYFRAME,
    PREVIOUS,
    RATE,
    SCALE,
    TWIST,
    UNKNOWN_TWIST,
    VELOCITY,
    Filter,
    metric_motion,
    renew_keyframe,
    scale_of,
)
from featmatch_ros.odometry.heads import UNKNOWN_MISFIT, HeadState
from featmatch_ros.odometry.imu_aid import ImuAid
from featmatch_ros.odometry.propagation import advance, motion_back
from featmatch_ros.odometry.repeats import Liveness, RepeatWatch
from featmatch_ros.odometry.status import Reason
from featmatch_ros.odometry.timing import MIN_INTERVAL, Timing
from featmatch_ros.odometry.views import ranged_in
from featmatch_ros.odometry.wheel_aid import WheelAid
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.tracking.tracks import StereoFault, Tracks, ViewFault

HORIZON = 2.0  # seconds for which the last twist is extrapolated
LONG_INTERVAL = 0.5  # over which the body may turn by a radian, too far for the twist's Jacobians
UNKNOWN_SCALE = 3.0  # the sigma of the unit of a map that one camera starts
ROUGH_SCALE = 0.3  # the same, if the wheels have measured its first steps
DRAG = 0.03  # the share of their way that tracks beside a fixed pattern may lose; chosen on rendered rooms
STILL = 1e-3  # metres and radians that a repeated image may hide


class Step(NamedTuple):
    """What a frame has given."""

    inliers: int  # 0 unless a head was located
    begun: int  # the ranged tracks of heads that had no landmarks, and have started with these
    has_switched: bool  # a head has gone over to the landmarks of a frame that was not located
    reason: Reason | StereoFault | None


class Estimator:
    """`state` is that at the `timing`'s stamp. `config` may be replaced between frames."""

    def __init__(self, mountings: Sequence[np.ndarray], config: OdometryConfig) -> None:
        self.mountings, self.config = mountings, config
        self.state = Filter.at_origin(len(mountings))
        self.drift = Drift.none()
        self.dissent = Dissent(self.drift)
        self.timing = Timing()
        self.heads: list[HeadState | None] = [None] * len(mountings)
        self.imu = ImuAid()
        self.wheels = WheelAid()
        self.unseen = 0.0  # seconds since a head was located,
        self.unscaled = 0.0  # since a range or an aid has measured a length,
        self.waited = 0.0  # and for which nothing has predicted the motion
        self.by_imu = self.by_wheels = False  # the last prediction
        self.has_scale = False
        self._inverse_depth = 0.0  # the scene's typical one, in metres
        self._range_error, self._misfit = 0.0, UNKNOWN_MISFIT  # as those of the last head with ranges
        self._disagreement = 0.0  # the largest of the heads that were last located, or their drag
        self._is_aided = False  # by wheels or a proven IMU
        self._is_carried = False  # another head was located a moment ago
        self._is_mapping = False  # some head has had a keyframe since the scale was last unknown
        self._is_unit_rough = False  # the wheels alone have set it, and it has no variance yet
        self._measuring = 0.0  # seconds for which the IMU has been measuring that map's unit
        self._push = 0.0  # m/s by which the last prediction has changed the velocity
        self._body_time = 0.0  # seconds after the frame's stamp

    def can_coast(self, max_coast: float) -> bool:
        """Whether the last prediction may stand in for the images."""
        return self._is_carried or self.by_wheels or (self._is_aided and self.unseen <= max_coast + 1e-6)

    def sight(self, on_wheels: bool) -> Sight:
        """For the errors of the last step, or of one that the wheels alone have measured."""
        config = self.config
        error = math.hypot(config.scale, self._range_error, config.scale_drift * self.unscaled)
        return Sight(
            config.wheel_slip if on_wheels else error,
            self._inverse_depth,
            self._misfit,
            0.0 if on_wheels else self._disagreement,
        )

    def preview(
        self, stamp_ns: int, samples: ImuSamples | None, guess: np.ndarray | None
    ) -> tuple[Filter, bool, bool]:
        """A copy of the filter at a later stamp, and whether the IMU and the wheels have led there."""
        state, interval, config = self.state.copy(), (stamp_ns - self.timing.stamp_ns) / SECOND, self.config
        inertial = self.imu.inertial(samples if self.imu.is_proven else None, stamp_ns, config)
        _, by_imu, _ = native(advance)(
            state, inertial, self._body_time - interval, True, self.timing.jitter, config
        )
        return state, by_imu, self.wheels.fuse(state, self.wheels.step_to(guess), interval, config)

    def motion_to(self, stamp_ns: int, guess: np.ndarray | None) -> np.ndarray:
        """The body at a later stamp from the body now [4, 4], by the wheels or else at the present twist."""
        if (step := self.wheels.step_to(guess)) is not None and self.wheels.health.is_sound:
            return inverse(step)
        return native(motion_back)(self.state, (stamp_ns - self.timing.stamp_ns) / SECOND)

    def update(self, views: dict[int, Tracks], guess: np.ndarray | None, max_coast: float) -> Step:
        """Take in the calibrated tracks of one moment, by their heads' numbers."""
        timing = self.timing
        heads = [(self._head(number, tracks), tracks) for number, tracks in views.items()]
        has_switched = self._choose_landmarks(views)
        timing.advance(views, heads[0][1].stamp_ns)
        self._age(timing.elapsed)
        wheel_step = self.wheels.step_to(guess) if timing.is_next and timing.is_continuous else None
        self.wheels.guess = guess
        self._is_carried = len(views) < len(self.heads) and any(
            each and each.is_alive for number, each in enumerate(self.heads) if number not in views
        )
        if not self.has_scale:
            self._choose_unit(views.values(), guess is not None)
        self._predict(heads, wheel_step, max_coast)

        inliers = begun = 0
        reason: Reason | StereoFault | None = None
        renewed, is_unfit = [], False
        for head, tracks in heads:
            is_fresh = not len(head.head.ids)
            outcome, own_reason = self._look(head, tracks, max_coast)
            reason = reason or own_reason
            if outcome is None:
                continue
            if outcome.inliers:
                drag = DRAG * (tracks.view_fault is ViewFault.FIXED)
                self._disagreement = max(head.disagreement, drag, self._disagreement if inliers else 0.0)
                is_unfit = own_reason is Reason.NO_FIT and (is_unfit or not inliers)
            if outcome.inliers and not inliers:
                self._judge_aids(outcome, wheel_step)
                self.unseen = 0.0
            inliers += outcome.inliers
            if outcome.is_keyframe and head.standby is None:
                renewed.append(head.head.number)
                begun += outcome.ranged * is_fresh
        if not (inliers or self._is_carried or self.by_wheels) and any(h.recants(t) for h, t in heads):
            self._forget_motion()
        if inliers and timing.interval > LONG_INTERVAL and not self.by_imu:
            self._take_mean_twist()
        if begun and not self.can_coast(max_coast):
            self.unseen = 0.0
        for number in renewed:
            native(renew_keyframe)(self.state, number, self._takes_anchor(number))
            self._is_mapping = True
        self._review_scale(heads, inliers > 0)
        has_switched |= bool(renewed) and not inliers
        if is_unfit or reason is Reason.NO_FIT:  # one head that fits is enough for a pose
            reason = Reason.NO_FIT if is_unfit else Reason.MISFIT
        return Step(inliers, begun, has_switched, reason)

    def _choose_landmarks(self, views: dict[int, Tracks]) -> bool:
        """While the filter is still at a frame that was not located, decide if that is to be a keyframe."""
        has_switched = False
        for number, head in enumerate(self.heads):
            if head and head.standby and head.switch(views.get(number), self.config):
                native(renew_keyframe)(self.state, number, self._takes_anchor(number))
                has_switched = True
        return has_switched

    def _takes_anchor(self, number: int) -> bool:
        """The anchor stays with one head, for the way between two that expose in turn is predicted."""
        owner = self.state.anchor.item() - KEYFRAME
        head = self.heads[owner] if owner >= 0 else None
        return owner == number or head is None or not head.is_alive

    def _head(self, number: int, tracks: Tracks) -> HeadState:
        head = self.heads[number]
        if head is None or not head.fits(tracks):
            head = self.heads[number] = HeadState(
                number, self.mountings[number], tracks, self.state, self.config
            )
        elif tracks.reset_count != head.reset_count:
            head.reset_count, head.repeats = tracks.reset_count, RepeatWatch()
            head.forget()
        if tracks.focal_length != head.head.focal:
            head.zoom(float(tracks.focal_length))
        return head

    def _age(self, seconds: float) -> None:
        self.unseen = max(self.unseen + seconds, 0.0)
        self.unscaled = max(self.unscaled + seconds, 0.0)
        for head in filter(None, self.heads):
            head.unseen += seconds

    def _choose_unit(self, views: Iterable[Tracks], has_wheels: bool) -> None:
        """Ranges or wheels make the map's unit a metre. Without any, the IMU is to measure it."""
        is_ranged = any(ranged_in(tracks) >= self.config.min_inliers for tracks in views)
        is_metric, self._is_unit_rough = has_wheels or is_ranged, has_wheels and not is_ranged
        if is_metric or not self._is_mapping:
            self._drop_map()
            self.has_scale = is_metric

    def _forget_motion(self) -> None:
        """A false standstill has given the speed and the IMU's biases, so there is nothing to coast on."""
        self.imu.stop(self.state)
        self.state.reset(TWIST, 0.0, UNKNOWN_TWIST)
        self._is_aided = False

    def _drop_map(self) -> None:
        self.imu.stop(self.state)
        self.state.reset(np.array([SCALE]), 1.0, 0.0)
        self.state.reset(TWIST, 0.0, UNKNOWN_TWIST)
        for head in filter(None, self.heads):
            head.forget()
        self.has_scale = self._is_mapping = False
        self.unscaled = self.unseen = 0.0
        self._measuring = 0.0

    def _review_scale(self, heads: list[tuple[HeadState, Tracks]], is_located: bool) -> None:
        """A map whose scale nothing has checked for long gives way, once there is a view to start another."""
        state, config = self.state, self.config
        if self._is_aided:
            self.unscaled = 0.0
        if self._is_unit_rough and any(ranged_in(tracks) >= config.min_inliers for _, tracks in heads):
            self._is_unit_rough = False
        elif self._is_unit_rough and any(head.is_triangulated for head, _ in heads):
            self._is_unit_rough = False  # the first steps of the wheels have set it, and later ones mend it
            state.covariance[SCALE, SCALE] = ROUGH_SCALE**2
        if not self._is_mapping:
            self.has_scale &= self.wheels.guess is not None
        elif not self.has_scale and self.by_imu and self.imu.calibration is None:
            self._drop_map()
            self.imu.retry()
        elif self.unscaled > config.memory:
            if is_located or any(head.may_go_unranged(tracks, config) for head, tracks in heads):
                self._drop_map()
        elif not self.has_scale and self._is_aided:
            sigma = math.sqrt(state.covariance[SCALE, SCALE])
            self._measuring += self.timing.elapsed * (sigma > 0)
            limit = min(config.scale_error * max(self._measuring, 1.0), config.max_scale_error)
            self.has_scale = bool(0 < sigma < limit * state.mean[SCALE])
            if not sigma and any(head.is_triangulated for head, _ in heads):
                state.covariance[SCALE, SCALE] = UNKNOWN_SCALE**2

    def _predict(
        self, heads: list[tuple[HeadState, Tracks]], wheel_step: np.ndarray | None, max_coast: float
    ) -> None:
        """By the IMU or at a constant twist, and then by the wheels. Past the horizon, the body waits."""
        state, timing, imu, config = self.state, self.timing, self.imu, self.config
        head, tracks = ([each for each in heads if each[1].imu_window or each[1].imu] or heads)[0]
        samples = tracks.imu_window or tracks.imu
        horizon = max(HORIZON, max_coast) if samples and imu.is_proven else HORIZON
        waiting = 0.0
        if is_overdue := self.unseen > horizon and wheel_step is None:
            self.waited += min(self.unseen - horizon, timing.elapsed)
            newest = min(each.unseen for each in self.heads if each)  # a new keyframe needs its motion
            waiting = max(min(newest - horizon, timing.elapsed), 0.0)
            imu.stop(state)
        else:
            self.waited += timing.elapsed * (not self.has_scale)
            imu.admit(state, samples, tracks.imu_health, head.head.body_from_camera, timing.stamp_ns, config)
        if samples and not imu.has_gravity and (self.has_scale or state.covariance[SCALE, SCALE]):
            imu.use_accelerometer(state, samples, config)
        if imu.calibration is None and not imu.verdict.gyro_is_sound:
            self.dissent.acquit_of_imu()

        inertial = imu.inertial(samples, timing.stamp_ns, config)
        if timing.elapsed > horizon and wheel_step is None:
            state.mean[TWIST] = 0.0
        start = self._body_time - timing.elapsed + waiting
        self._body_time, self.by_imu, self._push = native(advance)(
            state, inertial, start, timing.is_next, timing.jitter, config
        )
        if is_overdue:
            state.reset(TWIST, 0.0, UNKNOWN_TWIST)
        if timing.is_next:
            self.by_wheels = self.wheels.fuse(state, wheel_step, timing.interval, config)
        self._is_aided = self.by_wheels or (self.by_imu and imu.is_proven)
        state.is_adrift[0] = self.has_scale and timing.interval + MIN_INTERVAL < self.unseen <= horizon

    def _take_mean_twist(self) -> None:
        step, _ = native(metric_motion)(self.state, PREVIOUS, CURRENT)
        twist = log(step) / self.timing.interval
        twist[:3] = scale_of(self.state) * (twist[:3] + np.cross(twist[3:], self.state.lever))
        walks = np.repeat([self.config.speed_walk, self.config.rate_walk], 3)
        self.state.reset(TWIST, twist, np.minimum(walks * math.sqrt(self.timing.interval), UNKNOWN_TWIST))

    def _says_still(self) -> bool | None:
        """Whether the IMU or the wheels allow that the body has not moved. None without them."""
        if not self._is_aided:
            return None
        step, jacobian = native(metric_motion)(self.state, PREVIOUS, CURRENT)
        covariance = jacobian @ self.state.covariance @ jacobian.T + STILL**2 * np.eye(6)
        motion = log(step)
        return bool(motion @ np.linalg.solve(covariance, motion) < self.config.gate)

    def _look(
        self, head: HeadState, tracks: Tracks, max_coast: float
    ) -> tuple[Outcome | None, Reason | StereoFault | None]:
        """Correct the filter by one head, unless it is frozen. Gives what is amiss with it."""
        state, config = self.state, self.config
        liveness = head.repeats.judge(tracks, self.timing.interval, head.has_moved, self._says_still)
        if liveness is Liveness.FROZEN:
            head.inliers = 0
            return None, Reason.FROZEN
        if liveness is Liveness.UNSURE:
            self.dissent.of_rival(Reason.UNSURE, state.mean[VELOCITY:RATE] / scale_of(state))
        if self.unseen > config.memory:
            head.forgive()
        is_proven = self._is_aided and (self.wheels.health.is_proven or (self.by_imu and self.imu.is_proven))
        is_led = self.by_imu or self.by_wheels or self._is_carried or (self._is_mapping and not self.unseen)
        situation = Situation(
            interval=max(head.unseen, MIN_INTERVAL),
            is_aided=is_proven and self.has_scale and self.unseen <= max_coast,
            has_scale=self.has_scale,
            may_go_unranged=is_led and head.may_go_unranged(tracks, config),
        )
        outcome = head.update(state, tracks, situation, config)
        if not outcome.inliers and not outcome.is_keyframe:
            return None, Reason.OVERRULED if outcome.was_overruled else head.why_not_located(tracks, config)
        warning = head.warning(tracks, outcome.ranged, config)
        if outcome.ranged >= config.min_inliers and warning is not Reason.TOO_FAR:
            self.unscaled, self._range_error, self._misfit = 0.0, head.range_error, head.misfit
        self._inverse_depth = outcome.inverse_depth * state.mean.item(SCALE)
        if not outcome.inliers and warning is not Reason.TOO_FAR:
            return outcome, head.why_not_located(tracks, config)
        if outcome.is_split and self.has_scale:
            self.dissent.of_rival(
                Reason.SPLIT, np.array(outcome.rival) / (scale_of(state) * situation.interval)
            )
        return outcome, warning

    def _judge_aids(self, outcome: Outcome, wheel_step: np.ndarray | None) -> None:
        """Hold each prediction against the images. If the wheels are off, they have misled the gate."""
        state, interval, config = self.state, self.timing.interval, self.config
        if wheel_step is not None and not state.is_adrift[0]:
            are_off = self.wheels.record(state, wheel_step, interval, self.dissent, config)
            if are_off and self.by_wheels:
                return
        if self.has_scale and not self.waited and not outcome.is_split:
            if not self.by_imu:
                self.dissent.of_twist(outcome, interval, config)
            elif self.imu.is_proven:
                gravity, gain = state.mean[GRAVITY : GRAVITY + 3].tolist(), self.imu.health.gains[0]
                self.dissent.of_imu(outcome, self._push, gravity, gain, interval, config)
        if self.by_imu:
            self.imu.record(state, outcome.nis, self.timing.stamp_ns, config)

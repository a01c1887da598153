"""Predicts each frame from whatever is at hand, and weighs the scene's motion against that prediction."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.fusion.drift import Doubt
from featmatch_ros.odometry.fusion.imu_monitor import ImuMonitor
from featmatch_ros.odometry.fusion.inertial import inertial_motion, with_imu_started
from featmatch_ros.odometry.fusion.kalman import PREVIOUS, VELOCITY, Belief, Innovation
from featmatch_ros.odometry.fusion.motion import constant_twist, waiting, with_unknown_twist, with_wheels
from featmatch_ros.odometry.status import Reason
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import judge_readings


@dataclass(frozen=True)
class ReckoningTuning:
    """When a prediction counts as contradicted, and how the stamps are read."""

    gate: float = 40.0  # a pose's chi-square beyond which the scene and a prediction disagree
    lasting_gate: float = 120.0  # beyond this it is no bump, and the velocity stays in doubt
    still_gate: float = 20.0  # and beyond which a prediction rules out that the camera stands
    still_sigma: float = 1e-3  # metres and radians that a repeated image may hide
    horizon: float = 2.0  # seconds for which the last twist is extrapolated
    min_interval: float = 1e-4
    nominal_interval: float = 1 / 30  # seconds; stands in where the stamps do not advance
    dropped_frame: float = 0.4  # an interval that changes by this share of itself is no jitter
    jitter_memory: float = 0.8


TUNING = ReckoningTuning()


class Prior(NamedTuple):
    """The belief at a new frame, before its tracks are looked at."""

    belief: Belief
    interval: float
    aided: bool = False  # by the wheels, or by an IMU that has proved itself: one may coast on it
    by_imu: bool = False
    without_wheels: Belief | None = None  # if they have corrected it
    overdue: bool = False  # the view has failed for too long to predict anything

    def says_still(self) -> bool | None:
        """Whether the IMU or the wheels allow that the camera has not moved. None without them."""
        if not self.aided:
            return None
        standing = self.belief.innovation(PREVIOUS, np.eye(4), TUNING.still_sigma**2 * np.eye(6))
        return standing.chi_square < TUNING.still_gate


def contradicts(innovation: Innovation) -> bool:
    """Whether a measurement and its prediction cannot both be right."""
    return innovation.chi_square > TUNING.gate


def _spanning(samples: ImuSamples | None, interval: float) -> ImuSamples | None:
    """The samples, if they are those of the whole interval."""
    if samples is None or abs(samples.duration - interval) > 1e-3:
        return None
    return samples


class Reckoning:
    """The filter with its clock, its IMU and its wheels. `belief` is that at `stamp_ns`."""

    def __init__(self) -> None:
        self.belief = with_unknown_twist(Belief.at_origin())
        self.imu = ImuMonitor()
        self.stamp_ns = 0
        self.unseen = 0.0  # seconds since the landmarks last located the camera
        self.jitter = 0.0  # an interval's sigma in seconds, as the stamps' unevenness shows it
        self._interval = 0.0
        self._speed = 0.0  # the last that was known
        self._guess: np.ndarray | None = None

    def begin(self, stamp_ns: int, guess: np.ndarray | None) -> None:
        """Set the clock and the wheels to the first frame's."""
        self.stamp_ns = stamp_ns
        self._guess = guess

    def preview(self, stamp_ns: int, samples: ImuSamples | None, guess: np.ndarray | None) -> Prior:
        """The prediction for a later stamp. It changes nothing."""
        interval = (stamp_ns - self.stamp_ns) / SECOND
        usable = self.imu.proven and samples and not judge_readings(samples, expect_gravity=False).fault
        return self._predict(
            interval, _spanning(samples, interval) if usable else None, self._wheel_step(guess)
        )

    def advance(
        self, stamp_ns: int, samples: ImuSamples | None, guess: np.ndarray | None, max_coast: float
    ) -> Prior:
        """Move the clock to a frame and predict it.

        Past the horizon, an IMU carries on until `max_coast`, and wheels for good.
        """
        interval = (stamp_ns - self.stamp_ns) / SECOND
        wheel_step = self._wheel_step(guess)
        self.begin(stamp_ns, guess)
        if not interval > TUNING.min_interval:
            interval = TUNING.nominal_interval
            wheel_step = None
        self._note_interval(interval)
        self._speed = math.hypot(*self.belief.kinematics[VELOCITY].tolist()) or self._speed
        samples = _spanning(samples, interval)
        inertial = samples is not None and self.imu.proven and self.unseen <= max_coast
        if self.past_horizon and wheel_step is None and not inertial:
            self.imu.in_use = False
            motion = waiting(self._speed, self.unseen, interval)
            return Prior(self.belief.predicted(motion), interval, overdue=True)
        if samples is not None and self.imu.starts(interval):
            self.belief = with_imu_started(self.belief, samples)
        return self._predict(interval, samples if self.imu.in_use else None, wheel_step)

    @property
    def past_horizon(self) -> bool:
        """Whether the view has failed for too long for the last twist to say anything."""
        return self.unseen > TUNING.horizon

    def _wheel_step(self, guess: np.ndarray | None) -> np.ndarray | None:
        return None if guess is None or self._guess is None else inverse(self._guess) @ guess

    def _note_interval(self, interval: float) -> None:
        change = interval - self._interval
        if abs(change) < TUNING.dropped_frame * interval:
            keep = TUNING.jitter_memory
            self.jitter = math.sqrt(keep * self.jitter**2 + (1 - keep) * change**2 / 2)
        self._interval = interval
        self.unseen += interval

    def _unaided(self, interval: float) -> Belief:
        return self.belief.predicted(constant_twist(self.belief.kinematics, interval, self.jitter))

    def _predict(self, interval: float, samples: ImuSamples | None, wheel_step: np.ndarray | None) -> Prior:
        """By the IMU, or else at a constant twist; and then corrected by the wheels."""
        by_imu = samples is not None
        if samples is None:
            belief = self._unaided(interval)
        else:
            motion = inertial_motion(self.belief.kinematics, samples, self.imu.noise_gains, self.jitter)
            belief = self.belief.predicted(motion)
        if wheel_step is None:
            return Prior(belief, interval, by_imu and self.imu.proven, by_imu)
        return Prior(with_wheels(belief, wheel_step, interval), interval, True, by_imu, belief)

    def fuse(self, prior: Prior, innovation: Innovation) -> tuple[Belief, Doubt | None]:
        """The belief after the scene's measurement, of which `innovation` is against the prior.

        The scene prevails over the wheels, the IMU and the constant twist in turn, where they contradict it.
        The first of them to be overruled is kept as a doubt.
        """

        def against(belief: Belief) -> Innovation:
            return belief.innovation(innovation.pose, innovation.measured, innovation.noise)

        def doubt_of(reason: Reason, may_last: bool = True) -> Doubt:
            doubt = Doubt(reason, -innovation.residual / prior.interval)
            if may_last and innovation.chi_square > TUNING.lasting_gate:
                return doubt
            return doubt._replace(seconds_left=prior.interval)

        belief = prior.belief
        doubt = None
        if prior.without_wheels is not None and contradicts(innovation):
            doubt = doubt_of(
                Reason.AGAINST_WHEELS, may_last=False
            )  # they speak for themselves in the next frame
            belief = prior.without_wheels
            innovation = against(belief)
        if prior.by_imu:
            agrees = not contradicts(innovation)
            if not agrees and doubt is None and self.imu.proven:
                doubt = doubt_of(Reason.AGAINST_IMU)
            self.imu.record(innovation, agrees, prior.interval)
            if not agrees:
                belief = self._unaided(prior.interval)
                innovation = against(belief)
        if not contradicts(innovation):
            return belief.corrected(innovation), doubt
        if doubt is None and not prior.overdue:
            doubt = doubt_of(Reason.AGAINST_MOTION)
        belief = belief.widened(np.eye(6) * (innovation.residual @ innovation.residual))
        return with_unknown_twist(belief.corrected(against(belief))), doubt

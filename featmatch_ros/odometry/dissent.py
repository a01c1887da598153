"""Tells `Drift` what the images have forced on each prediction, and how much of that noise explains."""

import math

import numpy as np

from featmatch_ros.odometry.camera_update import Outcome
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.drift import INERTIA, SIGNIFICANT, WHEELS, Drift
from featmatch_ros.odometry.gate import TRANSLATION
from featmatch_ros.odometry.lie import Vector, mixed
from featmatch_ros.odometry.status import Reason


class Dissent:
    """It changes the `drift` that it is given."""

    def __init__(self, drift: Drift) -> None:
        self._drift = drift
        self._cause = Reason.AGAINST_MOTION  # of the inertia's
        self._pushes = 0.0  # m/s, fading
        self._gravity: Vector | None = None  # along the body's axes, fading
        self._last_change: Vector | None = (0.0, 0.0, 0.0)  # of the velocity; None after a failed gate

    @property
    def reason(self) -> Reason | None:
        """The doubt that is open."""
        is_open = self._drift.is_open.tolist()
        return Reason.AGAINST_WHEELS if is_open[WHEELS] else self._cause if is_open[INERTIA] else None

    def of_rival(self, cause: Reason, velocity: np.ndarray) -> None:
        """The body may as well have another velocity, by this much [3]."""
        drift, self._cause = self._drift, cause
        drift.dissent[INERTIA, :3], drift.variance[INERTIA], drift.is_open[INERTIA] = velocity, 0.0, 1.0

    def of_wheels(self, residual: np.ndarray, variance: float, has_failed: bool) -> None:
        """One step's residual [6]. What has failed the gate stands out by itself."""
        drift = self._drift
        drift.dissent[WHEELS] += residual
        drift.variance[WHEELS] = variance + drift.variance[WHEELS] * (not has_failed)

    def of_imu(
        self,
        outcome: Outcome,
        push: float,
        gravity: list[float],
        gain: float,
        interval: float,
        config: OdometryConfig,
    ) -> None:
        """Its noise is as stated, or as the differences between frames show it: they hide a lasting force.

        `push` is the change of velocity that it has felt. An error of its gain adds up with those. It also
        gives a lasting force after a tilt has moved the `gravity` [3], until the bias has been learnt anew.
        """
        change, last = outcome.velocity_change, self._last_change
        self._last_change = None if outcome.nis[TRANSLATION] > config.gate else change
        fading = math.exp(-interval / config.memory)
        self._pushes = self._pushes * fading + push
        variance = 0.0 if last is None else outcome.velocity_variance / gain
        if last is not None and self._last_change is not None:
            variance = max(variance, math.dist(change, last) ** 2 / 2)
        x, y, z = gravity
        usual = self._gravity = mixed(self._gravity or (x, y, z), fading, (x, y, z), 1 - fading)
        tilt = math.dist(gravity, usual) ** 2 * config.memory * interval
        self._add(
            Reason.AGAINST_IMU, change, variance + 2 * config.imu_gain**2 * (self._pushes * push + tilt)
        )

    def of_twist(self, outcome: Outcome, interval: float, config: OdometryConfig) -> None:
        """Without an IMU only a failed gate raises a doubt, which lasts for `memory`."""
        drift = self._drift
        if outcome.nis[TRANSLATION] > config.gate:
            self._add(Reason.AGAINST_MOTION, outcome.velocity_change, 0.0)
        elif drift.is_open[INERTIA]:
            if self._cause is Reason.AGAINST_IMU:  # it is set aside, and may be the one that is right
                self._add(self._cause, outcome.velocity_change, 0.0)
            square = drift.dissent[INERTIA].dot(drift.dissent[INERTIA])
            drift.variance[INERTIA] += square * interval / (SIGNIFICANT * config.memory)

    def acquit_of_imu(self) -> None:
        """Drop its doubt, since its gyro has turned out wrong."""
        if self._cause is Reason.AGAINST_IMU:
            drift, self._cause = self._drift, Reason.AGAINST_MOTION
            drift.dissent[INERTIA] = drift.offset[INERTIA] = drift.is_open[INERTIA] = 0.0

    def _add(self, cause: Reason, change: Vector, variance: float) -> None:
        drift = self._drift
        for axis in range(3):  # floats are several times quicker than arrays of three
            drift.dissent[INERTIA, axis] = drift.dissent.item(INERTIA, axis) - change[axis]
        drift.variance[INERTIA] = drift.variance.item(INERTIA) + variance
        if not drift.is_open.item(INERTIA):
            self._cause = cause

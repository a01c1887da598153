"""Decides how far the IMU is believed, by how well it predicts what the landmarks measure."""

import math
from dataclasses import dataclass

import numpy as np

from featmatch_ros.odometry.fusion.kalman import Innovation
from featmatch_ros.sensors.imu import ImuSamples


@dataclass(frozen=True)
class MonitorTuning:
    """When an IMU is believed, and when it is set aside."""

    adaptation: float = 0.15  # the noise's logarithm moves by this much of a chi-square's excess
    max_gain: float = 100.0  # of the stated noise's variance
    proven_after: int = 5  # frames of agreement, before the odometry coasts on it
    cleared_after: float = 3.0  # seconds of agreement, before a reported problem is withdrawn
    memory: float = 0.9  # of the share of frames that disagree
    max_disagreement: float = 0.25
    retry_after: float = 5.0  # seconds
    max_gyro: float = 70.0  # rad/s and
    max_accel: float = 500.0  # m/s^2, beyond the range of any IMU on a robot
    gravity: tuple[float, float] = (5.0, 20.0)  # m/s^2 that an accelerometer may read at the start


TUNING = MonitorTuning()
GYRO_PROBLEM = "the gyro disagrees with the images: check its mounting, its clock and that it gives rad/s"
RANGE_PROBLEM = "the IMU reads more than any robot can do: it must give rad/s and m/s^2"
ACCEL_PROBLEM = "the accelerometer disagrees with the images: check its mounting, its sign and its vibration"


def in_range(samples: ImuSamples) -> bool:
    """Whether an IMU can have read this."""
    return bool(
        np.abs(samples.gyro).max() < TUNING.max_gyro and np.abs(samples.accel).max() < TUNING.max_accel
    )


def _adapted(gain: float, excess: float) -> float:
    """A noise's gain after a frame whose squared error was `excess` times the expected one."""
    return min(max(gain * math.exp(TUNING.adaptation * (min(excess, 8) - 1)), 1.0), TUNING.max_gain)


class ImuMonitor:
    """An IMU that is noisier than stated is weighed less. One that contradicts the scene is set aside."""

    def __init__(self) -> None:
        self.problem = ""
        self.in_use = False
        self.noise_gains = 1.0, 1.0  # of the accelerometer's variance, and of the gyro's
        self._agreed_frames = 0
        self._agreed_seconds = 0.0
        self._disagreement = 0.0
        self._wait = 0.0

    @property
    def proven(self) -> bool:
        """Whether the odometry may coast on it."""
        return self.in_use and self._agreed_frames >= TUNING.proven_after and not self.problem

    def admits(self, samples: ImuSamples) -> bool:
        """Whether the readings are possible at all. If not, the IMU is set aside."""
        if in_range(samples):
            return True
        self._set_aside(RANGE_PROBLEM)
        return False

    def _set_aside(self, problem: str) -> None:
        self.problem = problem
        self.in_use = False
        self._wait = TUNING.retry_after

    def starts(self, samples: ImuSamples, interval: float) -> bool:
        """Whether these samples begin a trial."""
        self._wait -= interval
        if self.in_use or self._wait > 0:
            return False
        force = float(np.linalg.norm(samples.accel.mean(0)))
        if not TUNING.gravity[0] < force < TUNING.gravity[1]:
            self.problem = f"the accelerometer reads {force:.1f}: it must give m/s^2, with gravity"
            return False
        self.in_use = True
        self.noise_gains = 1.0, 1.0
        self._agreed_frames = 0
        self._agreed_seconds = 0.0
        self._disagreement = 0.0
        return True

    def record(self, innovation: Innovation, agrees: bool, interval: float) -> None:
        """Note how the IMU's prediction of one frame compared with the scene."""
        squares = (innovation.residual * innovation.residual / innovation.covariance.diagonal()).tolist()
        translation = sum(squares[:3]) / 3
        rotation = sum(squares[3:]) / 3
        self.noise_gains = _adapted(self.noise_gains[0], translation), _adapted(self.noise_gains[1], rotation)
        self._disagreement *= TUNING.memory
        if agrees:
            self._agreed_frames += 1
            self._agreed_seconds += interval
            if self._agreed_seconds > TUNING.cleared_after:
                self.problem = ""
            return
        self._agreed_seconds = 0.0
        self._disagreement += 1 - TUNING.memory
        if self._disagreement > TUNING.max_disagreement:
            self._set_aside(GYRO_PROBLEM if rotation > translation else ACCEL_PROBLEM)

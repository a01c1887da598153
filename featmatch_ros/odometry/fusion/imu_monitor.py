"""Weighs an IMU that the judge has passed, by how well it predicts what the landmarks measure."""

import math
from dataclasses import dataclass

from featmatch_ros.odometry.fusion.kalman import Innovation
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import SOUND, ImuFault, ImuHealth, judge_readings


@dataclass(frozen=True)
class MonitorTuning:
    """When an IMU is believed, and when it is set aside."""

    adaptation: float = 0.15  # the noise's logarithm moves by this much of a chi-square's excess
    max_gain: float = 100.0  # of the stated noise's variance
    proven_after: int = 5  # frames of agreement, before the odometry coasts on it
    cleared_after: float = 3.0  # seconds of agreement, before a fault is withdrawn
    memory: float = 0.9  # of the share of frames that disagree
    max_disagreement: float = 0.25
    retry_after: float = 5.0  # seconds


TUNING = MonitorTuning()


def _adapted(gain: float, excess: float) -> float:
    """A noise's gain after a frame whose squared error was `excess` times the expected one."""
    return min(max(gain * math.exp(TUNING.adaptation * (min(excess, 8) - 1)), 1.0), TUNING.max_gain)


class ImuMonitor:
    """An IMU that is noisier than stated is weighed less. One that contradicts the scene is set aside."""

    def __init__(self) -> None:
        self._judged = SOUND  # the last samples
        self._weighed = SOUND  # by the innovations
        self.in_use = False
        self.noise_gains = 1.0, 1.0  # of the accelerometer's variance, and of the gyro's
        self._agreed_frames = 0
        self._agreed_seconds = 0.0
        self._disagreement = 0.0
        self._wait = 0.0

    @property
    def health(self) -> ImuHealth:
        """The judge's fault, or else the one that the innovations show."""
        return self._judged if self._judged.fault else self._weighed

    @property
    def proven(self) -> bool:
        """Whether the odometry may coast on it."""
        return self.in_use and self._agreed_frames >= TUNING.proven_after and not self.health.fault

    def obey(self, health: ImuHealth, samples: ImuSamples | None) -> None:
        """Take the tracks' verdict. Tracks from a message have none, so their readings are judged here."""
        if samples is not None and not health.fault:
            health = judge_readings(samples, expect_gravity=not self.in_use)
        self._judged = health
        if health.fault:
            self.in_use = False

    def starts(self, interval: float) -> bool:
        """Whether this frame's samples begin a trial."""
        self._wait -= interval
        if self.in_use or self._judged.fault or self._wait > 0:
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
                self._weighed = SOUND
            return
        self._agreed_seconds = 0.0
        self._disagreement += 1 - TUNING.memory
        if self._disagreement > TUNING.max_disagreement:
            fault = ImuFault.GYRO_DISAGREES if rotation > translation else ImuFault.ACCEL_DISAGREES
            self._weighed = ImuHealth(fault)
            self.in_use = False
            self._wait = TUNING.retry_after

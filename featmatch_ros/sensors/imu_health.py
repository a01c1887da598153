"""Judges an IMU: whether its samples come, can be true, and turn as the images do.

The odometry's filter adds the two faults that only its innovation shows, and `AccelSign` a third.
"""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import entry, native
from featmatch_ros.geometry.se3 import angles_of
from featmatch_ros.geometry.small import median_of
from featmatch_ros.geometry.two_view import median
from featmatch_ros.geometry.two_view_rotation import RelativeRotation, best_orthogonal
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.gyro import angle_steps
from featmatch_ros.sensors.imu import ImuSamples

DEGREES = 180 / np.pi
LAGS = np.arange(-100, 101) * 0.005  # seconds that are tried
MAX_GYRO = 70.0  # rad/s and
MAX_ACCEL = 500.0  # m/s^2, beyond the range of any IMU on a robot
MIN_GRAVITY, MAX_GRAVITY = 5.0, 20.0  # m/s^2 that an accelerometer may read at the start
_GIVE_OFFSET = (
    "Stamp both with one clock, or give the time offset: timeshift_cam_imu in the calibration, "
    "or imu_offset for a node, or --imu-offset for a recording"
)


class ImuFault(Enum):
    """Why an IMU is set aside. Its sentence may name the health's amount, and which way that points."""

    UNCALIBRATED = "the camera has no calibration"
    SILENT = "it has fallen silent. Check its driver and its cable"
    OTHER_CLOCK = (
        "its newest stamp is {amount:.2f} s {way} the image's, and no samples cover the frames. "
        "Is it stamped by another clock, or are some lost? " + _GIVE_OFFSET
    )
    TIME_OFFSET = "its clock seems to be {amount:.2f} s {way} the camera's. " + _GIVE_OFFSET
    GYRO_UNITS = (
        "its rates are far too large for radians a second. "
        "Degrees are converted once the images have shown a turn; any other unit must be mended in the driver"
    )
    GYRO_OFF = "it reads nearly nothing while the camera turns. Is its gyro on, and in radians a second?"
    GYRO_AXES = "it turns about other axes than the images do. Check its mounting: T_cam_imu, or TF"
    GYRO_DISAGREES = (
        "it turns otherwise than the images do. Check its mounting (T_cam_imu, or TF), units and clock"
    )
    ACCEL_MISSING = "it gives no accelerations. Use a topic that unites gyro and accelerometer"
    ACCEL_UNITS = (
        "the accelerometer reads {amount:.1f}: it must give m/s^2 or g, with gravity. "
        "A fused topic may have gravity removed; use the raw one"
    )
    ACCEL_SIGN = (
        "the accelerometer has the opposite sign to the images' motion. At rest it must read +9.8 upwards: "
        "check that and its mounting. --accel-scale=-1 turns it round, or accel_scale on a node"
    )
    ACCEL_DISAGREES = (
        "the accelerometer disagrees with the images: check its mounting, its sign and its vibration"
    )


class ImuHealth(NamedTuple):
    """The verdict on an IMU. There is no fault while it is sound, or if there is no IMU."""

    fault: ImuFault | None = None
    amount: float = 0.0  # seconds by which its clock is ahead, or the accelerometer's reading

    @property
    def gyro_is_sound(self) -> bool:
        """Whether the rates may be used, even if the accelerations may not."""
        return self.fault is None or self.fault.name.startswith("ACCEL_")

    @property
    def text(self) -> str:
        """The fault as a sentence; empty without one."""
        if self.fault is None:
            return ""
        way = "ahead of" if self.amount > 0 else "behind"
        return "the IMU is set aside: " + self.fault.value.format(amount=abs(self.amount), way=way)


SOUND = ImuHealth()


def _is_within(readings: np.ndarray, limit: float) -> bool:
    """The sum of the squares is quicker to find than the peak, and nearly always enough."""
    flat = readings.ravel()
    return bool(flat.dot(flat) < limit * limit or np.abs(flat).max() < limit)


def judge_readings(samples: ImuSamples, expect_gravity: bool) -> ImuHealth:
    """Whether an IMU in the right units can have read this.

    A robot may jump or bump, so `expect_gravity` only until it has been seen.
    """
    if not _is_within(samples.gyro, MAX_GYRO):
        return ImuHealth(ImuFault.GYRO_UNITS)
    if not _is_within(samples.accel, MAX_ACCEL):
        return ImuHealth(ImuFault.ACCEL_UNITS, float(np.abs(samples.accel).max()))
    if np.count_nonzero(samples.accel) < samples.accel.size and not samples.accel.any(1).all():
        return ImuHealth(ImuFault.ACCEL_MISSING)
    if expect_gravity and not MIN_GRAVITY < (force := math.hypot(*samples.accel.mean(0))) < MAX_GRAVITY:
        return ImuHealth(ImuFault.ACCEL_UNITS, force)
    return SOUND


@dataclass(frozen=True)
class JudgeTuning:
    """The disagreement is the median difference of the gyro's and the images' rates, less a bias."""

    patience: float = 0.5  # seconds without usable samples before that is a fault
    window: int = 40  # frames
    min_frames: int = 6
    max_bias: float = 0.15  # rad/s
    max_share: float = 0.4  # of the median rate; a gyro that differs by more is set aside
    cleared_share: float = 0.2  # and one that differs by less is taken back
    floor: float = 0.02  # rad/s of disagreement that are always allowed
    sigmas: float = 3.0  # of the images' own error, which are allowed too
    explained: float = 0.4  # of the disagreement that a cause may leave


class _Interval(NamedTuple):
    start: float
    end: float
    stamps: np.ndarray  # the samples' but the first
    steps: np.ndarray  # the angles up to each


def _median_length(vectors: np.ndarray) -> float:
    return native(median_miss)(np.ascontiguousarray(vectors), 0.0)


@entry(np.zeros((2, 3)), 0.0)
def median_miss(vectors: np.ndarray, max_bias: float) -> float:
    """The median length of vectors [N, 3], less their own median as far as that is within `max_bias`."""
    count, bias = len(vectors), np.empty(3)
    for axis in range(3):
        bias[axis] = median_of(vectors[:, axis], count)
    share = min(1.0, max_bias / max(math.sqrt(bias[0] ** 2 + bias[1] ** 2 + bias[2] ** 2), 1e-12))
    squares = np.zeros(count)
    for i in range(count):
        for axis in range(3):
            squares[i] += (vectors[i, axis] - share * bias[axis]) ** 2
    return math.sqrt(median_of(squares, count))


class ImuJudge:
    """Follows one IMU beside one camera. Tell it of each frame with `note_samples` or `note_absence`."""

    def __init__(self, tuning: JudgeTuning = JudgeTuning()) -> None:
        self._tuning = tuning
        self._intervals: deque[_Interval] = deque(maxlen=tuning.window)
        # A row for each frame: the mean rate by the images and by the gyro, in the camera's axes, and the
        # sigma of the first.
        self._rates = np.zeros((0, 7))
        self._of_samples = SOUND  # the last frame's, or their absence
        self._of_rotation = SOUND  # a fault from a clear disagreement until a clear agreement
        self._absent_for = 0.0
        self._has_shown_gravity = False
        self.shows_degrees = False  # as degrees a second, its rates clearly agree with the images

    @property
    def health(self) -> ImuHealth:
        """The verdict so far. A fault of the gyro goes before one of the accelerometer."""
        if self._of_rotation.fault and self._of_samples.gyro_is_sound:
            return self._of_rotation
        return self._of_samples

    def note_samples(self, samples: ImuSamples) -> None:
        """Take in the samples that cover a frame."""
        self._absent_for = 0.0
        self._of_samples = judge_readings(samples, expect_gravity=not self._has_shown_gravity)
        self._has_shown_gravity |= self._of_samples.fault is None

    def note_absence(self, interval: float, cause: ImuHealth) -> None:
        """Take in a frame that no samples cover. The `cause` becomes the verdict if that goes on."""
        self._absent_for += interval
        if self._absent_for >= self._tuning.patience:
            self._of_samples = cause

    def compare(self, samples: ImuSamples, seen: RelativeRotation) -> bool:
        """Hold one frame's samples against the rotation that the images show. False while they differ."""
        start = samples.start_ns / SECOND
        end = start + samples.duration
        steps = angle_steps(samples)
        sigma = math.sqrt(seen.covariance.trace())
        row = np.array([[*angles_of(seen.matrix.T), *steps.sum(0).tolist(), sigma]]) / samples.duration
        self._intervals.append(_Interval(start, end, start + samples.times[1:], steps))
        self._rates = np.concatenate([self._rates, row])[-self._tuning.window :]
        if len(self._intervals) >= self._tuning.min_frames:
            self._judge_rotation()
        return self._of_rotation.fault is None

    def _disagreement(self, seen: np.ndarray, measured: np.ndarray) -> float:
        return native(median_miss)(np.subtract(measured, seen, order="C"), self._tuning.max_bias)

    def _judge_rotation(self) -> None:
        tuning = self._tuning
        seen = self._rates[:, :3]
        measured = self._rates[:, 3:6]
        noise = tuning.floor + tuning.sigmas * float(median(self._rates[:, 6]))
        rate = _median_length(seen)
        disagreement = self._disagreement(seen, measured)
        cleared = tuning.cleared_share * rate - tuning.floor  # below 0 at rest, where any gyro agrees
        if disagreement > noise + tuning.max_share * rate:
            self._of_rotation = self._cause(seen, measured, tuning.explained * disagreement)
            converted = measured / DEGREES
            is_as_fast = abs(_median_length(converted) - rate) < tuning.max_share * rate
            self.shows_degrees = is_as_fast and self._disagreement(seen, converted) < cleared
        elif disagreement < cleared:
            self._of_rotation = SOUND

    def _cause(self, seen: np.ndarray, measured: np.ndarray, allowed: float) -> ImuHealth:
        """Tries each usual mistake, and names the one that leaves the least disagreement."""
        rate = _median_length(seen)
        if self._disagreement(seen, measured / DEGREES) < allowed and _median_length(measured) > 15 * rate:
            return ImuHealth(ImuFault.GYRO_UNITS)
        if _median_length(measured) < 0.1 * rate:
            return ImuHealth(ImuFault.GYRO_OFF)
        remounted = (
            measured @ best_orthogonal(measured - measured.mean(0), seen - seen.mean(0), proper=False).T
        )
        lag, after_lag = self._best_lag(seen)
        after_remounting = self._disagreement(seen, remounted)
        if after_lag < min(allowed, after_remounting):
            return ImuHealth(ImuFault.TIME_OFFSET, lag)
        return ImuHealth(ImuFault.GYRO_AXES if after_remounting < allowed else ImuFault.GYRO_DISAGREES)

    def _best_lag(self, seen: np.ndarray) -> tuple[float, float]:
        """The shift of the gyro's stamps that fits best, and the disagreement that it leaves."""
        stamps = np.concatenate([[self._intervals[0].start], *(each.stamps for each in self._intervals)])
        angles = np.vstack([np.zeros(3), *(each.steps for each in self._intervals)]).cumsum(0)
        spans = np.array([(each.start, each.end) for each in self._intervals])
        shifted = spans + LAGS[:, None, None]
        swept = np.stack([np.interp(shifted, stamps, angle) for angle in angles.T], 3)
        rates = (swept[:, :, 1] - swept[:, :, 0]) / (spans[:, 1:] - spans[:, :1])
        covered = (shifted[:, :, 0] >= stamps[0]) & (shifted[:, :, 1] <= stamps[-1])
        counts = covered.sum(1).clip(1)
        differences = (rates - seen) * covered[:, :, None]
        spreads = (
            np.square(differences).sum((1, 2)) / counts - np.square(differences.sum(1)).sum(1) / counts**2
        )
        best = np.argmin(np.where(counts > len(spans) / 2, spreads, np.inf))
        return float(LAGS[best]), self._disagreement(seen[covered[best]], rates[best, covered[best]])

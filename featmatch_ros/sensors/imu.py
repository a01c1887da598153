"""An IMU's samples, and the buffer that cuts them at the frames' stamps."""

import math
import threading
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.sensors.clock import SECOND, has_jumped_back, nanoseconds

MAX_SAMPLES = 20_000  # at least are kept: 50 s at 400 Hz, so that queued frames find theirs still there
MAX_GAP = 3 * SECOND // 10  # between two samples that may be bridged by interpolation
MAX_HOLD = SECOND // 10  # for which the first or last sample may stand in for one that is missing

Vector = tuple[float, float, float]


class ImuSample(NamedTuple):
    """One reading, in the IMU's axes and on its clock."""

    stamp_ns: int
    gyro: Vector  # rad/s
    accel: Vector  # m/s^2, with gravity

    @classmethod
    def of(cls, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> "ImuSample":
        """From a caller's seconds and arrays."""
        try:
            (wx, wy, wz), (ax, ay, az) = np.asarray((gyro, accel), float).tolist()
            return cls(nanoseconds(stamp), (wx, wy, wz), (ax, ay, az))
        except (TypeError, ValueError) as error:
            raise InputError(
                "an IMU sample is a stamp, three angular rates and three accelerations"
            ) from error


@dataclass(frozen=True, eq=False)
class ImuSamples:
    """The readings between two frames, in the IMU's axes, with their biases still in them.

    The first and the last are interpolated to the two frames' stamps.
    """

    times: np.ndarray  # [K] seconds since the first
    gyro: np.ndarray  # [K, 3] rad/s
    accel: np.ndarray  # [K, 3] m/s^2, with gravity
    calibration: ImuCalibration
    start_ns: int = 0  # the first one's stamp, on the camera's clock

    @property
    def duration(self) -> float:
        """The seconds from the first to the last."""
        return float(self.times[-1])

    def copy(self) -> "ImuSamples":
        """The same readings in memory of their own."""
        return replace(self, times=self.times.copy(), gyro=self.gyro.copy(), accel=self.accel.copy())


class ImuBuffer:
    """The latest samples. One thread may `add` while another reads."""

    def __init__(self) -> None:
        self._samples: list[ImuSample] = []
        self._lock = threading.Lock()

    @property
    def latest_ns(self) -> int | None:
        """The newest sample's stamp, on the IMU's clock."""
        with self._lock:
            return self._samples[-1].stamp_ns if self._samples else None

    def add(self, sample: ImuSample) -> None:
        """Keep one sample. One that repeats or slightly precedes the last is ignored."""
        if not all(map(math.isfinite, (*sample.gyro, *sample.accel))):
            raise InputError("an IMU sample holds NaN or infinity")
        with self._lock:
            samples = self._samples
            if samples and has_jumped_back(samples[-1].stamp_ns, sample.stamp_ns):
                samples.clear()
            if not samples or sample.stamp_ns > samples[-1].stamp_ns:
                samples.append(sample)
            if len(samples) > 2 * MAX_SAMPLES:
                del samples[:MAX_SAMPLES]

    def between(self, start_ns: int, end_ns: int, calibration: ImuCalibration) -> ImuSamples | None:
        """The samples between two stamps of the camera's clock; None unless they cover that time."""
        offset = round(calibration.time_offset * SECOND)
        start, end = start_ns + offset, end_ns + offset
        with self._lock:
            first = bisect_left(self._samples, (start,))
            last = bisect_left(self._samples, (end,))
            recent = self._samples[max(first - 1, 0) : last + 1]  # with one more on either side
        if not recent or end <= start:
            return None
        stamps = [sample.stamp_ns for sample in recent]
        oldest, newest = stamps[0], stamps[-1]
        if oldest > start + MAX_HOLD or newest < end - MAX_HOLD or newest <= start or oldest >= end:
            return None
        if any(later > start and later - earlier > MAX_GAP for earlier, later in pairwise(stamps)):
            return None
        inside = [sample for sample in recent if start < sample.stamp_ns < end]
        rows = np.array(
            [
                _interpolated(recent[:2], start),
                *(sample.gyro + sample.accel for sample in inside),
                _interpolated(recent[-2:], end),
            ]
        )
        times = np.array([0, *(sample.stamp_ns - start for sample in inside), end - start]) / SECOND
        return ImuSamples(times, rows[:, :3], rows[:, 3:], calibration, start_ns)


def _interpolated(samples: list[ImuSample], stamp_ns: int) -> list[float]:
    """The six readings at a stamp, from one or two samples. Beyond them they are the nearest one's."""
    earlier, later = samples[0], samples[-1]
    share = min(max((stamp_ns - earlier.stamp_ns) / max(later.stamp_ns - earlier.stamp_ns, 1), 0.0), 1.0)
    pairs = zip(earlier.gyro + earlier.accel, later.gyro + later.accel, strict=True)
    return [(1 - share) * a + share * b for a, b in pairs]

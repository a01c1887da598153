"""An IMU's samples, and the buffer that cuts them at the frames' stamps."""

import math
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from featmatch_ros.compiled import entry, native
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.sensors.clock import SECOND, has_jumped_back, nanoseconds
from featmatch_ros.sensors.imu_units import AccelUnit

MAX_SAMPLES = 20_000  # at least are kept: 50 s at 400 Hz, so that queued frames find theirs still there
MAX_GAP = 3 * SECOND // 10  # between two samples that may be bridged by interpolation
MAX_HOLD = SECOND // 10  # for which the first or last sample may stand in for one that is missing
LEAD = 15 * SECOND // 100  # by which an IMU's clock may turn out to be off, either way

Vector = tuple[float, float, float]
NO_READING: Vector = 0.0, 0.0, 0.0  # of an accelerometer, whose noise never gives that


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
    """An IMU's readings over some time, in its own axes, with their biases still in them."""

    times: np.ndarray  # [K] seconds since the first
    gyro: np.ndarray  # [K, 3] rad/s
    accel: np.ndarray  # [K, 3] m/s^2, with gravity
    calibration: ImuCalibration
    start_ns: int = 0  # the first one's stamp, on the camera's clock
    gyro_unit: float = 1.0  # the rad/s for which a 1 from the driver was taken

    @property
    def duration(self) -> float:
        """The seconds from the first to the last."""
        return float(self.times[-1])

    def copy(self) -> "ImuSamples":
        """The same readings in memory of their own."""
        readings = self.times.copy(), self.gyro.copy(), self.accel.copy()
        return ImuSamples(*readings, self.calibration, self.start_ns, self.gyro_unit)


class ImuBuffer:
    """The latest samples. One thread may `add` while another reads.

    They are kept as they came, so that a unit which is found later holds for all of them.
    """

    def __init__(self) -> None:
        self._stamps = np.empty(2 * MAX_SAMPLES, np.int64)
        self._readings = np.empty((2 * MAX_SAMPLES, 6))
        self._count = 0
        self._lock = threading.Lock()
        self._accel_unit = AccelUnit()
        self.gyro_unit = 1.0  # rad/s; only the images can tell that it is another
        self.latest_ns: int | None = None  # the newest sample's stamp, on the IMU's clock

    def add(self, sample: ImuSample) -> None:
        """Keep one sample. One that repeats or slightly precedes the last is ignored."""
        reading = (*sample.gyro, *sample.accel)
        if not all(map(math.isfinite, reading)):
            raise InputError("an IMU sample holds NaN or infinity")
        with self._lock:
            if self.latest_ns is not None and sample.stamp_ns <= self.latest_ns:
                if not has_jumped_back(self.latest_ns, sample.stamp_ns):
                    return
                self._count = 0
            if self._count == len(self._stamps):
                for array in (self._stamps, self._readings):
                    array[:MAX_SAMPLES] = array[MAX_SAMPLES:]
                self._count = MAX_SAMPLES
            self._stamps[self._count], self._readings[self._count] = sample.stamp_ns, reading
            self._count += 1
            interval = abs(sample.stamp_ns - (self.latest_ns or 0)) / SECOND
            self._accel_unit.add(sample.accel, interval)
            self.latest_ns = sample.stamp_ns

    def _span(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The stamps and the readings between two stamps of the IMU's, with one more on either side."""
        with self._lock:
            first, last = self._stamps[: self._count].searchsorted((start, end)).tolist()
            rows = slice(max(first - 1, 0), min(last + 1, self._count))
            units = (self.gyro_unit,) * 3 + (self._accel_unit.factor,) * 3
            return self._stamps[rows].copy(), self._readings[rows] * units

    def between(self, start_ns: int, end_ns: int, calibration: ImuCalibration) -> ImuSamples | None:
        """The samples between two stamps of the camera's clock; None unless they cover that time.

        The first and the last are interpolated to those stamps.
        """
        offset = round(calibration.time_offset * SECOND)
        start, end = start_ns + offset, end_ns + offset
        stamps, readings = self._span(start, end)
        if not len(stamps) or end <= start:
            return None
        oldest, newest = int(stamps[0]), int(stamps[-1])
        if oldest > start + MAX_HOLD or newest < end - MAX_HOLD or newest <= start or oldest >= end:
            return None
        if newest - oldest > MAX_GAP and np.diff(stamps)[stamps[1:] > start].max(initial=0) > MAX_GAP:
            return None
        times, gyro, accel = native(cut_readings)(stamps, readings, start, end)
        return ImuSamples(times, gyro, accel, calibration, start_ns, self.gyro_unit)

    def around(
        self, start_ns: int, end_ns: int, calibration: ImuCalibration, lead: int = LEAD
    ) -> ImuSamples | None:
        """The samples as they came, from before one stamp of the camera's clock until `lead` after another.

        Where there are gaps, it is the last unbroken run that begins before the second stamp.
        """
        offset = round(calibration.time_offset * SECOND)
        stamps, readings = self._span(start_ns + offset - 2 * LEAD, end_ns + offset + lead)
        for gap in reversed(np.flatnonzero(stamps[1:] - stamps[:-1] > MAX_GAP).tolist()):
            is_before = stamps[gap + 1] < end_ns + offset
            rows = slice(gap + 1, None) if is_before else slice(gap + 1)
            stamps, readings = stamps[rows], readings[rows]
            if is_before:
                break
        if len(stamps) < 2 or stamps[0] >= end_ns + offset or stamps[-1] < end_ns + offset - 2 * LEAD:
            return None
        times = (stamps - stamps[0]) / SECOND
        start_ns = int(stamps[0]) - offset
        return ImuSamples(times, readings[:, :3], readings[:, 3:], calibration, start_ns, self.gyro_unit)


@entry(np.zeros(2, np.int64), np.zeros((2, 6)), 0, 0)
def cut_readings(stamps: np.ndarray, readings: np.ndarray, start: int, end: int) -> tuple[np.ndarray, ...]:
    """The seconds, rates and accelerations at two stamps, and of the readings [K, 6] between them.

    At those stamps they are interpolated. Beyond the readings they are the nearest one's.
    """
    count, first = 2, 0
    for stamp in stamps:
        count, first = count + (start < stamp < end), first + (stamp <= start)
    times, gyro, accel = np.empty(count), np.empty((count, 3)), np.empty((count, 3))
    for k in range(count):
        stamp = start if k == 0 else end if k == count - 1 else stamps[first + k - 1]
        later = min(first + max(k - 1, 0), len(stamps) - 1)
        earlier = max(later - 1, 0)
        share = min(max((stamp - stamps[earlier]) / max(stamps[later] - stamps[earlier], 1), 0.0), 1.0)
        times[k] = (stamp - start) / SECOND
        for axis in range(3):
            gyro[k, axis] = (1 - share) * readings[earlier, axis] + share * readings[later, axis]
            accel[k, axis] = (1 - share) * readings[earlier, 3 + axis] + share * readings[later, 3 + axis]
    return times, gyro, accel

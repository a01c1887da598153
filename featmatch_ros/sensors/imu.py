"""An IMU's samples, and the buffer that cuts them at the frames' stamps."""

import math
import threading
from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration

MAX_SAMPLES = 20_000  # at least are kept: 50 s at 400 Hz, so that queued frames find theirs still there
MAX_GAP = 0.3  # seconds between two samples that may be bridged by interpolation
MAX_HOLD = 0.1  # seconds for which the first or last sample may stand in for one that is missing
MAX_LATENESS = 0.25  # seconds; an older sample than that means that the clock has jumped back

_Row = tuple[float, ...]  # stamp, gyro, accel


@dataclass(frozen=True, eq=False)
class ImuSamples:
    """The readings between two frames, in the IMU's axes, with their biases still in them.

    The first and the last are interpolated to the two frames' stamps.
    """

    stamps: np.ndarray  # [K] seconds, on the camera's clock
    gyro: np.ndarray  # [K, 3] rad/s
    accel: np.ndarray  # [K, 3] m/s^2, with gravity
    calibration: ImuCalibration

    def copy(self) -> "ImuSamples":
        """The same readings in memory of their own."""
        return ImuSamples(self.stamps.copy(), self.gyro.copy(), self.accel.copy(), self.calibration)


class ImuBuffer:
    """The latest samples. One thread may `add` while another reads."""

    def __init__(self) -> None:
        self._rows: list[_Row] = []
        self._lock = threading.Lock()

    @property
    def latest(self) -> float | None:
        """The newest sample's stamp, on the IMU's clock."""
        with self._lock:
            return self._rows[-1][0] if self._rows else None

    def add(self, stamp: float, gyro: ArrayLike, accel: ArrayLike) -> None:
        """Keep one sample. One that repeats or slightly precedes the last is ignored."""
        try:
            (wx, wy, wz), (ax, ay, az) = np.asarray((gyro, accel), float).tolist()
            row = float(stamp), wx, wy, wz, ax, ay, az
            finite = all(map(math.isfinite, row))
        except (TypeError, ValueError) as error:
            raise InputError(
                "an IMU sample is a stamp, three angular rates and three accelerations"
            ) from error
        if not finite:
            raise InputError("an IMU sample holds NaN or infinity")
        with self._lock:
            if self._rows and row[0] < self._rows[-1][0] - MAX_LATENESS:
                self._rows.clear()
            if not self._rows or row[0] > self._rows[-1][0]:
                self._rows.append(row)
            if len(self._rows) > 2 * MAX_SAMPLES:
                del self._rows[:MAX_SAMPLES]

    def between(self, start: float, end: float, calibration: ImuCalibration) -> ImuSamples | None:
        """The samples between two stamps of the camera's clock; None unless they cover that time."""
        offset = calibration.time_offset
        with self._lock:
            first = bisect_left(self._rows, (start + offset,))
            last = bisect_left(self._rows, (end + offset,))
            recent = self._rows[max(first - 1, 0) : last + 1]  # with one more on either side
        if not recent or end <= start:
            return None
        oldest = recent[0][0] - offset
        newest = recent[-1][0] - offset
        if oldest > start + MAX_HOLD or newest < end - MAX_HOLD or newest <= start or oldest >= end:
            return None
        if newest - oldest > MAX_GAP and _has_gap(recent, start + offset):
            return None
        inside = [row for row in recent if start < row[0] - offset < end]
        first_reading = _interpolated(recent[:2], start + offset)
        last_reading = _interpolated(recent[-2:], end + offset)
        rows = np.array([first_reading, *inside, last_reading])
        stamps = rows[:, 0] - offset
        stamps[0] = start
        stamps[-1] = end
        return ImuSamples(stamps, rows[:, 1:4], rows[:, 4:], calibration)


def _has_gap(rows: list[_Row], after: float) -> bool:
    """Whether two neighbours are too far apart, of which the second comes `after` that stamp."""
    return any(later[0] > after and later[0] - earlier[0] > MAX_GAP for earlier, later in pairwise(rows))


def _interpolated(rows: list[_Row], stamp: float) -> _Row:
    """The reading at a stamp, from one or two rows. Beyond them it is the nearest."""
    earlier, later = rows[0], rows[-1]
    if stamp <= earlier[0]:
        return earlier
    if stamp >= later[0]:
        return later
    share = (stamp - earlier[0]) / (later[0] - earlier[0])
    return tuple([a + share * (b - a) for a, b in zip(earlier, later, strict=True)])

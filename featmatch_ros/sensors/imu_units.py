"""Tells an accelerometer's unit from gravity, which outweighs a robot's own acceleration most of the time."""

import logging
import math

import numpy as np

log = logging.getLogger(__name__)

G = 9.80665  # m/s^2
NEAR_GRAVITY = 1.25  # the factor by which a reading's usual length may differ from gravity's
SMOOTHING = 0.1  # seconds, over which vibration cancels
MIN_SHARE = 0.75  # of all samples, that must be near 1 for the unit to be g
NEW_STREAM = 10.0  # seconds of silence, after which the driver or the recording may be another
SAID_AFTER = 20  # samples


def distance_from_gravity(vectors: np.ndarray, gravities: tuple[float, ...] = (1, G)) -> float:
    """The median factor, from 1 up, between the lengths of readings [N, 3] and the nearest of `gravities`."""
    logs = np.log(np.linalg.norm(vectors, axis=1).clip(1e-9, 1e9))
    return math.exp(min(np.median(np.abs(logs - math.log(each))) for each in gravities))


class AccelUnit:
    """Follows one accelerometer. `factor` turns its readings into m/s^2.

    The verdict is never final: a filter's output without gravity may stay near 1 m/s^2 for a moment.
    """

    def __init__(self) -> None:
        self.factor = 1.0
        self._smoothed = 0.0, 0.0, 0.0
        self._samples = 0
        self._near_one = 0
        self._has_said = False

    def add(self, accel: tuple[float, float, float], interval: float) -> None:
        """Take a reading that came so many seconds after the last."""
        if interval > NEW_STREAM:
            self._samples = self._near_one = 0
        self._samples += 1
        weight = max(min(interval / SMOOTHING, 1.0), 1 / self._samples)
        (x, y, z), (ax, ay, az) = self._smoothed, accel
        self._smoothed = x + weight * (ax - x), y + weight * (ay - y), z + weight * (az - z)
        self._near_one += 1 / NEAR_GRAVITY < math.hypot(*self._smoothed) < NEAR_GRAVITY
        is_in_g = self._near_one >= MIN_SHARE * self._samples
        self.factor = G if is_in_g else 1.0
        if is_in_g and self._samples >= SAID_AFTER and not self._has_said:
            self._has_said = True
            log.warning("the accelerometer reads 1.0 for gravity, so it is taken to be in g")

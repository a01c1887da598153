"""Time for the images of a driver that leaves all of its stamps at 0."""

import math
import statistics
from collections import deque
from dataclasses import replace
from itertools import pairwise
from typing import Any

from featmatch_ros.sensors.clock import NOMINAL_RATE, SECOND
from featmatch_ros.tracking.tracks import Observations, Tracks

MOMENTS = 16  # that are remembered


class ArrivalStamps:
    """Gives the messages of one moment the same stamp, one from each topic. For one thread.

    Where none can get lost, they are counted. Else a message joins only a moment that began within the last
    half period, so that one loss does not put all later pairs out of step.
    """

    def __init__(self, is_lossless: bool) -> None:
        self._is_lossless = is_lossless
        self._next: dict[str, int] = {}  # the first moment that each topic has no message of
        self._begun: deque[tuple[int, float]] = deque(maxlen=MOMENTS)  # each one's number and first arrival

    def stamp(self, topic: str, own: int, now: float) -> int:
        """For a message whose `own` stamp may be 0. `now` is seconds on the monotonic clock."""
        if own:
            self._next.clear()
            self._begun.clear()
            return own
        moment = self._next.get(topic, 0)
        fresh = self._begun[-1][0] + 1 if self._begun else 0
        if not self._is_lossless:
            since = now - self.period / 2
            moment = next((n for n, begun in self._begun if n >= moment and begun >= since), fresh)
        if moment == fresh:
            self._begun.append((moment, now))
        self._next[topic] = moment + 1
        return moment * SECOND // NOMINAL_RATE

    @property
    def period(self) -> float:
        """Seconds between two moments. Infinite where arrivals cannot tell: at first, and in a replay."""
        if self._is_lossless or len(self._begun) < 2:
            return math.inf
        times = [begun for _, begun in self._begun]
        return statistics.median_high(later - earlier for earlier, later in pairwise(times))


def at_real_speed(tracks: Tracks, waited: float, period: float) -> Tracks:
    """A tracker takes unstamped frames for 30 Hz. This one came `waited` seconds after its last.

    Whole periods are counted, since arrivals jitter. Without a period the velocities are 0: not known.
    """
    factor = 1 / (NOMINAL_RATE * period * max(1, round(waited / period))) if period > 0 else 0

    def scaled(seen: Observations) -> dict[str, Any]:
        return {name: getattr(seen, name) * factor for name in ("velocities", "undistorted_velocities")}

    return replace(tracks, **scaled(tracks), right=replace(tracks.right, **scaled(tracks.right)))

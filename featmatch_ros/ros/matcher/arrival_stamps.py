"""Stamps for pairing the images of a driver that leaves all of its own at 0."""

import math
import statistics
from collections import deque
from itertools import pairwise

from featmatch_ros.sensors.clock import NOMINAL_RATE, SECOND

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
            since = now - self._period / 2
            moment = next((n for n, begun in self._begun if n >= moment and begun >= since), fresh)
        if moment == fresh:
            self._begun.append((moment, now))
        self._next[topic] = moment + 1
        return moment * SECOND // NOMINAL_RATE

    @property
    def _period(self) -> float:
        times = [begun for _, begun in self._begun]
        intervals = [later - earlier for earlier, later in pairwise(times)]
        return statistics.median_high(intervals) if intervals else math.inf

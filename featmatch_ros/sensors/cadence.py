"""A camera's period, and the frames that never arrived, from the gaps between its stamps."""

from collections import deque
from typing import NamedTuple

from featmatch_ros.sensors.clock import SECOND, has_jumped_back

MIN_INTERVALS = 4  # that it takes to trust the period
JITTER = 0.7  # periods by which a frame may be late before one counts as missing
PAUSE = 8  # periods without a frame, from which on the stream has paused and not lost frames


class Gap(NamedTuple):
    """What a stamp shows about the time before it."""

    missing: int = 0  # frames
    pause: float = 0.0  # seconds


class Cadence:
    """Follows one topic's stamps, in nanoseconds. For one thread."""

    def __init__(self) -> None:
        self.newest: int | None = None
        # The lower quartile of the recent intervals, which holds even when most of them span a loss.
        self.period: int | None = None
        self._intervals: deque[int] = deque(maxlen=32)

    def add(self, stamp: int) -> Gap:
        """Take the next stamp."""
        if self.newest is None or has_jumped_back(self.newest, stamp):
            self.newest = stamp
            return Gap()
        if stamp <= self.newest:  # a repeated or late frame
            return Gap()
        interval = stamp - self.newest
        self.newest = stamp
        self._intervals.append(interval)
        self.period = period = sorted(self._intervals)[len(self._intervals) // 4]
        if len(self._intervals) < MIN_INTERVALS:
            return Gap()
        # The first intervals are judged together, as soon as the period can be trusted.
        judged = self._intervals if len(self._intervals) == MIN_INTERVALS else [interval]
        missing = sum(max(0, int(each / period - JITTER)) for each in judged if each < PAUSE * period)
        return Gap(missing, sum(each for each in judged if each >= PAUSE * period) / SECOND)

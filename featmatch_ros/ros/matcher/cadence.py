"""A camera's period, and the frames that never arrived, from the gaps between its stamps."""

from collections import deque

from featmatch_ros.frontend.clock import MAX_LATENESS

MIN_INTERVALS = 4  # that it takes to know the period
JITTER = 0.7  # periods by which a frame may be late before one counts as missing


class Cadence:
    """Follows one topic's stamps, in nanoseconds. For one thread."""

    def __init__(self) -> None:
        self._newest: int | None = None
        self._intervals: deque[int] = deque(maxlen=32)

    @property
    def period(self) -> int | None:
        """The lower quartile of the recent intervals, which holds even when most of them span a loss."""
        if len(self._intervals) < MIN_INTERVALS:
            return None
        return sorted(self._intervals)[len(self._intervals) // 4]

    def add(self, stamp: int) -> int:
        """Take the next stamp, and give the number of frames that it shows to be missing."""
        if self._newest is None or stamp < self._newest - MAX_LATENESS * 1e9:  # a start, or a jump back
            self._newest = stamp
            return 0
        if stamp <= self._newest:  # a repeated or late frame
            return 0
        interval = stamp - self._newest
        self._newest = stamp
        self._intervals.append(interval)
        period = self.period
        if period is None:
            return 0
        # The first intervals are judged together, as soon as the period is known.
        gaps = self._intervals if len(self._intervals) == MIN_INTERVALS else [interval]
        return sum(max(0, int(gap / period - JITTER)) for gap in gaps)

"""Reads the heads' stamps as frames. Heads need not expose together, and one may come late."""

import math
from collections.abc import Collection

from featmatch_ros.sensors.clock import NOMINAL_RATE, SECOND

MIN_INTERVAL = 1e-4
TOGETHER = 0.01  # within which two heads expose as one
DROPPED_FRAME = 0.4  # an interval that changes by this share of itself is no jitter
MEMORY = 0.8  # of the jitter


class Timing:
    """A new frame begins when a head comes again, or clearly after the last one. Times are seconds."""

    def __init__(self) -> None:
        self.stamp_ns = 0
        self.elapsed = 0.0  # since the last stamp of any head; negative for a late one
        self.interval = 1 / NOMINAL_RATE  # since the frame before
        self.jitter = 0.0  # a stamp's sigma, as their unevenness shows it
        self.is_next = True  # a new frame has begun
        self.is_continuous = True  # else a head's stamps have not advanced, and a usual interval stands in
        self._latest: dict[int, int] = {}  # each head's stamp
        self._cycle: set[int] = set()  # the heads of this frame
        self._frames = 0

    def advance(self, heads: Collection[int], stamp_ns: int) -> None:
        """Go on to a moment at which these heads have images."""
        before, latest, cycle = stamp_ns - MIN_INTERVAL * SECOND, self._latest, self._cycle
        self.is_continuous, repeated = True, 0
        for head in heads:
            self.is_continuous &= head not in latest or latest[head] < before
            repeated += head in cycle
        elapsed = (stamp_ns - self.stamp_ns) / SECOND if self._frames else 0.0
        if not self.is_continuous:
            elapsed = 1 / NOMINAL_RATE
            latest.clear()
        self.is_next = not self._frames or elapsed > (MIN_INTERVAL if repeated else TOGETHER)
        if self.is_next:
            change = elapsed - self.interval  # a second difference of three stamps, of six times the variance
            is_alike = repeated == len(cycle) == len(heads)
            if self._frames > 1 and is_alike and abs(change) < DROPPED_FRAME * elapsed:
                self.jitter = math.sqrt(MEMORY * self.jitter**2 + (1 - MEMORY) * change**2 / 6)
            cycle.clear()
            self._frames += 1
        for head in heads:
            cycle.add(head)
            latest[head] = stamp_ns
        self.interval = max(elapsed if self.is_next else self.interval + elapsed, MIN_INTERVAL)
        self.stamp_ns, self.elapsed = stamp_ns, elapsed

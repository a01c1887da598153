"""The stamps at which frames should have come, for when tracks stop arriving."""

import statistics
from collections import deque
from collections.abc import Iterator

from featmatch_ros.sensors.clock import SECOND

OVERDUE = 1.5  # periods after its time at which a frame is given up
REPLAY_PATIENCE = SECOND  # the least time without tracks before a replay has missed any
STALL = 5  # times the usual wait for a replay's next frame, from which on the matcher is not merely slow
MIN_PERIOD = SECOND // 200  # however close a faulty camera's stamps are
MAX_PERIOD = SECOND // 10  # between two poses in a gap, however slow the camera


class Gaps:
    """Gives each missed stamp once. All times are nanoseconds, and `now` is the monotonic clock.

    In a replay, frames queue in the matcher while the IMU runs ahead, so late frames are not missed ones.
    """

    def __init__(self, is_replay: bool) -> None:
        self.last_frame: int | None = None
        self._is_replay = is_replay
        self._arrived = 0
        self._filled_until = 0
        self._last_of: dict[int, tuple[int, int]] = {}  # each head's last stamp, and its arrival
        self._intervals: deque[int] = deque(maxlen=15)  # between stamps
        self._waits: deque[int] = deque(maxlen=15)  # between arrivals

    def add(self, stamp: int, now: int, head: int = 0) -> None:
        """A frame has arrived. The period is that of a head's own frames, since heads may expose together."""
        if head in self._last_of:
            last, arrived = self._last_of[head]
            if stamp > last:
                self._intervals.append(stamp - last)
                self._waits.append(now - arrived)
            else:
                self._last_of.clear()
                self.last_frame = None
        self._last_of[head] = stamp, now
        if self.last_frame is None or stamp >= self.last_frame:
            self._filled_until = stamp if self.last_frame is None else max(stamp, self._filled_until)
            self.last_frame = stamp
            self._arrived = now

    @property
    def _period(self) -> int:
        return max(statistics.median_low(self._intervals), MIN_PERIOD)

    @property
    def _patience(self) -> int:
        if not self._is_replay:
            return 0
        return max(REPLAY_PATIENCE, STALL * statistics.median_high(self._waits))

    def _until(self, end: int) -> Iterator[int]:
        step = min(self._period, MAX_PERIOD)
        while self._filled_until + step <= end:
            self._filled_until += step
            yield self._filled_until

    def overdue(self, now: int, sensor_stamp: int) -> Iterator[int]:
        """The stamps that both the clock and a sensor, whose newest stamp is given, have left behind.

        So a replay that is slow or paused has none. They trail by enough for the next frame to be newer.
        """
        if self.last_frame is None or not self._intervals or now - self._arrived < self._patience:
            return
        present = min(self.last_frame + now - self._arrived, sensor_stamp)
        if present - self.last_frame >= (1 + OVERDUE) * self._period:
            yield from self._until(present - round(OVERDUE * self._period))

    def before(self, stamp: int) -> Iterator[int]:
        """The stamps that remain of a gap which a frame with this stamp ends."""
        if self.last_frame is None or not self._intervals:
            return
        if stamp - self.last_frame >= max((1 + OVERDUE) * self._period, 2 * MAX_PERIOD):
            yield from self._until(stamp - min(self._period, MAX_PERIOD) // 2)

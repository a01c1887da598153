"""Gives each left image its right image and depth, and does not wait for a side that has dropped out.

message_filters' synchronisers stop altogether when one input does.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from featmatch_ros.io.encodings import stamp_ns

JUMP_NS = 10**9  # a partner this far ahead is from before a jump in time
FRESH_SECONDS = 0.1  # for which a topic that had no publisher is taken to have none


class Bundle(NamedTuple):
    arrived: float
    image: Any
    right: Any
    depth: Any


class Partner:
    """The recent messages of the right camera or the depth topic."""

    def __init__(self, room: int, has_publisher: Callable[[], bool], least_tolerance: float = 0) -> None:
        self._messages: deque[tuple[int, Any]] = deque(maxlen=room)
        self._has_publisher, self._least = has_publisher, least_tolerance
        self.alive: bool | None = None  # None until it has either spoken or let us down
        self._absent_until = 0.0

    def look_for_publisher(self) -> None:
        """Between frames, so that the next need not wait for the answer."""
        if self.alive is None and not self._has_publisher():
            self._absent_until = time.monotonic() + FRESH_SECONDS

    def add(self, message: Any) -> None:
        stamp = stamp_ns(message.header.stamp)
        if self._messages and stamp < self._messages[-1][0]:
            self._messages.clear()
        self._messages.append((stamp, message))
        self.alive = True

    def _reach(self, tolerance: float) -> int:
        return round(max(tolerance, self._least) * 1e9)

    def is_awaited(self, stamp: int, tolerance: float) -> bool:
        reach = self._reach(tolerance)
        if any(-reach <= other - stamp < JUMP_NS for other, _ in self._messages):
            return False
        if self.alive is None:
            return time.monotonic() > self._absent_until and self._has_publisher()
        return self.alive

    def take(self, stamp: int, tolerance: float) -> Any:
        reach = self._reach(tolerance)
        while self._messages and self._messages[0][0] < stamp - reach:
            self._messages.popleft()
        other, message = min(reversed(self._messages), key=lambda m: abs(m[0] - stamp), default=(stamp, None))
        return message if abs(other - stamp) <= reach else None


class Pairing:
    def __init__(self, right: Partner | None, depth: Partner, patience: float) -> None:
        self.right, self.depth, self._patience = right, depth, patience
        self.waiting: deque[tuple[float, Any]] = deque()

    def ready(self, now: float, tolerance: float) -> Iterator[Bundle]:
        """The waiting images that are complete, or have waited long enough."""
        while self.waiting:
            arrived, image = self.waiting[0]
            stamp = stamp_ns(image.header.stamp)
            awaited = [p for p in (self.right, self.depth) if p and p.is_awaited(stamp, tolerance)]
            if awaited and now - arrived < self._patience:
                return
            for partner in awaited:
                partner.alive = False
            self.waiting.popleft()
            yield Bundle(
                arrived, image, *(p.take(stamp, tolerance) if p else None for p in (self.right, self.depth))
            )

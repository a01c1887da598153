"""Gives each left image its right image and depth, and does not wait for a side that has dropped out.

message_filters' synchronisers stop altogether when one input does.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import ImageMessage

JUMP_NS = 10**9  # a partner this far ahead is from before a jump in time
FRESH_SECONDS = 0.1  # for which a topic that had no publisher is taken to have none


class Bundle(NamedTuple):
    """The messages of one frame."""

    arrived: float  # when the left image did, on the monotonic clock
    image: ImageMessage
    right: ImageMessage | None
    depth: ImageMessage | None


class Partner:
    """The recent messages of the right camera or the depth topic. For the executor's thread.

    Stamps are nanoseconds, and tolerances seconds.
    """

    def __init__(self, capacity: int, has_publisher: Callable[[], bool], min_tolerance: float = 0) -> None:
        self._messages: deque[tuple[int, ImageMessage]] = deque(maxlen=capacity)
        self._has_publisher = has_publisher
        self._min_tolerance = min_tolerance
        self.alive: bool | None = None  # None until a message has come, or one was awaited in vain
        self._absent_until = 0.0

    def look_for_publisher(self) -> None:
        """Ask the ROS graph between frames, so that the next need not wait for the answer."""
        if self.alive is None and not self._has_publisher():
            self._absent_until = time.monotonic() + FRESH_SECONDS

    def add(self, message: ImageMessage) -> None:
        """Keep a message. One that goes back in time replaces all others."""
        stamp = stamp_ns(message.header.stamp)
        if self._messages and stamp < self._messages[-1][0]:
            self._messages.clear()
        self._messages.append((stamp, message))
        self.alive = True

    def _tolerance_ns(self, tolerance: float) -> int:
        return round(max(tolerance, self._min_tolerance) * 1e9)

    def is_awaited(self, stamp: int, tolerance: float) -> bool:
        """Whether the message for this stamp has yet to come, and is expected to."""
        reach = self._tolerance_ns(tolerance)
        if any(-reach <= other - stamp < JUMP_NS for other, _ in self._messages):
            return False
        if self.alive is None:
            return time.monotonic() > self._absent_until and self._has_publisher()
        return self.alive

    def take(self, stamp: int, tolerance: float) -> ImageMessage | None:
        """The nearest message within the tolerance. Older ones are forgotten."""
        reach = self._tolerance_ns(tolerance)
        while self._messages and self._messages[0][0] < stamp - reach:
            self._messages.popleft()
        other, message = min(reversed(self._messages), key=lambda m: abs(m[0] - stamp), default=(stamp, None))
        return message if abs(other - stamp) <= reach else None


class Pairing:
    """Holds each left image for up to `patience` seconds, until its partners are there.

    For the executor's thread.
    """

    def __init__(self, right: Partner | None, depth: Partner, patience: float) -> None:
        self.right = right
        self.depth = depth
        self._patience = patience
        self.waiting: deque[tuple[float, ImageMessage]] = deque()  # each with its time of arrival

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
            right = self.right.take(stamp, tolerance) if self.right else None
            yield Bundle(arrived, image, right, self.depth.take(stamp, tolerance))

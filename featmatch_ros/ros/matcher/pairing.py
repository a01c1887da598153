"""Gives each left image its right image, depth and mask, and waits only for those that are coming.

message_filters' synchronisers stop altogether when one input does, and run at the slowest one's rate.
Stamps are nanoseconds here, and tolerances seconds.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import ImageMessage
from featmatch_ros.sensors.cadence import Cadence

JUMP_NS = 10**9  # a partner this far ahead is from before a jump in time
FRESH_SECONDS = 0.1  # for which a topic that had no publisher is taken to have none
SLOWER = 1.5  # a partner whose period is this many of the images' does not come with each of them
JITTER = 0.25  # of the images' period, by which a partner's next stamp may differ from the expected one


class Bundle(NamedTuple):
    """The messages of one frame."""

    arrived: float  # when the left image did, on the monotonic clock
    image: ImageMessage
    right: ImageMessage | None = None
    depth: ImageMessage | None = None
    mask: ImageMessage | None = None

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(len(part.data) for part in (self.image, self.right, self.depth, self.mask) if part)


class Partner:
    """The recent messages of the right camera, the depth or the mask. For the reader's thread.

    `capacity` gives the number of messages to keep, for a message's size in bytes.
    """

    def __init__(
        self, capacity: Callable[[int], int], has_publisher: Callable[[], bool], min_tolerance: float = 0
    ) -> None:
        self._capacity = capacity
        self._has_publisher = has_publisher
        self._min_tolerance = min_tolerance
        self._messages: deque[tuple[int, ImageMessage]] = deque()
        self._cadence = Cadence()
        self._absent_until = 0.0
        self.alive: bool | None = None  # None until a message has come, or one was awaited in vain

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
        while len(self._messages) > self._capacity(len(message.data)):
            self._messages.popleft()
        self._cadence.add(stamp)
        self.alive = True

    def _tolerance_ns(self, tolerance: float) -> int:
        return round(max(tolerance, self._min_tolerance) * 1e9)

    def is_due(self, stamp: int, tolerance: float, image_period: int | None) -> bool:
        """False if this topic is slower than the images, and its rhythm has no message near this stamp."""
        newest = self._cadence.newest
        period = self._cadence.period
        if newest is None or period is None or image_period is None or period < SLOWER * image_period:
            return True
        nearest = newest + round((stamp - newest) / period) * period
        return stamp < newest or abs(nearest - stamp) <= self._tolerance_ns(tolerance) + JITTER * image_period

    def is_awaited(self, stamp: int, tolerance: float, image_period: int | None) -> bool:
        """Whether the message for this stamp has yet to come, and is expected to."""
        reach = self._tolerance_ns(tolerance)
        # At 60 Hz, depth's tolerance also spans the last frame's message, but this frame's is better.
        close_enough = min(reach, 0.6 * (self._cadence.period or math.inf))
        if any(-close_enough <= other - stamp < JUMP_NS for other, _ in self._messages):
            return False
        if self.alive is None:
            return time.monotonic() > self._absent_until and self._has_publisher()
        return self.alive and self.is_due(stamp, tolerance, image_period)

    def take(self, stamp: int, tolerance: float) -> ImageMessage | None:
        """The nearest message within the tolerance. Older ones are forgotten."""
        reach = self._tolerance_ns(tolerance)
        while self._messages and self._messages[0][0] < stamp - reach:
            self._messages.popleft()
        other, message = min(reversed(self._messages), key=lambda m: abs(m[0] - stamp), default=(stamp, None))
        return message if abs(other - stamp) <= reach else None


class Pairing:
    """Holds each left image until its partners are there. For the reader's thread.

    `partners` are named as the fields of `Bundle`. One is awaited only if `is_needed` says so of its name.
    """

    def __init__(self, partners: dict[str, Partner], is_needed: Callable[[str], bool]) -> None:
        self.partners = partners
        self.waiting: deque[tuple[float, ImageMessage]] = deque()  # each with its time of arrival
        self._is_needed = is_needed
        self._cadence = Cadence()

    def add(self, image: ImageMessage, now: float) -> None:
        """A left image has arrived."""
        self.waiting.append((now, image))
        self._cadence.add(stamp_ns(image.header.stamp))

    def ready(self, now: float, tolerance: float, patience: float) -> Iterator[Bundle]:
        """The waiting images that are complete, or have waited for `patience` seconds."""
        while self.waiting:
            arrived, image = self.waiting[0]
            stamp = stamp_ns(image.header.stamp)
            period = self._cadence.period
            awaited = [
                partner
                for name, partner in self.partners.items()
                if partner.is_awaited(stamp, tolerance, period) and self._is_needed(name)
            ]
            if awaited and now - arrived < patience:
                return
            for partner in awaited:
                partner.alive = False
            self.waiting.popleft()
            found = {name: partner.take(stamp, tolerance) for name, partner in self.partners.items()}
            yield Bundle(arrived, image, **found)

"""Finds what belongs to each image of the main camera: other streams' images, and the IMU's samples.

A recording's streams are read ahead. A live image waits, but only for partners that are coming:
message_filters' synchronisers stop altogether when one input does, and run at the slowest one's rate.
Stamps are nanoseconds here, and tolerances seconds.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from featmatch_ros.sensors.cadence import Cadence
from featmatch_ros.sensors.clock import SECOND, has_jumped_back
from featmatch_ros.sensors.imu import ImuSample

T = TypeVar("T")

STEREO_TOLERANCE = 0.005
DEPTH_TOLERANCE = 0.02
IMAGES_AHEAD = 16  # in which a recorded partner must follow a jump back of the main camera's clock
SAMPLES_AHEAD = 1000  # the same for an IMU
FRESH_SECONDS = 0.1  # for which a topic that had no publisher is taken to have none
SLOWER = 1.5  # a partner whose period is this many of the images' does not come with each of them
JITTER = 0.25  # of the images' period, by which a partner's next stamp may differ from the expected one


class Partner(Generic[T]):
    """A stream beside the main camera's. `recorded` gives its stamps and items, if it is not live."""

    def __init__(self, recorded: Iterable[tuple[int, T]] = (), min_tolerance: float = 0) -> None:
        self._recorded = iter(recorded)
        self._min_tolerance = min_tolerance
        self._items: deque[tuple[int, T]] = deque()  # in the order in which they came

    def _reach_ns(self, tolerance: float) -> int:
        return round(max(tolerance, self._min_tolerance) * SECOND)

    def _skip(self, count: int) -> None:
        for _ in range(count):
            self._items.popleft()
        self._items.extend(islice(self._recorded, max(0, IMAGES_AHEAD - len(self._items))))

    def _approach(self, stamp: int) -> None:
        items = self._items
        while len(items) > 1 and abs(items[1][0] - stamp) <= abs(items[0][0] - stamp):
            self._skip(1)

    def take(self, stamp: int, tolerance: float) -> T | None:
        """The nearest item within the tolerance. Those that came before it are forgotten."""
        reach = self._reach_ns(tolerance)
        self._skip(0)
        self._approach(stamp)
        # An odd stamp, or the end of a lap before time jumped back, may stand in the way.
        near = next((n for n, (other, _) in enumerate(self._items) if abs(other - stamp) <= reach), None)
        if near is None:
            return None
        self._skip(near)
        self._approach(stamp)
        return self._items[0][1]

    def stamp_after(self, stamp: int, tolerance: float) -> int | None:
        """The first stamp that is too late to be this one's partner, among the items at hand."""
        return next((other for other, _ in self._items if other > stamp + self._reach_ns(tolerance)), None)


class LivePartner(Partner[T]):
    """A partner whose items arrive one by one, and may stop. For one thread.

    An item stands in for later ones that are missing, for as many seconds as it `lasts`.
    """

    def __init__(self, has_publisher: Callable[[], bool], min_tolerance: float = 0, lasts: float = 0) -> None:
        super().__init__((), min_tolerance)
        self._lasts_ns = round(lasts * SECOND)
        self._passed: tuple[int, T] | None = None  # the last that was skipped, if items last
        self._has_publisher = has_publisher
        self._cadence = Cadence()
        self._absent_until = 0.0
        self.alive: bool | None = None  # None until an item has come, or one was awaited in vain

    def look_for_publisher(self) -> None:
        """Ask between frames, so that the next need not wait for the answer."""
        if self.alive is None and not self._has_publisher():
            self._absent_until = time.monotonic() + FRESH_SECONDS

    def add(self, stamp: int, item: T, capacity: int) -> None:
        """Keep an item among the last `capacity`. After a jump back in time it replaces all others."""
        if self._items and has_jumped_back(self._items[-1][0], stamp):
            self._items.clear()
            self._passed = None
        self._items.append((stamp, item))
        self._skip(max(0, len(self._items) - capacity))
        self._cadence.add(stamp)
        self.alive = True

    def _skip(self, count: int) -> None:
        if count and self._lasts_ns:
            self._passed = self._items[count - 1]
        super()._skip(count)

    def take(self, stamp: int, tolerance: float) -> T | None:
        """As `Partner.take`, or else the newest earlier item that lasts."""
        if not self._items:
            return None
        if (own := super().take(stamp, tolerance)) is not None:
            return own
        known = reversed([*filter(None, [self._passed]), *self._items])
        return next((item for other, item in known if 0 < stamp - other <= self._lasts_ns), None)

    def _is_due(self, stamp: int, tolerance: float, image_period: int | None) -> bool:
        """False for a stream at a lower rate than the images, when no item is due at this stamp."""
        newest = self._cadence.newest
        period = self._cadence.period
        if newest is None or period is None or image_period is None or period < SLOWER * image_period:
            return True
        nearest = newest + round((stamp - newest) / period) * period
        return stamp < newest or abs(nearest - stamp) <= self._reach_ns(tolerance) + JITTER * image_period

    def is_awaited(self, stamp: int, tolerance: float, images: Cadence) -> bool:
        """Whether the item for this stamp has yet to come, and is expected to."""
        if self.alive is None:
            return time.monotonic() > self._absent_until and self._has_publisher()
        # At 60 Hz, depth's tolerance also spans the last frame's item, but this frame's is better.
        earliest = stamp - min(self._reach_ns(tolerance), 0.6 * (self._cadence.period or math.inf))
        # An item that is far ahead of every image is from before a jump back.
        newest = max(stamp, images.newest or stamp)
        if any(earliest <= other and not has_jumped_back(other, newest) for other, _ in self._items):
            return False
        return self.alive and self._is_due(stamp, tolerance, images.period)


class Synchroniser(Generic[T]):
    """Holds each live image until its partners are there. For one thread.

    A partner is awaited only if `is_needed` says so of its name.
    """

    def __init__(self, partners: dict[str, LivePartner[T]], is_needed: Callable[[str], bool]) -> None:
        self.partners = partners
        self.waiting: deque[tuple[int, T, float]] = deque()  # stamp, image and time of arrival
        self._is_needed = is_needed
        self._cadence = Cadence()

    def add(self, stamp: int, image: T, now: float) -> None:
        """An image of the main camera has arrived."""
        self.waiting.append((stamp, image, now))
        self._cadence.add(stamp)

    def ready(
        self, now: float, tolerance: float, patience: float
    ) -> Iterator[tuple[float, T, dict[str, T | None]]]:
        """Each image that is complete or has waited `patience` seconds: its arrival, it, and its partners."""
        while self.waiting:
            stamp, image, arrived = self.waiting[0]
            awaited = [
                partner
                for name, partner in self.partners.items()
                if partner.is_awaited(stamp, tolerance, self._cadence) and self._is_needed(name)
            ]
            if awaited and now - arrived < patience:
                return
            for partner in awaited:
                partner.alive = False
            self.waiting.popleft()
            yield arrived, image, {name: each.take(stamp, tolerance) for name, each in self.partners.items()}


def _are_apart(first: ImuSample, second: ImuSample) -> bool:
    return has_jumped_back(first.stamp_ns, second.stamp_ns) or has_jumped_back(
        second.stamp_ns, first.stamp_ns
    )


def _without_strays(samples: Iterator[ImuSample]) -> Iterator[ImuSample]:
    """Leaves out a sample that holds NaN, or whose stamp lies far from both of its neighbours' close ones."""
    finite = (sample for sample in samples if math.isfinite(sum(sample.gyro) + sum(sample.accel)))
    before = None
    sample = next(finite, None)
    while sample:
        after = next(finite, None)
        if not (before and after and _are_apart(before, sample) and not _are_apart(before, after)):
            yield sample
            before = sample
        sample = after


class ImuFollower:
    """Deals a recorded IMU's samples out to the frames, each sample once."""

    def __init__(self, samples: Iterator[ImuSample]) -> None:
        self._samples = _without_strays(samples)
        self._ahead: deque[ImuSample] = deque()
        self._frame_ns: float = -math.inf
        self._dealt_ns: float = -math.inf

    def _peek(self, index: int) -> ImuSample | None:
        self._ahead.extend(islice(self._samples, max(0, index + 1 - len(self._ahead))))
        return self._ahead[index] if index < len(self._ahead) else None

    def _follow_jump_back(self) -> None:
        """Skip the rest of the lap, if the IMU's clock soon jumps back too."""
        previous = self._dealt_ns
        for index in range(SAMPLES_AHEAD):
            sample = self._peek(index)
            if sample is None:
                return
            if has_jumped_back(previous, sample.stamp_ns):
                self._ahead = deque(islice(self._ahead, index, None))
                self._dealt_ns = -math.inf
                return
            previous = sample.stamp_ns

    def until(self, stamp_ns: int) -> list[ImuSample]:
        """The samples not yet dealt, up to the first that is at or after this stamp of the IMU's clock."""
        if has_jumped_back(self._frame_ns, stamp_ns):
            self._follow_jump_back()
        self._frame_ns = stamp_ns
        dealt = []
        while self._dealt_ns < stamp_ns and (sample := self._peek(0)):
            if has_jumped_back(self._dealt_ns, sample.stamp_ns):
                break  # it belongs to the next lap, which the camera has yet to reach
            dealt.append(self._ahead.popleft())
            self._dealt_ns = sample.stamp_ns
        return dealt

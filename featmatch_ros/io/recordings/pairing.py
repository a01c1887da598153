"""Finds what belongs to each image of the main camera: another stream's image, and the IMU's samples."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice, repeat

from featmatch_ros.io.recordings.streams import Shot
from featmatch_ros.sensors.clock import MAX_LATENESS
from featmatch_ros.sensors.imu import ImuSample

SHOTS_AHEAD = 16
SAMPLES_AHEAD = 1000  # in which the IMU's clock must follow a jump back of the camera's
JUMP_NS = MAX_LATENESS


class ShotFollower:
    """Gives another stream's partner for each shot of the main one, in order.

    Partners are the nearest in time within `tolerance` seconds, or without one, at the same position.
    """

    def __init__(self, shots: Iterator[Shot], tolerance: float | None) -> None:
        self._shots = chain(shots, repeat(None))
        self._tolerance = tolerance
        self._ahead: deque[Shot | None] = deque(maxlen=SHOTS_AHEAD)

    def _skip(self, count: int) -> None:
        self._ahead.extend(islice(self._shots, count))

    def _gap(self, index: int, stamp_ns: int) -> float:
        shot = self._ahead[index]
        return abs(shot.stamp_ns - stamp_ns) / 1e9 if shot else math.inf

    def _approach(self, stamp_ns: int) -> None:
        while self._ahead[1] and self._gap(1, stamp_ns) <= self._gap(0, stamp_ns):
            self._skip(1)

    def partner(self, stamp_ns: int) -> Shot | None:
        """The partner of the main stream's next shot, which has this stamp."""
        if self._tolerance is None:
            return next(self._shots)
        if not self._ahead:
            self._skip(SHOTS_AHEAD)
        self._approach(stamp_ns)
        # An odd stamp, or the end of a lap before time jumped back, may stand in the way.
        near = (index for index in range(SHOTS_AHEAD) if self._gap(index, stamp_ns) <= self._tolerance)
        self._skip(next(near, 0))
        self._approach(stamp_ns)
        return self._ahead[0] if self._gap(0, stamp_ns) <= self._tolerance else None


def _without_strays(samples: Iterator[ImuSample]) -> Iterator[ImuSample]:
    """Leaves out a sample that holds NaN, or whose stamp lies far from both of its neighbours' close ones."""
    finite = (sample for sample in samples if math.isfinite(sum(sample.gyro) + sum(sample.accel)))
    before = None
    sample = next(finite, None)
    while sample:
        after = next(finite, None)
        is_stray = (
            before is not None
            and after is not None
            and abs(after.stamp_ns - before.stamp_ns) < JUMP_NS < abs(sample.stamp_ns - before.stamp_ns)
        )
        if not is_stray:
            yield sample
            before = sample
        sample = after


class ImuFollower:
    """Deals an IMU's samples out to the frames, each sample once."""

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
            if sample.stamp_ns < previous - JUMP_NS:
                self._ahead = deque(islice(self._ahead, index, None))
                self._dealt_ns = -math.inf
                return
            previous = sample.stamp_ns

    def until(self, stamp_ns: int) -> list[ImuSample]:
        """The samples not yet dealt, up to the first that is at or after this stamp of the IMU's clock."""
        if stamp_ns < self._frame_ns - JUMP_NS:
            self._follow_jump_back()
        self._frame_ns = stamp_ns
        dealt = []
        while self._dealt_ns < stamp_ns and (sample := self._peek(0)):
            if sample.stamp_ns < self._dealt_ns - JUMP_NS:
                break  # it belongs to the next lap, which the camera has yet to reach
            dealt.append(self._ahead.popleft())
            self._dealt_ns = sample.stamp_ns
        return dealt

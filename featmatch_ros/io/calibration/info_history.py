"""The recent camera_infos of one topic, so that a frame which has waited gets its own."""

from collections import deque
from typing import Any

from featmatch_ros.io.calibration.camera_info import content_of
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.sensors.clock import SECOND, has_jumped_back, nanoseconds
from featmatch_ros.sensors.sync import STEREO_TOLERANCE
from featmatch_ros.settings import MAX_QUEUE

TOLERANCE_NS = nanoseconds(STEREO_TOLERANCE)
SAME_CLOCK_NS = 3600 * SECOND  # a message that is further ahead of a frame is on another clock


class InfoHistory:
    """One thread may `add` while another asks."""

    def __init__(self) -> None:
        self._newest_ns: int | None = None
        self._period_ns = 0  # between the last two
        self._changes: deque[tuple[int, object, Any]] = deque(maxlen=MAX_QUEUE)  # stamp, content, message

    def add(self, info: Any) -> None:
        """Keep the message if it differs from the last. After a jump back in time it replaces all."""
        stamp, content = stamp_ns(info.header.stamp), content_of(info)
        if self._newest_ns is not None and has_jumped_back(self._newest_ns, stamp):
            self._changes = deque([(stamp, content, info)], MAX_QUEUE)
        elif not self._changes or content != self._changes[-1][1]:
            self._changes.append((stamp, content, info))
        self._period_ns = 0 if self._newest_ns is None else stamp - self._newest_ns
        self._newest_ns = stamp

    def __bool__(self) -> bool:
        return bool(self._changes)

    def is_due(self, frame_ns: int) -> bool:
        """Whether the topic's next message, at its rate, is this frame's."""
        next_ns = (self._newest_ns or 0) + self._period_ns
        return self._period_ns > 2 * TOLERANCE_NS and abs(next_ns - frame_ns) <= TOLERANCE_NS

    def at(self, frame_ns: int) -> Any:
        """The message that holds for the frame, or None. It is the same object until it changes."""
        changes = tuple(self._changes)
        due_ns = frame_ns + TOLERANCE_NS
        for stamp, _, info in reversed(changes):
            if not due_ns < stamp < due_ns + SAME_CLOCK_NS:
                return info
        return changes[0][2] if changes else None

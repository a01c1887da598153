"""The `tracks` topic, for tracks that were not made in this process."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.subscription import Subscription
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.ros.base.inbox import Inbox
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.tracking.tracks import Observations, Tracks

HISTORY = 100
REPEAT_PIXELS = 1e-4  # rounding


def with_repeat(before: Tracks | None, now: Tracks) -> Tracks:
    """A message does not say `is_repeat`. It is one if none of the tracks that go on has moved."""
    if before is None or before.reset_count != now.reset_count:
        return now
    _, rows0, rows1 = np.intersect1d(before.ids, now.ids, return_indices=True)
    steps = np.abs(now.undistorted[rows1] - before.undistorted[rows0]) * now.focal_length
    return replace(now, is_repeat=bool(len(steps) and steps.max() < REPEAT_PIXELS))


def blind(before: Tracks, stamp_ns: int) -> Tracks:
    """A later frame of the same camera, in which it sees nothing."""

    def emptied(record: Observations) -> dict[str, Any]:
        return {name: value[:0] for name, value in vars(record).items() if isinstance(value, np.ndarray)}

    nothing: dict[str, Any] = emptied(before) | {"left_from_right": before.left_from_right}
    right = Observations(**emptied(before.right))
    return replace(before, **nothing, right=right, stamp_ns=stamp_ns, is_keyframe=False, is_repeat=False)


class TracksInput:
    """Lasts from activate to deactivate. For one thread at a time.

    A subscription makes the matcher in this process serialise its tracks, so there is none while that is
    the only publisher.
    """

    def __init__(self, node: ManagedNode[Any], topic: str, callback: Callable[[msg.Tracks], None]) -> None:
        self._node = node
        self._name = topic
        self.topic: str = node.resolve_topic_name(topic)
        self._callback = callback
        self._subscription: Subscription | None = None
        self._own: deque[Header] = deque(maxlen=HISTORY)  # of the frames whose messages may yet come

    def search(self, has_own_publisher: bool) -> None:
        """Subscribe or unsubscribe, as the publishers have come and gone."""
        is_wanted = not has_own_publisher or self._node.count_publishers(self.topic) > 1
        if is_wanted and self._subscription is None:
            self._subscription = self._node.subscribe(msg.Tracks, self._name, self._on_message, HISTORY)
        elif not is_wanted and self._subscription is not None:
            for message in Inbox[msg.Tracks](self._subscription).take_all():
                self._on_message(message)
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def skip(self, header: Header) -> None:
        """This frame has come from the matcher in this process, whose message for it follows."""
        if self._subscription is None:
            self._own.clear()
        self._own.append(header)

    def _on_message(self, message: msg.Tracks) -> None:
        if message.header in self._own:
            self._own.remove(message.header)
        else:
            self._callback(message)

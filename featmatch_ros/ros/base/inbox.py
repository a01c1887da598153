"""A subscription that is read on demand, for topics that are too fast for the executor.

rclpy's executor spends about a millisecond of Python on each message, during which no other thread of the
node runs. An inbox leaves its messages in the middleware's history until someone wants them.
"""

from collections.abc import Iterator
from typing import Generic, TypeVar

from rclpy.callback_groups import CallbackGroup
from rclpy.subscription import Subscription

from featmatch_ros.ros.base.internals import take_message

Message = TypeVar("Message")


class Unscheduled(CallbackGroup):
    """The callback group of an inbox's or a reader's subscription: no executor ever waits for it."""

    def can_execute(self, entity: object) -> bool:
        """Never."""
        return False


class Inbox(Generic[Message]):
    """Holds as many messages as the subscription's QoS depth. For one thread at a time, whichever."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription

    def take_all(self) -> Iterator[Message]:
        """The messages since the last call, oldest first. None, once the subscription is destroyed."""
        while (message := take_message(self._subscription)) is not None:
            yield message

    def take_serialised(self) -> Iterator[bytes]:
        """As `take_all`, for a reader that can pass over most of them unparsed."""
        while (message := take_message(self._subscription, serialised=True)) is not None:
            yield message

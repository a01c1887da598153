"""Keeps every message of some topics."""

from collections.abc import Iterable
from typing import Any

from rcl_interfaces.srv import ListParameters
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosidl_runtime_py.utilities import get_message

from featmatch_ros import msg
from featmatch_ros.errors import ReplayError
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.inbox import Inbox, Unscheduled
from featmatch_ros.ros.replay.session import Session

Messages = dict[str, list[Any]]

HISTORY = 1000  # messages of one topic that may arrive for one frame
FOR_EACH_FRAME = msg.Matches, msg.Features, msg.Tracks, msg.OdometryStatus


class Listener:
    """Subscribes to each topic as its publishers offer it, and waits until they have discovered that."""

    def __init__(self, session: Session, topics: Iterable[str]) -> None:
        self._session = session
        self._inboxes: dict[str, Inbox[Any]] = {}
        self._for_each_frame: list[str] = []
        self.messages: Messages = {topic: [] for topic in topics}
        for topic in self.messages:
            self._subscribe(topic)
        self.catch_up()

    def _publishers(self, topic: str) -> list[Any]:
        node = self._session.node
        return list(node.get_publishers_info_by_topic(node.resolve_topic_name(topic)))

    def _subscribe(self, topic: str) -> None:
        node = self._session.node
        try:
            publishers = self._session.until(lambda: self._publishers(topic), f"a publisher of {topic}")
        except ReplayError as error:
            others = ", ".join(name for name, _ in node.get_topic_names_and_types())
            raise ReplayError(f"{error}. The topics are {others}") from error
        offered = [publisher.qos_profile for publisher in publishers]
        qos = QoSProfile(depth=HISTORY)
        if any(each.reliability == ReliabilityPolicy.BEST_EFFORT for each in offered):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offered):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        kind = get_message(publishers[0].topic_type)
        subscription = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=Unscheduled()
        )
        self._inboxes[topic] = Inbox(subscription)
        if kind in FOR_EACH_FRAME:
            self._for_each_frame.append(topic)

    def take(self) -> Messages:
        """Add what has arrived to `messages`."""
        for topic, inbox in self._inboxes.items():
            self.messages[topic] += inbox.take_all()
        return self.messages

    def await_frame(self, stamp: int) -> None:
        """Wait for the messages that every answered frame has. Its stamp is nanoseconds."""

        def have_come() -> bool:
            messages = self.take()
            newest = [messages[topic][-1:] for topic in self._for_each_frame]
            return all(each and stamp_ns(each[0].header.stamp) == stamp for each in newest)

        self._session.until(have_come, f"a frame's messages on {', '.join(self._for_each_frame)}")

    def catch_up(self) -> None:
        """Ask every node something. It then knows our subscriptions, and we have what it has sent."""
        for service in self._session.services(ListParameters):
            self._session.request(ListParameters, service)
        self.take()

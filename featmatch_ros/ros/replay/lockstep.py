"""Keeps a player in step with the lossless nodes that read its images."""

import logging
from collections import Counter

from rclpy.qos import ReliabilityPolicy
from rclpy.topic_endpoint_info import TopicEndpointInfo

from featmatch_ros import msg
from featmatch_ros.errors import ReplayError
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.progress import PROGRESS_QOS, progress_topic
from featmatch_ros.ros.replay.session import Session

log = logging.getLogger(__name__)

GUID_PREFIX = 12  # bytes at the start of a DDS endpoint's id, which are its process's


def _are_together(one: TopicEndpointInfo, other: TopicEndpointInfo) -> bool:
    """Whether two endpoints are known to be in one process.

    DDS tells their ids before their nodes' names. Other middleware has no prefix in its ids.
    """
    if bytes(one.endpoint_gid[:GUID_PREFIX]) == bytes(other.endpoint_gid[:GUID_PREFIX]):
        return True
    is_named = one.node_namespace.startswith("/")
    return is_named and (one.node_namespace, one.node_name) == (other.node_namespace, other.node_name)


class Lockstep:
    """A frame goes out only once the one before is finished, so that no queue can overflow.

    `imu_topic` is empty if the player has no IMU. Both topics' names are absolute.
    """

    def __init__(self, session: Session, image_topic: str, imu_topic: str) -> None:
        self.nodes: set[str] = set()  # that are followed
        self.sent = 0  # frames
        self._unanswered = Counter[str]()  # frames, by cause
        self._session = session
        self._image_topic = image_topic
        self._imu_topic = imu_topic
        self._topic = progress_topic(image_topic)
        self._active: set[str] = set()
        self._stopped: set[str] = set()  # of the followed nodes
        self._finished: dict[tuple[str, int], str] = {}  # a node and a stamp -> the frame's problem
        session.node.create_subscription(msg.Progress, self._topic, self._on_progress, PROGRESS_QOS)

    def _on_progress(self, progress: msg.Progress) -> None:
        if progress.is_active:
            self._active.add(progress.node)
            self._finished[progress.node, stamp_ns(progress.header.stamp)] = progress.problem
        else:
            self._active.discard(progress.node)
            self._stopped |= self.nodes & {progress.node}

    @property
    def count(self) -> int:
        """The number of lossless nodes, with those that are still loading their networks."""
        return int(self._session.node.count_publishers(self._topic))

    def _reliabilities(self, topic: str, beside: TopicEndpointInfo) -> list[ReliabilityPolicy]:
        """Those of a topic's subscriptions in the process of another endpoint."""
        ends = self._session.node.get_subscriptions_info_by_topic(topic)
        return [end.qos_profile.reliability for end in ends if _are_together(end, beside)]

    def _listens(self, progress: TopicEndpointInfo) -> bool:
        """Each node of the process adds a reliable subscription to the IMU once it has seen ours."""
        imu = self._reliabilities(self._imu_topic, progress) if self._imu_topic else []
        is_reliable = imu.count(ReliabilityPolicy.RELIABLE) >= imu.count(ReliabilityPolicy.BEST_EFFORT)
        return is_reliable and bool(self._reliabilities(self._image_topic, progress))

    def _all_listen(self) -> bool:
        """A node says that it is active once it has subscribed to everything, its image last."""
        publishers = self._session.node.get_publishers_info_by_topic(self._topic)
        return len(self._active) >= len(publishers) and all(map(self._listens, publishers))

    def admit(self) -> None:
        """Follow the nodes that have appeared, once they and the player have discovered each other."""
        if self.count <= len(self.nodes):
            return
        if not self._all_listen():
            log.info("waiting for the lossless node on %s to become active", self._image_topic)
            self._session.until(self._all_listen, "the lossless node to become active")
        for node in sorted(self._active - self.nodes):
            if self._session.state_of(node) == "active":
                log.info("following the pace of %s", node)
                self.nodes.add(node)
                if self.sent:
                    self._unanswered[f"{node} started too late for them"] = self.sent

    def await_answer(self, stamp: int) -> bool:
        """Whether every node answers the frame that has just gone out. Its stamp is nanoseconds."""

        def is_finished() -> bool:
            if all((node, stamp) in self._finished for node in self.nodes):
                return True
            if self._stopped or self.count < len(self.nodes):
                who = " or ".join(sorted(self._stopped or self.nodes))
                raise ReplayError(f"{who} stopped after {self.sent} frames; its log gives the cause")
            return False

        self._finished.clear()
        self._session.until(is_finished, f"the answer to frame {self.sent}")
        if problems := [f"{node} {text}" for node in self.nodes if (text := self._finished[node, stamp])]:
            self._unanswered[f"frame {self.sent}: {problems[0]}"] += 1
        self.sent += 1
        return not problems

    def require_all_answered(self) -> None:
        """Raise an error that gives the first cause, if any frame went unanswered."""
        if self._unanswered:
            raise ReplayError(
                f"{self._unanswered.total()} of {self.sent} frames were not answered "
                f"({next(iter(self._unanswered))})"
            )

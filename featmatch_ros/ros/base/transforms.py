"""TF look-ups as matrices."""

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer, TransformException

from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.inbox import Inbox, Unscheduled
from featmatch_ros.ros.messages import transform_of

HISTORY = 400  # messages that may arrive on either topic between two calls of `refresh`


class Transforms:
    """The TF tree as of the last `refresh`. It lasts as long as the node. For one thread, whichever.

    A frame's name may start with ROS 1's slash.
    """

    def __init__(self, node: Node) -> None:
        def inbox(topic: str, durability: DurabilityPolicy) -> Inbox[TFMessage]:
            qos = QoSProfile(depth=HISTORY, durability=durability)
            group = Unscheduled()
            return Inbox(
                node.create_subscription(TFMessage, topic, lambda _: None, qos, callback_group=group)
            )

        self._moving = inbox("/tf", DurabilityPolicy.VOLATILE)
        self._static = inbox("/tf_static", DurabilityPolicy.TRANSIENT_LOCAL)
        self._buffer = Buffer()
        self._mountings: dict[tuple[str, str], np.ndarray] = {}

    def refresh(self, ignored: tuple[str, str] | None = None) -> None:
        """Read what has arrived, but for the moving transform whose parent and child are `ignored`."""
        for message in self._static.take_all():
            for transform in message.transforms:
                self._buffer.set_transform_static(transform, "/tf_static")
        for message in self._moving.take_all():
            for transform in message.transforms:
                if (transform.header.frame_id, transform.child_frame_id) != ignored:
                    self._buffer.set_transform(transform, "/tf")

    def forget_motion(self) -> None:
        """For when time has jumped back, since TF refuses what is much older than what it holds."""
        self._buffer.clear()

    def _lookup(self, target: str, source: str, time: Time) -> TransformStamped | None:
        target = target.lstrip("/")
        source = source.lstrip("/")
        if not target or not source:
            return None
        try:
            return self._buffer.lookup_transform(target, source, time)
        except TransformException:
            return None

    def at(self, target: str, source: str, stamp: int = 0) -> np.ndarray | None:
        """target_from_source [4, 4] at a stamp in nanoseconds, or the newest. None if TF does not have it."""
        if target and target.lstrip("/") == source.lstrip("/"):
            return np.eye(4)
        found = self._lookup(target, source, Time(nanoseconds=max(0, stamp)))
        return None if found is None else transform_of(found.transform)

    def newest_stamp(self, target: str, source: str) -> int | None:
        """The stamp up to which the transform is known."""
        found = self._lookup(target, source, Time())
        return None if found is None else stamp_ns(found.header.stamp)

    def mounting(self, target: str, source: str) -> np.ndarray | None:
        """target_from_source for two rigidly joined frames. TF is read only until it has been found."""
        if (target, source) not in self._mountings:
            self.refresh()
            if (found := self.at(target, source)) is not None:
                self._mountings[target, source] = found
        return self._mountings.get((target, source))

    def forget_mountings(self) -> None:
        """Have `mounting` ask TF again."""
        self._mountings.clear()

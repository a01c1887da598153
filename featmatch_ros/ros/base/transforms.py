"""TF look-ups as matrices, and the shape of the tree."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rclpy.subscription import Subscription
from rclpy.time import Time
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer, TransformException

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.inbox import Inbox, Unscheduled
from featmatch_ros.ros.messages import transform_of
from featmatch_ros.sensors.clock import SECOND

HISTORY = 400  # messages that may arrive on either topic between two calls of `refresh`
MAX_EXTRAPOLATION = SECOND // 4  # by which a stamp may be newer than a moving transform's last
ENCAPSULATION = 4  # bytes at the start of a serialised message, which the middleware may rewrite


class Joint(NamedTuple):
    """The last transform that a frame has had from its parent."""

    parent: str
    stamp: int | None  # None for a static one
    heard_at: float  # on the monotonic clock


class TransformTree:
    """For one thread, whichever. Stamps are nanoseconds, and a frame's name may start with ROS 1's slash."""

    def __init__(self) -> None:
        self.version = 0  # rises when a static transform or the tree's shape changes
        self._buffer = Buffer()
        self._joints: dict[str, Joint] = {}  # by their children
        self._moves: dict[tuple[str, str], bool | None] = {}  # None for frames that nothing joins

    def add(self, transform: TransformStamped, is_static: bool = False) -> None:
        """Take one transform in."""
        (self._buffer.set_transform_static if is_static else self._buffer.set_transform)(transform, "tf")
        child, parent = transform.child_frame_id.lstrip("/"), transform.header.frame_id.lstrip("/")
        before = self._joints.get(child)
        stamp = None if is_static else stamp_ns(transform.header.stamp)
        self._joints[child] = Joint(parent, stamp, time.monotonic())
        if is_static or before is None or before.parent != parent or before.stamp is None:
            self._note_change()

    def _note_change(self) -> None:
        self.version += 1
        self._moves.clear()

    def forget_motion(self) -> None:
        """For when time has jumped back, since TF refuses what is much older than what it holds."""
        self._buffer.clear()
        self._joints = {child: joint for child, joint in self._joints.items() if joint.stamp is None}
        self._note_change()

    def lineage(self, frame: str, holds: Callable[[Joint], bool] = bool) -> list[str]:
        """The frame and its ancestors up to the root, or up to a joint that no longer `holds`."""
        frames = [frame.lstrip("/")]
        while (joint := self._joints.get(frames[-1])) and joint.parent not in frames and holds(joint):
            frames.append(joint.parent)
        return frames

    def moves(self, target: str, source: str) -> bool | None:
        """Whether a joint between two frames is not static. None if nothing joins them."""
        if (target, source) not in self._moves:
            ones, others = set(self.lineage(target)), set(self.lineage(source))
            is_joined = bool(target and ones & others)
            self._moves[target, source] = (
                any(self._joints[child].stamp is not None for child in ones ^ others) if is_joined else None
            )
        return self._moves[target, source]

    def _lookup(self, target: str, source: str, stamp: int) -> TransformStamped | None:
        if self.moves(target, source) is None:
            return None
        try:
            return self._buffer.lookup_transform(
                target.lstrip("/"), source.lstrip("/"), Time(nanoseconds=max(0, stamp))
            )
        except TransformException:
            return None

    def at(self, target: str, source: str, stamp: int = 0) -> np.ndarray | None:
        """target_from_source [4, 4] at a stamp, or the newest. None if TF does not have it."""
        if target and target.lstrip("/") == source.lstrip("/"):
            return np.eye(4)
        found = self._lookup(target, source, stamp)
        return None if found is None else transform_of(found.transform)

    def newest_stamp(self, target: str, source: str) -> int | None:
        """The stamp up to which a moving transform is known."""
        found = self._lookup(target, source, 0) if self.moves(target, source) else None
        return None if found is None else stamp_ns(found.header.stamp)

    def carried_to(self, target: str, source: str, stamp: int) -> np.ndarray | None:
        """As `at`, but the last motion is carried on for a moment, so that a frame need not wait for TF."""
        if not self.moves(target, source):
            return self.at(target, source)
        found = self._lookup(target, source, 0)
        if found is None or stamp - (newest := stamp_ns(found.header.stamp)) > MAX_EXTRAPOLATION:
            return None
        if stamp < newest:
            return self.at(target, source, stamp)
        last = transform_of(found.transform)
        earlier = self.at(target, source, newest - (stamp - newest))
        return last if earlier is None else np.asarray(last @ inverse(earlier) @ last)


class Transforms(TransformTree):
    """What other nodes broadcast, as of the last `refresh`. It lasts as long as the node."""

    def __init__(self, node: Node) -> None:
        def subscribe(topic: str, durability: DurabilityPolicy) -> Subscription:
            qos = QoSProfile(depth=HISTORY, durability=durability)
            return node.create_subscription(
                TFMessage, topic, lambda _: None, qos, callback_group=Unscheduled()
            )

        super().__init__()
        self._moving = Inbox[TFMessage](subscribe("/tf", DurabilityPolicy.VOLATILE))
        self._static = Inbox[TFMessage](subscribe("/tf_static", DurabilityPolicy.TRANSIENT_LOCAL))
        self._own: dict[bytes, None] = {}  # the node's last broadcasts, in order
        self._mountings: dict[tuple[str, str], np.ndarray] = {}

    def skip(self, serialised: bytes) -> None:
        """The node broadcasts this message itself, so it is left out when it comes back."""
        self._own[serialised[ENCAPSULATION:]] = None
        if len(self._own) > HISTORY:
            del self._own[next(iter(self._own))]

    def refresh(self) -> None:
        """Read what has arrived."""
        for inbox in (self._static, self._moving):
            for serialised in inbox.take_serialised():
                if serialised[ENCAPSULATION:] not in self._own:
                    for transform in deserialize_message(serialised, TFMessage).transforms:
                        self.add(transform, is_static=inbox is self._static)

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

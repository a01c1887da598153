"""Wheel odometry, from TF or from the `wheel_odom` topic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Transform, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import exp
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.base.inbox import Inbox, Unscheduled
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.transforms import HISTORY, MAX_EXTRAPOLATION, TransformTree
from featmatch_ros.ros.messages import transform_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.sensors.clock import SECOND, has_jumped_back

TOPIC = "wheel_odom"
FRAMES = "fixed", "child"  # in the topic's own tree


class WheelInput:
    """Hands every message of the topic to a sink. Lasts from activate to deactivate."""

    def __init__(self, node: ManagedNode[Any], sink: Callable[[Odometry], None]) -> None:
        self.topic: str = node.resolve_topic_name(TOPIC)
        self.is_remapped = self.topic != node.resolve_topic_name(TOPIC, only_expand=True)
        if self.topic == node.resolve_topic_name("odom"):
            raise InputError(
                f"the wheels and this node would both publish on {self.topic}. Give the wheels' topic "
                "another name, or ours with the launch argument odom_topic"
            )
        self._sink = sink
        qos = QoSProfile(depth=HISTORY, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._inbox = Inbox[Odometry](
            node.subscribe(Odometry, TOPIC, lambda _: None, qos, callback_group=Unscheduled())
        )

    def read(self) -> None:
        """Pass on the messages that have arrived."""
        for message in self._inbox.take_all():
            self._sink(message)


class Wheels:
    """The base's pose in `guess_frame`, or else in the topic's fixed frame. Stamps are nanoseconds."""

    def __init__(self, transforms: TransformTree, settings: OdometrySettings) -> None:
        self.is_expected = bool(settings.guess_frame)
        self._transforms = transforms
        self._guess_frame, self._base = settings.guess_frame, settings.base_frame
        self._messages = TransformTree()
        self._child = self._base  # the frame whose pose the messages give
        self._newest: int | None = None  # of the messages
        self._integrated = np.eye(4)

    def add(self, message: Odometry) -> None:
        """A message whose pose stays at the origin gives its twist alone, which is then integrated."""
        stamp = stamp_ns(message.header.stamp)
        p, q = message.pose.pose.position, message.pose.pose.orientation
        v, w = message.twist.twist.linear, message.twist.twist.angular
        self.is_expected = True
        if self._newest is not None and has_jumped_back(self._newest, stamp):
            self._messages.forget_motion()
            self._newest = None
        has_pose = any((p.x, p.y, p.z, q.x, q.y, q.z))
        numbers = (p.x, p.y, p.z, q.x, q.y, q.z, q.w) if has_pose else (v.x, v.y, v.z, w.x, w.y, w.z)
        if (self._newest is not None and stamp <= self._newest) or not math.isfinite(sum(numbers)):
            return
        if has_pose:
            transform = Transform(translation=Vector3(x=p.x, y=p.y, z=p.z), rotation=q)
            self._integrated = np.eye(4)
        else:
            interval = 0 if self._newest is None else min(stamp - self._newest, MAX_EXTRAPOLATION)
            self._integrated = self._integrated @ exp(np.array(numbers) * interval / SECOND)
            transform = transform_message(self._integrated)
        header = Header(stamp=message.header.stamp, frame_id=FRAMES[0])
        self._messages.add(TransformStamped(header=header, child_frame_id=FRAMES[1], transform=transform))
        self._newest, self._child = stamp, message.child_frame_id or self._base

    @property
    def newest_stamp(self) -> int | None:
        """That of the wheels' last pose."""
        return (
            self._transforms.newest_stamp(self._guess_frame, self._base)
            if self._guess_frame
            else self._newest
        )

    def pose(self, stamp: int) -> np.ndarray | None:
        """fixed_from_base [4, 4]. A frame does not wait for the wheels: their last motion is carried on."""
        if self._guess_frame:
            moves = self._transforms.moves(self._guess_frame, self._base)
            return self._transforms.carried_to(self._guess_frame, self._base, stamp) if moves else None
        if self._newest is None:
            return None
        fixed_from_child = self._messages.carried_to(*FRAMES, stamp)
        child_from_base = self._transforms.at(self._child, self._base)
        if fixed_from_child is None or child_from_base is None:
            return None
        return np.asarray(fixed_from_child @ child_from_base)

    @property
    def why_absent(self) -> str:
        """For when `pose` gives none."""
        if self._guess_frame:
            return f"no wheel odometry: TF has no {self._guess_frame} to {self._base} at present"
        if self._transforms.moves(self._child, self._base) is None:
            return f"no wheel odometry: it is that of '{self._child}', which TF does not join to {self._base}"
        return f"no wheel odometry: {TOPIC} has no message for the images' stamps. Check its name and clock"

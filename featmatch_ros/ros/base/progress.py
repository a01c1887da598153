"""The topic on which a lossless node tells a player how far it has got."""

from collections.abc import Mapping
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.ros.base.lifecycle import ManagedNode

PROGRESS_QOS = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def progress_topic(image_topic: str) -> str:
    """It lies below the image's topic, so that a player finds it by that name alone."""
    return f"{image_topic}/progress"


class ProgressOutput:
    """One camera's publisher, from configure to cleanup. `inputs` has its topics by their usual names."""

    def __init__(self, node: ManagedNode[Any], inputs: Mapping[str, str]) -> None:
        self._publisher = node.advertise(msg.Progress, progress_topic(inputs["image"]), PROGRESS_QOS)
        self._node = node.get_fully_qualified_name()
        self._inputs = [f"{name}:={topic}" for name, topic in inputs.items()]

    @property
    def has_player(self) -> bool:
        """Whether anything follows the node's pace. Any thread may ask."""
        return bool(self._publisher.get_subscription_count())

    def announce(self, is_active: bool) -> None:
        """Say that the node has subscribed to everything, or that it no longer listens."""
        self._publisher.publish(msg.Progress(node=self._node, is_active=is_active, inputs=self._inputs))

    def finished(self, header: Header, problem: str = "") -> None:
        """Say that a frame has been answered, or why it has not."""
        self._publisher.publish(
            msg.Progress(header=header, node=self._node, is_active=True, problem=problem, inputs=self._inputs)
        )

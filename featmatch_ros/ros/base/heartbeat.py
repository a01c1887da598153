"""The heartbeat without which Nav2's lifecycle manager gives a node up."""

import uuid

from rclpy.node import Node
from std_msgs.msg import Header

try:
    from bond.msg import Status
except ImportError:  # then Nav2 is not installed either
    Status = None

PERIOD = 0.5  # seconds. The manager waits 2 for the first beat, and 4 for each later one
TIMEOUT = 4.0


class Heartbeat:
    """Our end of a bond that is named after the node, for one activation. For the executor's thread.

    The node goes on if the manager dies, so nothing listens to the other end, as bondpy would.
    """

    is_available = Status is not None

    def __init__(self, node: Node) -> None:
        self._node = node
        self._instance = str(uuid.uuid4())
        self._publisher = node.create_publisher(Status, "bond", 5)

    def beat(self, is_active: bool = True) -> None:
        """Publish one status."""
        status = Status(header=Header(stamp=self._node.get_clock().now().to_msg()), active=is_active)
        status.id = self._node.get_name()
        status.instance_id = self._instance
        status.heartbeat_period = PERIOD
        status.heartbeat_timeout = TIMEOUT
        self._publisher.publish(status)

    def close(self) -> None:
        """Break the bond."""
        self.beat(is_active=False)
        self._node.destroy_publisher(self._publisher)

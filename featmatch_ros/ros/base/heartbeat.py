"""The heartbeat without which Nav2's lifecycle manager gives a node up."""

import threading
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
    """Our end of a bond that is named after the node, for one activation.

    It beats on a thread of its own, since a service such as `save_places` may hold the executor's for longer
    than the manager waits. The node goes on if the manager dies, so nothing listens to the other end.
    """

    is_available = Status is not None

    def __init__(self, node: Node) -> None:
        self._node = node
        self._instance = str(uuid.uuid4())
        self._publisher = node.create_publisher(Status, "bond", 5)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="featmatch bond", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closed.wait(PERIOD):
            self._beat(is_active=True)

    def _beat(self, is_active: bool) -> None:
        status = Status(header=Header(stamp=self._node.get_clock().now().to_msg()), active=is_active)
        status.id = self._node.get_name()
        status.instance_id = self._instance
        status.heartbeat_period = PERIOD
        status.heartbeat_timeout = TIMEOUT
        self._publisher.publish(status)

    def close(self) -> None:
        """Break the bond."""
        self._closed.set()
        self._thread.join()
        self._beat(is_active=False)
        self._node.destroy_publisher(self._publisher)

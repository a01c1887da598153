"""The `front_end` program: the matcher node and the odometry node in one process."""

from typing import Any

from featmatch_ros.ros.base.lifecycle import ManagedNode, spin
from featmatch_ros.ros.matcher.node import MatcherNode
from featmatch_ros.ros.odometry.node import OdometryNode


def _nodes() -> list[ManagedNode[Any]]:
    odometry = OdometryNode()
    return [MatcherNode(odometry), odometry]


def main() -> int:
    """The `front_end` program."""
    return spin(_nodes)

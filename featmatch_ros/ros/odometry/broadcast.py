"""The node's part of the TF tree, in which a frame has only one parent."""

import time
from functools import partial

import numpy as np
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.io import cdr
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.transforms import MAX_EXTRAPOLATION, Joint, Transforms
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.sensors.clock import SECOND

OWNERSHIP = 2  # seconds for which a frame of REP 105 stays another node's after its last broadcast
RESTORATION = Duration(seconds=5)  # for which our copy of another node's static transform is on offer
ODOM_IS_TAKEN = (
    "another node broadcasts {} to {}, so this one does not. If that is the wheels, turn their TF off and "
    "give their topic as wheel_odom, or rename their frame and give it as guess_frame. If it is meant to, "
    "set publish_tf to false"
)
MAP_IS_TAKEN = (
    "another node locates the robot in TF, so this one does not broadcast {} to {}. Stop that node, or make "
    "map_frame empty"
)


class Broadcaster:
    """From configure to cleanup. For one thread at a time. Stamps are nanoseconds.

    It hangs the root of the robot's tree under `odom_frame`, such that the chain ends at our pose. That root
    is the base, or `base_footprint`, or the wheels' fixed frame while they broadcast. What another node
    has joined already is left to it.
    """

    def __init__(self, node: ManagedNode[OdometrySettings], transforms: Transforms) -> None:
        self._parameters = node.parameters
        self._transforms = transforms
        self._publisher = node.advertise(TFMessage, "/tf", 100)
        fleeting = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL, lifespan=RESTORATION)
        self._static = node.advertise(TFMessage, "/tf_static", fleeting)
        self._child = ""  # the frame that was last hung under odom

    def _holds(self, stamp: int, joint: Joint) -> bool:
        if joint.stamp is None or stamp - joint.stamp <= MAX_EXTRAPOLATION:
            return True
        settings = self._parameters.current
        is_recent = min((stamp - joint.stamp) / SECOND, time.monotonic() - joint.heard_at) < OWNERSHIP
        return is_recent and joint.parent in (settings.odom_frame, settings.map_frame)

    def send(
        self, stamp: int, frame: str, odom_from_frame: np.ndarray, map_from_frame: np.ndarray | None
    ) -> str:
        """Broadcast the poses [4, 4] of the base, or of its stand-in. Gives what it has had to leave out."""
        settings, transforms = self._parameters.current, self._transforms
        odom, holds = settings.odom_frame, partial(self._holds, stamp)
        lineage, above_odom = transforms.lineage(frame, holds), transforms.lineage(odom, holds)
        is_joined = lineage[-1] == above_odom[-1]
        self._restore_parent()
        links, problems = [], []
        if settings.publish_tf and is_joined:
            problems.append(ODOM_IS_TAKEN.format(odom, frame))
        elif settings.publish_tf:
            self._child, odom_from_child = self._root_pose(stamp, lineage, odom_from_frame)
            links.append(cdr.Link(odom, self._child, odom_from_child))
        if map_from_frame is not None and settings.map_frame:
            in_tf = transforms.carried_to(odom, frame, stamp) if is_joined else odom_from_frame
            if len(above_odom) > 1 or settings.map_frame in lineage:
                problems.append(MAP_IS_TAKEN.format(settings.map_frame, odom))
            elif in_tf is not None:
                links.append(cdr.Link(settings.map_frame, odom, map_from_frame @ inverse(in_tf)))
        if links:
            message = cdr.serialised_transforms(stamp, links)
            transforms.skip(message)
            self._publisher.publish(message)
        return " | ".join(problems)

    def _restore_parent(self) -> None:
        """Repeat a static transform that has come late for our child.

        A listener that had it before we did has lost it to our last broadcast, and would never get it again.
        """
        child, *above = self._transforms.lineage(self._child, lambda joint: joint.stamp is None)
        if above and (parent_from_child := self._transforms.at(above[0], child)) is not None:
            self._static.publish(cdr.serialised_transforms(0, [cdr.Link(above[0], child, parent_from_child)]))
            self._child = ""

    def _root_pose(self, stamp: int, lineage: list[str], pose: np.ndarray) -> tuple[str, np.ndarray]:
        """The highest frame whose place TF has at this stamp, and its pose in odom [4, 4]."""
        for root in reversed(lineage[1:]):
            if (root_from_frame := self._transforms.carried_to(root, lineage[0], stamp)) is not None:
                return root, pose @ inverse(root_from_frame)
        return lineage[0], pose

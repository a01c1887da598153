"""The robot in the map of the matcher in this process, in ROS's terms."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped

from featmatch_ros.geometry.se3 import adjoint, inverse
from featmatch_ros.io import cdr
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.odometry.waypoint import Waypoint
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.places.status import MapPose
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.mounting import Mounting
from featmatch_ros.sensors.clock import SECOND


class InMap(NamedTuple):
    """Where the base is in the map."""

    transform: np.ndarray  # map_from_base [4, 4]
    covariance: np.ndarray  # [6, 6], along the map's fixed axes
    is_guessed: bool
    mounting: Mounting  # whose `origin` is the library's map frame in ours


class MapFrame:
    """From configure to cleanup. For one thread at a time.

    The library's map is in the first optical frame of the run that began it. Ours is that run's odom frame,
    and the map keeps the transform between them, so that it stays put when a camera is mounted otherwise.
    """

    def __init__(self, node: ManagedNode[OdometrySettings], mapper: Callable[[], Mapper | None]) -> None:
        self.last: InMap | None = None  # at the last pose
        self.mapper = mapper
        self._parameters = node.parameters
        self._publisher = node.advertise(PoseWithCovarianceStamped, "map_pose", 100)
        self._hint: tuple[np.ndarray, np.ndarray] | None = None

    def hint(self, map_from_base: np.ndarray, covariance: np.ndarray) -> None:
        """Say about where the base is [4, 4]. That waits for the next pose, and so for a mounting."""
        self._hint = map_from_base, covariance

    def locate(self, pose: Pose, mounting: Mounting, waypoint: Callable[[], Waypoint | None]) -> InMap | None:
        """For a frame's pose, or one that is predicted from the odometry's last `waypoint`."""
        self.last = None
        if (mapper := self.mapper()) is None:
            return None
        origin = mapper.world_from_map
        in_map = Mounting(mounting.base_from_camera, mounting.origin if origin is None else origin)
        if self._hint:
            mapper.hint(*in_map.of_camera(*self._hint))
            self._hint = None
        if (found := mapper.pose_at(waypoint())) is None:
            return None
        if origin is None and not mounting.stand_in:
            mapper.world_from_map = mounting.origin
        base = in_map.of_base(_carried(found, pose))
        self.last = InMap(base.transform, base.covariance, found.is_guessed, in_map)
        return self.last

    def publish(self, stamp: int, found: InMap) -> None:
        """`map_pose`."""
        header = cdr.Header(stamp, self._parameters.current.map_name)
        self._publisher.publish(cdr.serialised_pose(header, found.transform, found.covariance))


def _carried(found: MapPose, pose: Pose) -> Pose:
    """An odometry's pose in the map. It may be later than the one that was `found`."""
    transform, covariance = found.map_from_odom.dot(pose.transform), found.covariance
    if seconds := (pose.stamp_ns - found.stamp_ns) / SECOND:
        back = adjoint(inverse(transform) @ found.transform)
        covariance = back @ covariance @ back.T + pose.twist_covariance * seconds**2
    return replace(pose, transform=transform, covariance=covariance)

"""All that the odometry node publishes."""

from collections.abc import Callable

import numpy as np
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.io import cdr
from featmatch_ros.odometry.status import State
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.messages import cloud_message, time_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.broadcast import Broadcaster
from featmatch_ros.ros.odometry.map_drawing import MapDrawing
from featmatch_ros.ros.odometry.map_frame import MapFrame
from featmatch_ros.ros.odometry.mounting import BasePose, Mounting
from featmatch_ros.ros.odometry.trail import Trail, Waypoint
from featmatch_ros.sensors.clock import MAX_LATENESS

STATE_COLOURS = {State.TRACKING: 0x30C030, State.COASTING: 0xFF9900, State.LOST: 0xFF2020}  # 0xRRGGBB


class Outputs:
    """The publishers, from configure to cleanup. For one thread at a time. Stamps are nanoseconds."""

    def __init__(
        self, node: ManagedNode[OdometrySettings], transforms: Transforms, mapper: Callable[[], Mapper | None]
    ) -> None:
        self._parameters = node.parameters
        self._odom = node.advertise(Odometry, "odom", 100)
        self._status = node.advertise(msg.OdometryStatus, "odom/status", 100)
        self.tf = Broadcaster(node, transforms)
        self.map = MapFrame(node, mapper)
        self._map_drawing = MapDrawing(node)
        self._landmarks = node.advertise(PointCloud2, "landmarks", 1)
        self._path = node.advertise(Path, "path", 1)
        self._path_states = node.advertise(PointCloud2, "path/states", 1)
        self._trail = Trail()
        self._path_is_new = False
        self._path_subscribers = 0, 0

    @property
    def settings(self) -> OdometrySettings:
        """The node's, as they are now."""
        return self._parameters.current

    def _header(self, stamp: int) -> Header:
        return Header(stamp=time_message(stamp), frame_id=self._parameters.current.odom_frame)

    def publish_odom(self, stamp: int, frame: str, pose: BasePose) -> None:
        """`odom`, whose child is `frame`."""
        header = cdr.Header(stamp, self._parameters.current.odom_frame)
        self._odom.publish(cdr.serialised_odometry(header, frame, *pose))

    def add_to_path(self, stamp: int, odom_from_base: np.ndarray, state: State) -> None:
        """A pose that is older than the path's end is left out, unless time has jumped back."""
        waypoints = self._trail.waypoints
        if waypoints and 0 < waypoints[-1].stamp_ns - stamp <= MAX_LATENESS:
            return
        self._trail.add(Waypoint(stamp, odom_from_base, state))
        self._path_is_new = True

    def mark_loss(self) -> None:
        """The odometry was lost after the path's end."""
        self._trail.mark_loss()
        self._path_is_new = True

    def publish_status(self, stamp: int, state: State, inliers: int, reason: str) -> None:
        """`odom/status`."""
        header = cdr.Header(stamp, self._parameters.current.odom_frame)
        self._status.publish(cdr.serialised_status(header, str(state), inliers, reason))

    @property
    def wants_landmarks(self) -> bool:
        """Whether anyone would get them."""
        return bool(self._landmarks.get_subscription_count())

    def publish_landmarks(self, stamp: int, landmarks: np.ndarray, mounting: Mounting) -> None:
        """`landmarks` [N, 3] are in the first optical frame."""
        to_odom = mounting.origin
        self._landmarks.publish(
            cloud_message(self._header(stamp), landmarks @ to_odom[:3, :3].T + to_odom[:3, 3])
        )

    def clear_path(self) -> None:
        """For when the pose jumps."""
        self._trail = Trail()

    def draw_map(self) -> None:
        """While the robot is located in one."""
        mapper, waypoints = self.map.mapper(), self._trail.waypoints
        if mapper is not None and self.map.last and waypoints:
            self._map_drawing.update(mapper, waypoints[-1].stamp_ns, self.map.last.mounting)

    def publish_path(self) -> None:
        """`path` and `path/states`, if they have changed or have gained a subscriber."""
        subscribers = self._path.get_subscription_count(), self._path_states.get_subscription_count()
        is_due = self._path_is_new or subscribers != self._path_subscribers
        self._path_is_new = False
        self._path_subscribers = subscribers
        waypoints = self._trail.waypoints
        if not is_due or not waypoints:
            return
        header = self._header(waypoints[-1].stamp_ns)
        if subscribers[0]:
            poses = [(each.stamp_ns, each.pose) for each in waypoints]
            self._path.publish(
                cdr.serialised_path(cdr.Header(waypoints[-1].stamp_ns, header.frame_id), poses)
            )
        if subscribers[1]:
            points = np.array([each.pose[:3, 3] for each in waypoints])
            colours = [STATE_COLOURS[each.state] for each in waypoints]
            self._path_states.publish(cloud_message(header, points, colours))

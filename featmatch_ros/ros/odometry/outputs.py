"""All that the odometry node publishes."""

import array

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.io import cdr
from featmatch_ros.odometry.status import State
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.base.transforms import Transforms
from featmatch_ros.ros.messages import pose_message, time_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.broadcast import Broadcaster
from featmatch_ros.ros.odometry.mounting import BasePose, Mounting
from featmatch_ros.ros.odometry.trail import Trail, Waypoint
from featmatch_ros.sensors.clock import MAX_LATENESS

STATE_COLOURS = {State.TRACKING: 0x30C030, State.COASTING: 0xFF9900, State.LOST: 0xFF2020}  # 0xRRGGBB


def cloud_message(header: Header, points: np.ndarray, colours: list[int] | None = None) -> PointCloud2:
    """Points [N, 3]. By PCL's convention, a colour's bytes travel in a field that claims to be a float."""
    names = ["x", "y", "z"]
    rows = points.astype("<f4")
    if colours is not None:
        names.append("rgb")
        rows = np.column_stack([rows, np.array(colours, "<u4").view("<f4")])
    message = PointCloud2(header=header, height=1, width=len(rows), is_dense=True)
    message.fields = [
        PointField(name=name, offset=4 * n, datatype=PointField.FLOAT32, count=1)
        for n, name in enumerate(names)
    ]
    message.point_step = 4 * len(names)
    message.row_step = rows.nbytes
    message.data = array.array("B", rows.tobytes())
    return message


class Outputs:
    """The publishers, from configure to cleanup. For one thread at a time. Stamps are nanoseconds."""

    def __init__(self, node: ManagedNode[OdometrySettings], transforms: Transforms) -> None:
        self._parameters = node.parameters
        self._odom = node.advertise(Odometry, "odom", 100)
        self._status = node.advertise(msg.OdometryStatus, "odom/status", 100)
        self._tf = Broadcaster(node, transforms)
        self._landmarks = node.advertise(PointCloud2, "landmarks", 1)
        self._path = node.advertise(Path, "path", 1)
        self._path_states = node.advertise(PointCloud2, "path/states", 1)
        self._trail = Trail()
        self._path_poses: dict[Waypoint, PoseStamped] = {}  # kept, since frames wait while they are made
        self._path_is_new = False
        self._path_subscribers = 0, 0

    def _header(self, stamp: int) -> Header:
        return Header(stamp=time_message(stamp), frame_id=self._parameters.current.odom_frame)

    def publish_pose(self, stamp: int, pose: BasePose, mounting: Mounting) -> str:
        """`odom` and TF. Gives why TF is left to another node, if it is."""
        settings = self._parameters.current
        frame = mounting.stand_in or settings.base_frame
        self._odom.publish(cdr.serialised_odometry(cdr.Header(stamp, settings.odom_frame), frame, *pose))
        self._tf.send(stamp, frame, pose.transform)
        return self._tf.problem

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

    def _stamped(self, waypoint: Waypoint) -> PoseStamped:
        header = self._header(waypoint.stamp_ns)
        return PoseStamped(header=header, pose=pose_message(waypoint.pose))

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
            self._path_poses = {each: self._path_poses.get(each) or self._stamped(each) for each in waypoints}
            self._path.publish(Path(header=header, poses=list(self._path_poses.values())))
        if subscribers[1]:
            points = np.array([each.pose[:3, 3] for each in waypoints])
            colours = [STATE_COLOURS[each.state] for each in waypoints]
            self._path_states.publish(cloud_message(header, points, colours))

"""The map for RViz: the corrected path, the places, their loops and their names."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from nav_msgs.msg import Path
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from featmatch_ros.io import cdr
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.messages import cloud_message, time_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.mounting import Mounting
from featmatch_ros.ros.odometry.trail import MAX_POSES

POINTS_PER_LOOP = 16
NAMES = "places/"  # starts the TF frame of each named place


class MapDrawing:
    """From configure to cleanup. It has a thread of its own, since the map may be busy for seconds."""

    def __init__(self, node: ManagedNode[OdometrySettings]) -> None:
        self._parameters = node.parameters
        self._path = node.advertise(Path, "map_path", 1)
        self._places = node.advertise(PointCloud2, "map_places", 1)
        self._loops = node.advertise(PointCloud2, "map_loops", 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._names = node.advertise(TFMessage, "/tf_static", latched)
        self._thread = ThreadPoolExecutor(1, "featmatch drawing")
        node.configured.callback(self._thread.shutdown)
        self._job: Future[None] | None = None
        self._drawn: tuple[int, ...] = ()  # the map, its version, and the numbers of subscribers
        self._sent_names = b""

    def update(self, mapper: Mapper, stamp: int, mounting: Mounting) -> None:
        """Start on a drawing, unless one is in hand. `mounting` is the camera's in the map."""
        if self._job is None or self._job.done():
            if self._job:
                self._job.result()
            self._job = self._thread.submit(self._draw, mapper, stamp, mounting)

    def _draw(self, mapper: Mapper, stamp: int, mounting: Mounting) -> None:
        counts = (each.get_subscription_count() for each in (self._places, self._loops))
        if (state := (id(mapper), mapper.version, *counts)) != self._drawn:
            self._drawn = state
            self._draw_outline(mapper, stamp, mounting.origin)
        if self._path.get_subscription_count():
            stamps, transforms = mapper.trajectory()
            kept = np.linspace(0, len(stamps) - 1, min(len(stamps), MAX_POSES)).round().astype(int)
            poses = [(int(stamps[n]), mounting.base_pose(transforms[n])) for n in kept]
            self._path.publish(
                cdr.serialised_path(cdr.Header(stamp, self._parameters.current.map_name), poses)
            )

    def _draw_outline(self, mapper: Mapper, stamp: int, origin: np.ndarray) -> None:
        settings, outline = self._parameters.current, mapper.outline()
        header = Header(stamp=time_message(stamp), frame_id=settings.map_name)
        loops = np.linspace(outline.loops[:, 0], outline.loops[:, 1], POINTS_PER_LOOP).reshape(-1, 3)
        for publisher, points in ((self._places, outline.poses[:, :3, 3]), (self._loops, loops)):
            if publisher.get_subscription_count():
                publisher.publish(cloud_message(header, points @ origin[:3, :3].T + origin[:3, 3]))
        links = [
            cdr.Link(settings.map_frame, NAMES + name, origin @ pose) for name, pose in outline.names.items()
        ]
        names = cdr.serialised_transforms(0, links)
        if links and settings.map_frame and names != self._sent_names:
            self._sent_names = names
            self._names.publish(names)

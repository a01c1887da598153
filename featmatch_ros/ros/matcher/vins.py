"""Publishes tracks in the form that the VINS-Mono and VINS-Fusion estimators read."""

import numpy as np
from geometry_msgs.msg import Point32
from sensor_msgs.msg import ChannelFloat32, PointCloud
from std_msgs.msg import Bool, Header

from featmatch_ros.ros.base.lifecycle import ManagedNode
from featmatch_ros.ros.matcher.vins_selection import VinsCloud, VinsSelector
from featmatch_ros.ros.messages import packed
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.tracking.tracks import Tracks

FEATURE_TOPIC = "/feature_tracker/feature"
RESTART_TOPICS = {"mono": "/feature_tracker/restart", "fusion": "/vins_restart"}
# They are read by position. Given six, VINS-Fusion reads nine.
CHANNELS = {
    "mono": ["id", "u", "v", "vx", "vy"],
    "fusion": ["id", "camera", "u", "v", "vx", "vy", "gx", "gy", "gz"],
}


def cloud_message(header: Header, cloud: VinsCloud, flavour: str) -> PointCloud:
    """A cloud as the "mono" or the "fusion" estimator reads it."""
    columns = {"id": cloud.ids, "camera": cloud.cameras}
    columns["u"], columns["v"] = cloud.pixels.T
    columns["vx"], columns["vy"] = cloud.velocities.T
    zeros = np.zeros(len(cloud.ids))
    return PointCloud(
        header=header,
        points=[Point32(x=x, y=y, z=1.0) for x, y in cloud.undistorted.tolist()],
        channels=[
            ChannelFloat32(name=name, values=packed(columns.get(name, zeros))) for name in CHANNELS[flavour]
        ],
    )


class VinsOutput:
    """One camera's cloud and restart topics. Made at configure, when `vins` is not "none"."""

    def __init__(self, node: ManagedNode[MatcherSettings], camera: str) -> None:
        self._parameters = node.parameters
        settings = node.parameters.current
        self._flavour = settings.vins
        root = f"/{camera.strip('/')}" if len(settings.cameras) > 1 else ""
        self._clouds = node.advertise(PointCloud, root + FEATURE_TOPIC, 100)
        self._restarts = node.advertise(Bool, root + RESTART_TOPICS[self._flavour], 10)
        self._selector = VinsSelector(stereo=self._flavour == "fusion")

    def has_subscriber(self) -> bool:
        """Whether anything reads the clouds. Any thread may ask."""
        return bool(self._clouds.get_subscription_count())

    def reset(self) -> None:
        """Tell the estimator that ids start anew."""
        self._selector.reset()
        self._send_restart()

    def publish(self, header: Header, tracks: Tracks) -> None:
        """Send this frame's restart or cloud, if either is due."""
        cloud = None
        if self.has_subscriber():
            settings = self._parameters.current
            cloud = self._selector.select(tracks, settings.vins_max_features, settings.vins_rate)
        self._send_restart()
        if cloud is not None:
            self._clouds.publish(cloud_message(header, cloud, self._flavour))

    def _send_restart(self) -> None:
        """It stays due until it has a subscriber: a node that has just started may not have found one yet."""
        if self._selector.restart_due and self._restarts.get_subscription_count():
            self._selector.restart_due = False
            self._restarts.publish(Bool(data=True))

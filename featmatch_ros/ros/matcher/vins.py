"""Tracks in the form that the VINS-Mono and VINS-Fusion estimators read."""

import numpy as np
from geometry_msgs.msg import Point32
from sensor_msgs.msg import ChannelFloat32, PointCloud
from std_msgs.msg import Header

from featmatch_ros.frontend.results import Tracks
from featmatch_ros.ros.messages import packed

FEATURE_TOPIC = "/feature_tracker/feature"
RESTART_TOPICS = {"mono": "/feature_tracker/restart", "fusion": "/vins_restart"}
# They are read by position. Given six, VINS-Fusion reads nine.
CHANNELS = {
    "mono": ["id", "u", "v", "vx", "vy"],
    "fusion": ["id", "camera", "u", "v", "vx", "vy", "gx", "gy", "gz"],
}
ID_LIMIT = 1 << 24  # ids travel as float32


def point_cloud(header: Header, tracks: Tracks, flavour: str, limit: int) -> PointCloud:
    """The oldest tracks that have been seen at least twice. All of camera 0 come before camera 1."""
    left = np.flatnonzero(tracks.ages > 0)[:limit]
    right = left[tracks.has_right[left] & (flavour == "fusion") & (tracks.left_from_right is not None)]

    def both(name: str) -> np.ndarray:
        return np.vstack([getattr(tracks, name)[left], getattr(tracks.right, name)[right]])

    ids = tracks.ids[np.concatenate([left, right])] % ID_LIMIT
    columns = {"id": ids, "camera": np.arange(len(ids)) >= len(left)}
    columns["u"], columns["v"] = both("points").T
    columns["vx"], columns["vy"] = both("undistorted_velocities").T
    return PointCloud(
        header=header,
        points=[Point32(x=x, y=y, z=1.0) for x, y in both("undistorted").tolist()],
        channels=[
            ChannelFloat32(name=name, values=packed(columns.get(name, np.zeros(len(ids)))))
            for name in CHANNELS[flavour]
        ],
    )

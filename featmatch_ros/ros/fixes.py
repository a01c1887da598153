"""Fixes as messages, from the matcher node to the odometry node.

A `Revisit` has no covariance, so they travel as poses in the place's own optical frame. That frame's name is
the place's stamp in nanoseconds, and the covariance is along its axes.
"""

import re

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_msgs.msg import Header

from featmatch_ros.errors import InputError
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.odometry.anchors import Fix
from featmatch_ros.ros.messages import pose_message, pose_of

TOPIC = "revisits/fixes"
SINCE_TOPIC = "revisits/since"  # from the odometry: the stamp of the oldest place whose pose it knows


def fix_message(stamp: Time, fix: Fix) -> PoseWithCovarianceStamped:
    """`stamp` is the frame's own."""
    to_place = np.kron(np.eye(2), fix.place_from_current[:3, :3])
    message = PoseWithCovarianceStamped(header=Header(stamp=stamp, frame_id=str(fix.place_name)))
    message.pose.pose = pose_message(fix.place_from_current)
    message.pose.covariance = (to_place @ fix.covariance @ to_place.T).ravel()
    return message


def fix_of(message: PoseWithCovarianceStamped) -> Fix:
    """The inverse of `fix_message`."""
    name = message.header.frame_id
    if not re.fullmatch(r"-?[0-9]{1,19}", name):
        raise InputError(f"its frame, '{name}', is no stamp in nanoseconds")
    pose, covariance = pose_of(message.pose)
    to_place = np.kron(np.eye(2), pose[:3, :3])
    return Fix(stamp_ns(message.header.stamp), int(name), pose, to_place.T @ covariance @ to_place, int(name))

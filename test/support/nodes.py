"""What the nodes' tests share."""

import numpy as np
from sensor_msgs.msg import CameraInfo

from featmatch_ros.io.calibration.camera_info import info_fields

FAST = {"model": "builtin", "backend": "cpu", "preset": "fast"}


def points(message):
    return np.column_stack([message.x0, message.y0, message.x1, message.y1])


def send_calibration(probe, *cameras, **changes):
    for side, fields in zip(("", "right/"), info_fields(cameras), strict=False):
        probe.publisher(CameraInfo, f"{side}camera_info").publish(
            CameraInfo(**fields | {"d": fields["d"].tolist()} | changes)
        )
    probe.pause(0.1)

"""What the nodes' tests share."""

import sys

import numpy as np
from geometry_msgs.msg import TransformStamped, Vector3
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from featmatch_ros.ros.messages import transform_message
from tools.probe import header

FAST = {"model": "builtin", "backend": "cpu", "preset": "fast"}


def points(message):
    return np.column_stack([message.x0, message.y0, message.x1, message.y1])


def imu_message(seconds, gyro, accel, frame_id="imu"):
    gyro, accel = (Vector3(x=x, y=y, z=z) for x, y, z in np.array([gyro, accel], float).tolist())
    return Imu(header=header(seconds, frame_id), angular_velocity=gyro, linear_acceleration=accel)


def stamped(parent, child, parent_from_child, seconds=0):
    transform = transform_message(parent_from_child)
    return TransformStamped(header=header(seconds, parent), child_frame_id=child, transform=transform)


def send_static(probe, *joints):
    """Each joint is a parent, a child and parent_from_child."""
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    message = TFMessage(transforms=[stamped(*joint) for joint in joints])
    probe.publisher(TFMessage, "/tf_static", latched, wait=False).publish(message)


def play(probe, bag, names, *flags):
    """Start `featmatch play`. `names` gives its topics new ones in the probe's namespace."""
    remaps = [word for old, new in names.items() for word in ("-r", f"{old}:={probe.namespace}/{new}")]
    return probe.spawn(sys.executable, "-m", "featmatch_ros.cli", "play", bag, *flags, "--ros-args", *remaps)

"""The least that an rclpy node can do: an empty answer to each image. The node benchmark's peer.

Its first argument is the topic: `tracks`, `matches`, or `odom`, for which it takes a right image too.
"""

import contextlib
import sys

import rclpy
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from featmatch_ros import msg
from featmatch_ros.ros.base.process import prepare_for_images

if __name__ == "__main__":
    topic = sys.argv[1]
    kind = {"tracks": msg.Tracks, "matches": msg.Matches, "odom": Odometry}[topic]
    prepare_for_images()
    rclpy.init()
    node = rclpy.create_node("pass_through")
    answers = node.create_publisher(kind, topic, 10)
    node.create_subscription(
        Image,
        "image",
        lambda image: answers.publish(kind(header=image.header)),
        qos_profile_sensor_data,
    )
    if topic == "odom":
        node.create_subscription(Image, "right/image", lambda _: None, qos_profile_sensor_data)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)

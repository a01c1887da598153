"""The least that an rclpy node can do: an empty Matches for each image. The node benchmark's peer."""

import contextlib

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from featmatch_ros import msg
from featmatch_ros.ros.base.process import prepare_for_images

if __name__ == "__main__":
    prepare_for_images()
    rclpy.init()
    node = rclpy.create_node("pass_through")
    answers = node.create_publisher(msg.Matches, "matches", 10)
    node.create_subscription(
        Image,
        "image",
        lambda image: answers.publish(msg.Matches(header=image.header)),
        qos_profile_sensor_data,
    )
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)

"""The matcher and odometry nodes, for a stereo pair, an RGB-D camera, or one camera with an IMU or wheels."""

from launch import LaunchDescription

from featmatch_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(stereo=True, odometry=True)

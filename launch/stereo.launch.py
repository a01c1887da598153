"""The matcher node, for a stereo pair."""

from launch import LaunchDescription

from featmatch_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe(stereo=True)

"""The matcher node, for one camera or several independent ones."""

from launch import LaunchDescription

from featmatch_ros.ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe()

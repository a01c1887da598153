"""A wheeled robot with a front and a rear camera: `map`, `odom` and `base_link` for Nav2."""

from pathlib import Path

from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction

from featmatch_ros.ros.launching import describe

PARAMETERS = Path(get_package_share_directory("featmatch_ros"), "config/wheeled_robot.yaml")
ARGUMENTS = {
    "cameras": ("front,rear", "The cameras' names. {camera} in a topic's argument stands for each."),
    "params_file": (str(PARAMETERS), "The parameters of both nodes."),
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    nodes = describe(stereo=True, odometry=True)
    return LaunchDescription([GroupAction([*declared, *nodes.entities])])

"""A RealSense D435i or D455: its driver, and odometry from its infrared pair and its IMU."""

from pathlib import Path

from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node, PushRosNamespace

from featmatch_ros.ros.base.middleware import profile_environment
from featmatch_ros.ros.launching import describe

CAMERA = "camera/camera"  # the driver's usual namespace and name
PARAMETERS = Path(get_package_share_directory("featmatch_ros"), "config/realsense.yaml")
ARGUMENTS = {
    "driver": ("true", "Start realsense2_camera. false: it runs already, or a bag is played."),
    "params_file": (str(PARAMETERS), "The parameters of the driver and of both nodes."),
    "image": (f"{CAMERA}/infra1/image_rect_raw", "The left infrared image."),
    "right_image": (f"{CAMERA}/infra2/image_rect_raw", "The right infrared image."),
    "imu": (f"{CAMERA}/imu", "The gyro and the accelerometer, united."),
    "tf_topic": ("/tf", "The topic to use as /tf."),
    "tf_static_topic": ("/tf_static", "The topic to use as /tf_static."),
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in ARGUMENTS.items()
    ]
    driver = Node(
        package="realsense2_camera",
        executable="realsense2_camera_node",
        namespace="camera",
        name="camera",
        parameters=[LaunchConfiguration("params_file")],
        remappings=[
            ("/tf", LaunchConfiguration("tf_topic")),
            ("/tf_static", LaunchConfiguration("tf_static_topic")),
        ],
        additional_env=profile_environment(),
        output="screen",
    )
    namespace = PushRosNamespace(LaunchConfiguration("namespace", default=""))
    camera = GroupAction([namespace, driver], condition=IfCondition(LaunchConfiguration("driver")))
    nodes = describe(stereo=True, odometry=True, own_arguments=("driver",))
    return LaunchDescription([GroupAction([*declared, camera, *nodes.entities])])

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message

from featmatch_ros import Pose
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io import cdr
from featmatch_ros.odometry.status import State
from featmatch_ros.ros.odometry.mounting import Mounting
from featmatch_ros.ros.odometry.trail import MAX_POSES, Trail, Waypoint
from support.robot import BASE_FROM_CAMERA


def test_covariances_are_those_of_the_perturbed_message():
    """The pose's is along odom's fixed axes, and the twist's along the base's."""
    mounting = Mounting(BASE_FROM_CAMERA)
    transform = rigid(np.array([0.3, -1.1, 0.2]), np.array([4, 1, 7]))
    error = 1e-6 * np.array([1, -2, 3, 4, 2, -3])
    spread = np.outer(error, error)
    pose = Pose(0, transform, spread, error, spread, State.TRACKING, inliers=0, restarted=False)
    serialised = cdr.serialised_odometry(cdr.Header(1, "odom"), "base_link", *mounting.of_base(pose))
    message = deserialize_message(serialised, Odometry)

    base = mounting.base_pose(transform)
    moved = mounting.base_pose(transform @ rigid(error[3:], error[:3]))
    turn = moved[:3, :3] @ base[:3, :3].T
    in_odom = np.r_[moved[:3, 3] - base[:3, 3], turn[2, 1], turn[0, 2], turn[1, 0]]
    in_base = np.r_[base[:3, :3].T @ in_odom[:3], base[:3, :3].T @ in_odom[3:]]
    linear, angular = message.twist.twist.linear, message.twist.twist.angular
    assert message.pose.covariance == pytest.approx(np.outer(in_odom, in_odom).ravel(), abs=1e-15)
    assert message.twist.covariance == pytest.approx(np.outer(in_base, in_base).ravel(), abs=1e-15)
    assert [linear.x, linear.y, linear.z, angular.x, angular.y, angular.z] == pytest.approx(
        in_base, abs=1e-10
    )


def test_the_path_is_bounded_and_keeps_both_ends_and_a_stop_adds_nothing():
    trail = Trail()
    metres = np.r_[np.arange(5000) / 20, np.full(3000, 250)]
    for stamp, x in enumerate(metres):
        trail.add(Waypoint(stamp, rigid(np.eye(3), np.array([x, 0, 0])), State.TRACKING))
    kept = [each.pose[0, 3] for each in trail.waypoints]
    assert MAX_POSES / 2 <= len(kept) <= MAX_POSES
    assert (trail.waypoints[0].stamp_ns, trail.waypoints[-1].stamp_ns) == (0, 7999)
    assert np.diff(kept).max() < 1
    assert kept.count(250) <= 2

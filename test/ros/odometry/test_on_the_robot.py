"""The odometry node in a robot's TF tree, and with its wheels."""

from dataclasses import replace

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.ros.messages import seconds_of, transform_of
from support.nodes import send_static
from support.robot import (
    BASE_FROM_AXLE,
    BASE_FROM_CAMERA,
    FOOTPRINT_FROM_BASE,
    START,
    WHEELS_FROM_ODOM,
    Robot,
    drive,
    error_of,
    ideal_tracks,
    pose_of,
    wheel_message,
)
from support.synthetic import one_camera, parked
from tools.probe import Probe


@pytest.fixture(scope="module")
def robot():
    with Probe() as probe:
        made = Robot(probe)
        probe.publisher(TFMessage, "/tf")
        yield made


def last_broadcast(robot, pose):
    """The child of odom at a pose's stamp, and its place."""
    sent = robot.probe.until(lambda: [each for each in robot.transforms() if each.header == pose.header])[-1]
    return sent.child_frame_id, transform_of(sent.transform)


@pytest.mark.parametrize(
    ("frame_id", "root", "root_from_camera"),
    [
        ("robot1/optical", "robot1/base_footprint", FOOTPRINT_FROM_BASE @ BASE_FROM_CAMERA),
        ("loose", "loose", np.eye(4)),
    ],
)
def test_without_a_mounting_the_pose_is_the_cameras_own(robot, frame_id, root, root_from_camera):
    robot.restart(planar=True)
    status = [robot.ask(frame, frame_id) for frame in range(6)][-1]
    last = robot.pose_at(status)
    true = BODY_FROM_OPTICAL @ inverse(BASE_FROM_CAMERA) @ drive(0.5) @ BASE_FROM_CAMERA
    assert (status.state, last.child_frame_id) == ("tracking", frame_id)
    assert "no TF from base_link" in status.reason
    assert f"'{root}'" in status.reason
    assert pose_of(last.pose.pose) == pytest.approx(true, abs=0.003)
    child, odom_from_child = last_broadcast(robot, last)
    assert child == root
    assert odom_from_child @ root_from_camera == pytest.approx(true, abs=0.003)


def test_a_mounting_that_comes_late_gives_the_bases_pose_and_is_repeated_for_other_listeners(robot):
    def mountings():
        return [each for sent in statics for each in sent.transforms if each.child_frame_id == "late_optical"]

    robot.restart()
    statics = robot.probe.listen(
        TFMessage, "/tf_static", QoSProfile(depth=9, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    assert last_broadcast(robot, robot.pose_at(robot.ask(0, "late_optical")))[0] == "late_optical"
    send_static(robot.probe, ("base_link", "late_optical", BASE_FROM_CAMERA))
    robot.probe.until(mountings)
    status = [robot.ask(frame, "late_optical") for frame in range(1, 4)][-1]
    last = robot.pose_at(status)
    assert (status.reason, last_broadcast(robot, last)[0], error_of(last) < 0.003) == ("", "base_link", True)
    (repeated,) = robot.probe.until(lambda: mountings()[1:])
    assert transform_of(repeated.transform) == pytest.approx(BASE_FROM_CAMERA)


def test_a_base_that_has_a_parent_gets_no_second_one(robot):
    robot.restart(base_frame="robot1/base_link")
    status = [robot.ask(frame, "robot1/optical") for frame in range(3)][-1]
    last = robot.pose_at(status)
    child, odom_from_child = last_broadcast(robot, last)
    assert (status.reason, child) == ("", "robot1/base_footprint")
    assert odom_from_child @ FOOTPRINT_FROM_BASE == pytest.approx(drive(0.2), abs=0.003)


@pytest.mark.parametrize(
    ("axis", "path", "planar"),
    [((0, 0, 1), parked, False), ((0, 0, 1), drive, True), ((0, -1, 0), drive, True)],
    ids=["pan-standing", "pan", "tilt"],
)
def test_a_head_that_turns_does_not_turn_the_base(robot, axis, path, planar):
    """It turns by 20° in 0.8 s, and its joint is published 50 ms ahead of each frame."""

    def base_from_camera(seconds):
        angle = np.radians(25 * np.clip(seconds - 0.25, 0, 0.8))
        return rigid(angle * np.array(axis), np.zeros(3)) @ BASE_FROM_CAMERA

    robot.restart(planar=planar)
    robot.send_tf("base_link", "head_optical", base_from_camera(0), -0.05)
    for frame in range(14):
        robot.send_tf("base_link", "head_optical", base_from_camera(frame / 10 + 0.05), frame / 10 + 0.05)
        robot.probe.state("odometry")
        status = robot.answer(ideal_tracks(frame, False, base_from_camera(frame / 10), path), "head_optical")
        pose = robot.pose_at(status)
        assert status.state == "tracking"
        assert pose_of(pose.pose.pose) == pytest.approx(path(frame / 10), abs=0.005)
        if frame:
            linear, angular = pose.twist.twist.linear, pose.twist.twist.angular
            true = np.array([0.6, 0, 0, 0.15]) * (path is drive)
            assert (linear.x, linear.y, angular.y, angular.z) == pytest.approx(true, abs=0.04)


def test_tf_is_left_to_wheels_that_broadcast_odom(robot):
    robot.restart()
    for frame in range(4):
        robot.send_wheels(frame, parent="odom")
        robot.probe.state("odometry")
        status = robot.ask(frame)
    assert error_of(robot.pose_at(status)) < 0.003
    assert "another node broadcasts odom to base_link" in status.reason
    assert "guess_frame" in robot.probe.diagnosis("odometry")["message"]
    assert len(robot.transforms()) == 3 * 4  # the wheels' own


@pytest.mark.parametrize("form", ["pose", "twist", "pose of another frame", "pose, with one camera"])
def test_wheels_on_a_topic_carry_the_pose_through_the_dark_and_give_one_camera_its_scale(robot, form):
    def send_wheels(seconds):
        true = WHEELS_FROM_ODOM @ drive(seconds)
        message = wheel_message(START + seconds, np.eye(4) if form == "twist" else true)
        if form == "pose of another frame":
            message = wheel_message(START + seconds, true @ BASE_FROM_AXLE, "axle")
        message.twist.twist.linear.x, message.twist.twist.angular.z = 0.6, 0.15
        robot.probe.publisher(Odometry, "wheel_odom").publish(message)

    robot.restart()
    send_wheels(-0.05)
    statuses = []
    for frame in range(16):
        send_wheels(frame / 10 + 0.05)
        robot.probe.state("odometry")
        tracks = ideal_tracks(frame, blind=10 <= frame < 14)
        statuses.append(robot.answer(one_camera(tracks) if "one camera" in form else tracks))
    assert [each.state for each in statuses[9:]] == ["tracking", *["coasting"] * 4, "tracking", "tracking"]
    last = robot.pose_at(statuses[-1])
    true = [drive(seconds_of(each.header.stamp) - START) for each in robot.poses]  # one camera starts late
    for pose, true_pose in zip(robot.poses, true, strict=True):
        assert pose_of(pose.pose.pose) == pytest.approx(inverse(true[0]) @ true_pose, abs=0.02)
    assert last_broadcast(robot, last)[0] == "base_link"


def test_without_stamps_the_twist_is_unknown(robot):
    robot.restart()
    status = [robot.answer(replace(ideal_tracks(frame), stamp_ns=0)) for frame in range(4)][-1]
    last = robot.probe.until(lambda: robot.poses[3:])[0]
    assert "stamps are all 0" in status.reason
    assert pose_of(last.pose.pose) == pytest.approx(drive(0.3), abs=0.003)
    assert (last.twist.twist.linear.x, last.twist.covariance[0] > 1e3) == (0, True)

"""The odometry node alone, on a simulated robot."""

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.ros.messages import pose_message, seconds_of, transform_of
from featmatch_ros.ros.odometry.outputs import STATE_COLOURS
from support.robot import (
    BASE_FROM_CAMERA,
    LANDMARKS,
    START,
    WHEELS_FROM_ODOM,
    Robot,
    drive,
    error_of,
    pose_of,
)
from tools.probe import Probe, header


@pytest.fixture(scope="module")
def robot():
    with Probe() as probe:
        yield Robot(probe)


def variance(odometry):
    return np.trace(odometry.pose.covariance.reshape(6, 6)[:3, :3])


@pytest.mark.parametrize("frame_id", ["body_optical", "/body_optical", "body"])
def test_the_pose_and_the_twist_are_the_base_frames(robot, frame_id):
    robot.restart()
    for frame in range(6):
        status = robot.ask(frame, frame_id)
    last = robot.pose_at(status)
    linear, angular = last.twist.twist.linear, last.twist.twist.angular
    assert (status.state, status.reason, status.inliers > 100) == ("tracking", "", True)
    assert (last.header.frame_id, last.child_frame_id) == ("odom", "base_link")
    assert pose_of(last.pose.pose) == pytest.approx(drive(0.5), abs=0.003)
    assert (linear.x, linear.y, linear.z, angular.z) == pytest.approx((0.6, 0, 0, 0.15), abs=0.02)
    for part in (last.pose, last.twist):
        assert np.linalg.eigvalsh(part.covariance.reshape(6, 6)).min() > 0
    sent = robot.probe.until(lambda: [each for each in robot.transforms() if each.header == last.header])
    assert sent[0].child_frame_id == "base_link"
    assert transform_of(sent[0].transform) == pytest.approx(pose_of(last.pose.pose))
    assert ("taken for a body frame" in robot.probe.log) == (frame_id == "body")


def test_planar_motion_is_about_the_base_frames_z_and_covariances_are_scaled(robot):
    variances = []
    for scale in (1.0, 9.0):
        robot.restart(planar=True, covariance_scale=scale)
        last = robot.pose_at([robot.ask(frame) for frame in range(6)][-1])
        assert pose_of(last.pose.pose) == pytest.approx(drive(0.5), abs=0.003)
        variances.append(variance(last))
    assert variances[1] == pytest.approx(9 * variances[0], rel=0.01)


def test_set_pose_moves_the_odometry_its_landmarks_and_its_path(robot):
    probe = robot.probe
    robot.restart()
    clouds = probe.listen(PointCloud2, "landmarks")
    paths = probe.listen(Path, "path")
    place = rigid(np.array([0, 0, 1.0]), np.array([10, 20, 0]))

    def set_pose(transform, frame_id, answer):
        message = PoseWithCovarianceStamped(header=header(0, frame_id))
        message.pose.pose = pose_message(transform)
        message.pose.covariance = np.diag([4.0, 1, 0, 0, 0, 0]).ravel()
        probe.publisher(PoseWithCovarianceStamped, "set_pose").publish(message)
        probe.until(lambda: answer in probe.log)

    set_pose(np.linalg.inv(place), "nowhere", "no TF from odom to its frame, 'nowhere'")
    set_pose(place @ place, "odom", "the pose is set to x -1.4")
    assert pose_of(robot.pose_at(robot.ask(0)).pose.pose) == pytest.approx(place @ place, abs=0.003)
    robot.ask(1)
    set_pose(place @ drive(0.1), "", "the pose is set to x 10.0")
    last = robot.pose_at([robot.ask(frame) for frame in (2, 3, 4)][-1])
    assert pose_of(last.pose.pose) == pytest.approx(place @ drive(0.4), abs=0.003)
    assert last.pose.covariance.reshape(6, 6)[:3, :3] == pytest.approx(np.diag([4, 1, 0]), abs=0.05)

    probe.until(lambda: paths and paths[-1].header == clouds[-1].header == last.header)
    assert [seconds_of(each.header.stamp) - START for each in paths[-1].poses] == pytest.approx(
        [0.2, 0.3, 0.4]
    )
    assert pose_of(paths[-1].poses[-1].pose) == pytest.approx(pose_of(last.pose.pose))
    points = np.frombuffer(clouds[-1].data, "<f4").reshape(clouds[-1].width, 3)
    true = LANDMARKS @ place[:3, :3].T + place[:3, 3]
    assert len(points) > 100
    assert np.linalg.norm(points[:, None] - true, axis=2).min(1).max() < 0.05


def test_with_nothing_to_coast_on_only_the_status_goes_on(robot):
    robot.restart()
    statuses = [robot.ask(frame, blind=frame >= 3) for frame in range(6)]
    assert [(each.state, bool(each.reason)) for each in statuses] == 3 * [("tracking", False)] + 3 * [
        ("lost", True)
    ]
    assert "tracking is lost" in robot.probe.diagnosis("odometry")["message"]
    assert len(robot.poses) == len(robot.transforms()) == 3


def test_tracks_that_repeat_exactly_in_full_motion_are_from_a_frozen_camera(robot):
    robot.restart()
    statuses = [robot.ask(frame, shown=min(frame, 3)) for frame in range(5)]
    assert [each.state for each in statuses] == [*["tracking"] * 4, "lost"]
    assert "frozen" in statuses[-1].reason


def kalibr_file(path, camera_from_imu, time_offset):
    camera = {
        "camera_model": "pinhole",
        "intrinsics": [400, 400, 300, 300],
        "resolution": [600, 600],
        "distortion_model": "radtan",
        "distortion_coeffs": [0, 0, 0, 0],
        "T_cam_imu": camera_from_imu.tolist(),
        "timeshift_cam_imu": time_offset,
    }
    path.write_text(yaml.safe_dump({"cam0": camera}))
    return str(path)


def test_it_coasts_on_an_imu_that_the_file_mounts_otherwise_than_tf(robot, tmp_path):
    base_from_imu = rigid(np.array([0, 1.5, 0]), np.zeros(3))
    file = kalibr_file(tmp_path / "chain.yaml", np.linalg.inv(BASE_FROM_CAMERA) @ base_from_imu, 5.0)
    robot.restart(calibration=file, lossless=True)
    statuses = []
    for frame in range(21):
        robot.send_imu(frame, base_from_imu, clock_offset=5.0)
        statuses.append(robot.ask(frame, blind=15 <= frame < 20))
    assert [each.state for each in statuses[14:]] == ["tracking", *["coasting"] * 5, "tracking"]
    assert max(error_of(robot.pose_at(each)) for each in statuses) < 0.03


@pytest.mark.parametrize("sensor", ["imu", "wheels"])
def test_odom_and_tf_go_on_when_tracks_stop_arriving_until_max_coast(robot, sensor):
    probe = robot.probe
    probe.publisher(TFMessage, "/tf")
    robot.restart(max_coast=0.75, guess_frame="wheels" if sensor == "wheels" else "")
    states = probe.listen(PointCloud2, "path/states") if sensor == "imu" else None
    send = robot.send_imu if sensor == "imu" else robot.send_wheels
    for frame in range(26):
        if frame or sensor == "imu":  # the wheels start late
            send(frame)
        if frame < 15:
            probe.spin(0.005)
            robot.ask(frame)
    probe.until(
        lambda: robot.statuses[-1].state == "lost" and len(robot.poses) == len(robot.transforms()) == 22,
        30,
    )
    coasted = robot.poses[15:]
    assert [seconds_of(each.header.stamp) - START for each in robot.poses] == pytest.approx(
        np.arange(22) / 10
    )
    assert [each.state for each in robot.statuses[15:]] == [*["coasting"] * 7, "lost"]
    assert "no tracks arrive" in robot.statuses[15].reason
    assert max(map(error_of, coasted)) < 0.03
    assert (np.diff([variance(each) for each in robot.poses[14:]]) > 0).all()

    first, *_, last = robot.transforms()
    assert first.child_frame_id == "base_link"
    if sensor == "wheels":  # odom -> wheels -> base_link, since a frame has only one parent
        assert last.child_frame_id == "wheels"
        assert transform_of(last.transform) == pytest.approx(np.linalg.inv(WHEELS_FROM_ODOM), abs=0.03)
    else:
        assert last.child_frame_id == "base_link"
        in_order = [STATE_COLOURS[state] for state in ["tracking"] * 15 + ["coasting"] * 6 + ["lost"]]
        probe.until(lambda: states and np.frombuffer(states[-1].data, "<u4")[3::4].tolist() == in_order)

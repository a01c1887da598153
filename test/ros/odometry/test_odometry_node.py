"""The odometry node alone, on a simulated robot."""

import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from featmatch_ros import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.calibration.writer import write_calibration
from featmatch_ros.ros.messages import pose_message, seconds_of, transform_of
from featmatch_ros.ros.odometry.outputs import STATE_COLOURS
from support.robot import (
    BASE_FROM_CAMERA,
    BASE_FROM_SIDE,
    BASELINE,
    LANDMARKS,
    START,
    WHEELS_FROM_ODOM,
    Robot,
    drive,
    error_of,
    ideal_tracks,
    pitched,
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
    diagnosis = robot.probe.diagnosis("odometry")
    assert (diagnosis["level"], "tracking is lost" in diagnosis["message"]) == ("ERROR", True)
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


def seconds_in(messages):
    return np.array([seconds_of(each.header.stamp) - START for each in messages])


def test_when_tracks_stop_arriving_the_imu_carries_odom_and_tf_until_max_coast(robot):
    probe = robot.probe
    robot.restart(max_coast=0.75)
    states = probe.listen(PointCloud2, "path/states")
    for frame in range(26):
        robot.send_imu(frame)
        if frame < 15:
            probe.spin(0.005)
            robot.ask(frame)
    probe.until(
        lambda: robot.statuses[-1].state == "lost" and len(robot.poses) == len(robot.transforms()) == 22,
        30,
    )
    assert seconds_in(robot.poses) == pytest.approx(np.arange(22) / 10)
    assert [each.state for each in robot.statuses[15:]] == [*["coasting"] * 7, "lost"]
    assert "no tracks arrive" in robot.statuses[15].reason
    assert max(map(error_of, robot.poses[15:])) < 0.03
    assert (np.diff([variance(each) for each in robot.poses[14:]]) > 0).all()
    assert {each.child_frame_id for each in robot.transforms()} == {"base_link"}
    in_order = [STATE_COLOURS[state] for state in ["tracking"] * 15 + ["coasting"] * 6 + ["lost"]]
    probe.until(lambda: states and np.frombuffer(states[-1].data, "<u4")[3::4].tolist() == in_order)


def test_the_wheels_carry_odom_and_tf_past_max_coast_while_no_tracks_arrive(robot):
    probe = robot.probe
    probe.publisher(TFMessage, "/tf")
    robot.restart(max_coast=0.2, guess_frame="wheels", wheel_sway=0.005)
    for frame in range(15):
        if frame:  # the wheels start late
            robot.send_wheels(frame)
        probe.spin(0.005)
        robot.ask(frame)
    for frame in range(15, 76):
        robot.send_wheels(frame)
    probe.until(lambda: len(robot.poses) >= 22)  # by the clock; the frame that ends the gap brings the rest
    last = robot.pose_at(robot.ask(75))
    probe.until(lambda: len(robot.transforms()) == 76)
    assert seconds_in(robot.poses) == pytest.approx(np.arange(76) / 10)
    assert [each.state for each in robot.statuses[15:]] == [*["coasting"] * 60, "tracking"]
    assert "no tracks arrive" in robot.statuses[15].reason
    assert max(map(error_of, robot.poses)) < 0.03
    assert (np.diff([variance(each) for each in robot.poses[14:75]]) > 0).all()
    assert variance(last) < 0.3**2

    first, *_, last = robot.transforms()  # odom -> wheels -> base_link, since a frame has only one parent
    assert (first.child_frame_id, last.child_frame_id) == ("base_link", "wheels")
    assert transform_of(last.transform) == pytest.approx(np.linalg.inv(WHEELS_FROM_ODOM), abs=0.03)


def test_samples_that_come_after_their_frame_are_used_and_level_a_start_on_a_slope(robot):
    robot.restart()
    statuses = []
    for frame in range(19):
        robot.send_imu(frame - 0.3, slope=0.2)
        robot.probe.spin(0.005)
        statuses.append(robot.ask(frame, blind=frame >= 16))
    assert [each.state for each in statuses[15:]] == ["tracking", *["coasting"] * 3]
    assert pose_of(robot.pose_at(statuses[0]).pose.pose)[:3, 3] == pytest.approx(0, abs=1e-9)
    assert pose_of(robot.pose_at(statuses[-1]).pose.pose) == pytest.approx(
        pitched(0.2) @ drive(1.8), abs=0.03
    )
    assert "ms" in robot.probe.diagnosis("odometry")["imu_correction"]


def test_an_imu_without_a_mounting_is_not_used(robot):
    robot.restart(lossless=True)
    for frame in range(16):
        robot.send_imu(frame, frame_id="nowhere")
        status = robot.ask(frame, blind=frame == 15)
    diagnosis = robot.probe.diagnosis("odometry")
    assert (status.state, "imu_correction" in diagnosis) == ("lost", False)
    assert "the IMU is not used" in diagnosis["message"]


@pytest.mark.parametrize("imu_offset", [0.0, 37.0])
def test_an_imu_on_another_clock_is_used_only_with_its_offset(robot, imu_offset):
    robot.restart(imu_offset=imu_offset)
    for frame in range(16):
        robot.send_imu(frame, clock_offset=37)
        robot.probe.spin(0.005)
        status = robot.ask(frame, blind=frame == 15)
    assert status.state == ("coasting" if imu_offset else "lost")
    assert (
        re.search(r"stamps are about 3[67]\.\d+ s ahead of the images'.* imu_offset", robot.probe.log)
        or imu_offset
    )


@pytest.mark.parametrize("lossless", [False, True])
def test_odom_can_be_published_at_the_imus_rate(robot, lossless):
    robot.restart(publish_at_imu_rate=True, lossless=lossless)
    for frame in range(16):
        robot.send_imu(frame)
        robot.ask(frame)
    robot.send_imu(16)
    if lossless:
        robot.ask(16)
    robot.probe.until(lambda: seconds_in(robot.poses)[-1] > 1.595)
    assert seconds_in(robot.poses)[-11:] == pytest.approx(np.linspace(1.5, 1.6, 11))
    assert (np.diff(seconds_in(robot.poses)) > 0).all()
    assert max(map(error_of, robot.poses)) < 0.03
    assert {each.state for each in robot.statuses} == {"tracking"}


CAMERAS = {"front": ("body_optical", BASE_FROM_CAMERA), "side": ("side_optical", BASE_FROM_SIDE)}


def show(robot, camera, frame, blind=False, shown=None, frame_id=None):
    """The node has had the frame on return, since it takes what has arrived before a later request."""
    own_frame, base_from_camera = CAMERAS[camera]
    tracks = ideal_tracks(frame if shown is None else shown, blind, base_from_camera)
    stamp_ns = round(1e9 * (START + frame / 10))
    robot.send(replace(tracks, stamp_ns=stamp_ns), frame_id or own_frame, f"{camera}/tracks")
    robot.probe.state("odometry")


@pytest.mark.parametrize(
    ("fault", "offset", "aid"),
    [
        ("covered", 0, ""),
        ("frozen", 0.5, ""),
        ("silent", 0, "imu"),
        ("late", 0, "imu"),
        ("covered", 0.5, "wheels"),
    ],
)
def test_a_rig_has_one_pose_and_each_camera_carries_on_for_the_other(robot, fault, offset, aid):
    """The side camera exposes `offset` periods after the front one."""
    robot.probe.publisher(TFMessage, "/tf")
    robot.restart(cameras=list(CAMERAS), lossless=True, guess_frame="wheels" if aid == "wheels" else "")
    for frame in range(24):
        if aid:
            (robot.send_imu if aid == "imu" else robot.send_wheels)(frame + offset)
        for camera, own, faulty in (("front", frame, range(12, 16)), ("side", frame + offset, range(18, 22))):
            if frame not in faulty:
                show(robot, camera, own)
            elif fault in ("covered", "frozen"):
                shown = own - frame + faulty.start - 1 if fault == "frozen" else None
                show(robot, camera, own, fault == "covered", shown)
            elif fault == "late" and frame > faulty.start + 1:
                show(robot, camera, own - 2)
    robot.probe.until(lambda: seconds_in(robot.poses)[-1] > 2.29)
    steps = np.diff(seconds_in(robot.poses))
    assert 0 < steps.min() <= steps.max() < 0.101
    assert {(each.state, each.reason) for each in robot.statuses} == {("tracking", "")}
    assert max(map(error_of, robot.poses)) < 0.02
    assert variance(robot.poses[-1]) < 0.1**2
    assert [each.twist.twist.linear.x for each in robot.poses[4:]] == pytest.approx(
        [0.6] * len(steps[3:]), abs=0.05
    )


def test_a_camera_without_a_mounting_is_left_out_even_the_first(robot):
    robot.restart(cameras=list(CAMERAS))
    for frame in range(4):
        show(robot, "side", frame)
        show(robot, "front", frame + 0.5, frame_id="nowhere")
    assert "front is left out: its mounting is unknown" in robot.probe.diagnosis("odometry")["message"]
    assert seconds_in(robot.poses) == pytest.approx(np.arange(4) / 10)
    assert max(map(error_of, robot.poses)) < 0.003


def test_a_rigs_file_mounts_its_cameras_and_is_saved_with_the_measured_pitch(robot, tmp_path):
    """The file has the side pair's right camera pitched by 0.2°, which it is not."""
    left_from_right = rigid(np.zeros(3), np.array([BASELINE, 0, 0]))
    wrong = left_from_right @ rigid(np.radians([0.2, 0, 0]), np.zeros(3))
    poses = BASE_FROM_CAMERA, BASE_FROM_CAMERA @ left_from_right, BASE_FROM_SIDE, BASE_FROM_SIDE @ wrong
    given, saved = tmp_path / "given.yaml", tmp_path / "saved.yaml"
    write_calibration(given, Rig.of(Camera(600, 600, 400, 400, 300, 300, pose=pose) for pose in poses))
    robot.restart(cameras=list(CAMERAS), calibration=str(given), calibration_output=str(saved))
    assert "no frame of front" in robot.probe.call(Trigger, "odometry/save_calibration").message
    for frame in range(8):
        show(robot, "front", frame, blind=frame > 4)
        tracks = replace(ideal_tracks(frame, False, BASE_FROM_SIDE), left_from_right=wrong)
        robot.send(tracks, "nowhere", "side/tracks")
        robot.probe.state("odometry")
    pitch = robot.probe.diagnosis("odometry")["side/stereo_correction"].split()[1]
    assert float(pitch) == pytest.approx(-0.2, abs=0.02)
    assert (len(robot.poses), max(map(error_of, robot.poses)) < 0.01) == (8, True)
    assert robot.probe.call(Trigger, "odometry/save_calibration").success
    read = read_calibration(saved)
    true = np.linalg.inv(BASE_FROM_CAMERA) @ BASE_FROM_SIDE @ left_from_right
    assert np.linalg.inv(read[0].pose) @ read[3].pose == pytest.approx(true, abs=1e-3)

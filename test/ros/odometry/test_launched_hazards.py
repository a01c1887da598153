"""The rendered hazards through realsense.launch.py, with this test in the driver's place."""

import cv2
import numpy as np
import pytest
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, Imu
from std_srvs.srv import Trigger

from featmatch_ros import msg
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.ros.messages import image_message, seconds_of
from featmatch_ros.ros.odometry.mounting import Mounting
from featmatch_ros.tracking.tracks import StereoFault
from support import hazards
from support.nodes import FAST, imu_message, send_static
from support.robot import pose_of
from tools.probe import Probe, header

CAMERA = "camera/camera"
LEFT = f"{CAMERA}/infra1/image_rect_raw"
RIGHT = f"{CAMERA}/infra2/image_rect_raw"
OPTICAL = "camera_infra1_optical_frame"
IMU_FRAME = "camera_imu_optical_frame"


@pytest.fixture(scope="module")
def realsense():
    with Probe() as probe:
        send_static(
            probe,
            ("camera_link", OPTICAL, BODY_FROM_OPTICAL),
            (OPTICAL, IMU_FRAME, hazards.IMU.camera_from_imu),
        )
        probe.launch("realsense.launch.py", driver=False, lossless=True, max_places=50, **FAST)
        probe.listen(Odometry, "odom")
        probe.listen(msg.OdometryStatus, "odom/status")
        for topic in (LEFT, RIGHT):
            probe.publisher(Image, topic)
        imu = probe.publisher(Imu, f"{CAMERA}/imu")
        probe.until(lambda: imu.get_subscription_count() == 4)  # each node's, best effort and reliable
        probe.send_calibration(*hazards.CAMERAS, sides=(f"{CAMERA}/infra1/", f"{CAMERA}/infra2/"))
        yield probe


def status_at(probe, stamp):
    return probe.until(
        lambda: [each for each in probe.received["odom/status"] if each.header.stamp == stamp]
    )[-1]


def replay(probe, shots, rows):
    """Each frame's status; and each pose's frame, its error in metres, and its position sigma.

    `rows` are the IMU's.
    """
    for node in ("matcher", "odometry"):
        assert probe.call(Trigger, f"{node}/reset").success
    probe.clock += 100  # so that no run finds another's IMU samples
    poses = probe.received["odom"]
    poses.clear()
    statuses = []
    for shot in shots:
        while rows and rows[0][0] < shot.stamp + 1.5 / hazards.IMU_RATE:
            stamp, gyro, accel = rows.pop(0)
            probe.publisher(Imu, f"{CAMERA}/imu").publish(
                imu_message(probe.clock + stamp, gyro, accel, IMU_FRAME)
            )
        stamped = header(probe.clock + shot.stamp, OPTICAL)
        for topic, image in ((RIGHT, shot.right), (LEFT, shot.left)):
            probe.publisher(Image, topic).publish(image_message(stamped, image))
        statuses.append(status_at(probe, stamped.stamp))
    probe.until(lambda: len(poses) >= sum(status.state != "lost" for status in statuses))

    found = []
    for pose in poses:
        assert pose.child_frame_id == "camera_link"
        frame = np.argmin([abs(probe.clock + shot.stamp - seconds_of(pose.header.stamp)) for shot in shots])
        true = Mounting(BODY_FROM_OPTICAL).base_pose(shots[frame].pose)
        error = np.linalg.norm(pose_of(pose.pose.pose)[:3, 3] - true[:3, 3])
        found.append((frame, error, np.sqrt(np.trace(pose.pose.covariance.reshape(6, 6)[:3, :3]))))
    return statuses, *np.array(found).T


@pytest.mark.parametrize("name", hazards.HAZARDS)
@pytest.mark.parametrize("with_imu", [False, True], ids=["alone", "imu"])
def test_the_odometry_is_accurate_and_honest(realsense, name, with_imu):
    rows = hazards.imu_rows(name) if with_imu else []
    statuses, frames, errors, sigmas = replay(realsense, hazards.shots(name), rows)
    is_blind = name in hazards.NEED_AN_IMU
    assert frames[-1] == hazards.FRAMES - 1
    assert (errors[1:] <= 3 * sigmas[1:]).mean() >= 0.95
    if with_imu or not is_blind:
        assert set(frames) == set(range(hazards.FRAMES))
        assert errors[-1] < 0.05
    if name == "clean":
        assert sigmas[-1] < 0.05
        assert {(status.state, status.reason) for status in statuses} == {("tracking", "")}
    if is_blind:
        stalled = [statuses[frame] for frame in hazards.STALLED]
        assert {status.state for status in stalled} == {"coasting" if with_imu else "lost"}
        assert all(status.reason for status in stalled)
    if name == "frozen-right":  # which no message says
        assert StereoFault.FROZEN.value in {status.reason for status in statuses}


def test_the_dark_frames_of_an_alternating_emitter_give_the_pose(realsense):
    dots = np.zeros_like(hazards.shots("clean", frames=1)[0].left)
    for x, y in np.random.default_rng(0).integers((320, 240), size=(500, 2)).tolist():
        cv2.circle(dots, (x, y), 1, 255, -1)
    shots = hazards.shots("clean", frames=10)
    shots[1::2] = [
        each._replace(left=each.left | dots, right=each.right | np.roll(dots, -8, 1)) for each in shots[1::2]
    ]
    _, frames, errors, _ = replay(realsense, shots, [])
    assert set(frames) >= {0, 2, 4, 6, 8}
    assert errors.max() < 0.02
    assert realsense.diagnosis("odometry")["state"] == "tracking"


def test_stereo_without_stamps_is_paired_by_arrival(realsense):
    for node in ("matcher", "odometry"):
        assert realsense.call(Trigger, f"{node}/reset").success
    poses, statuses = realsense.received["odom"], realsense.received["odom/status"]
    poses.clear()
    for count, shot in enumerate(hazards.shots("clean", frames=6), 1):
        for topic, image in ((LEFT, shot.left), (RIGHT, shot.right)):
            realsense.publisher(Image, topic).publish(image_message(header(0, OPTICAL), image))
            realsense.settle()
        realsense.until(lambda count=count: len(poses) == count)
    true = Mounting(BODY_FROM_OPTICAL).base_pose(shot.pose)
    assert pose_of(poses[-1].pose.pose) == pytest.approx(true, abs=0.02)
    assert "frozen" not in statuses[-1].reason


def test_an_imu_in_g_and_in_degrees_carries_the_pose_too(realsense):
    """It comes last of those with an IMU, since the units are remembered."""
    rows = [(stamp, np.degrees(gyro), accel / 9.81) for stamp, gyro, accel in hazards.imu_rows("clean", 40)]
    shots = hazards.shots("clean", frames=40)
    dark = np.full_like(shots[0].left, 3)
    shots[-3:] = [shot._replace(left=dark, right=dark) for shot in shots[-3:]]
    statuses, frames, errors, _ = replay(realsense, shots, rows)
    assert (statuses[-1].state, frames[-1]) == ("coasting", 39)
    assert errors.max() < 0.05


def test_each_active_node_keeps_a_bond(realsense):
    beats = realsense.listen(pytest.importorskip("bond.msg").Status, "bond")
    names = "matcher", "odometry"
    realsense.until(lambda: all([beat.id for beat in beats].count(name) > 1 for name in names))
    bonds = {(beat.id, beat.active, beat.instance_id) for beat in beats}
    assert sorted(bond[:2] for bond in bonds) == [(name, True) for name in names]

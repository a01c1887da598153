"""The rendered hazards through realsense.launch.py, with this test in the driver's place."""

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


def test_each_active_node_keeps_a_bond(realsense):
    beats = realsense.listen(pytest.importorskip("bond.msg").Status, "bond")
    names = "matcher", "odometry"
    realsense.until(lambda: all([beat.id for beat in beats].count(name) > 1 for name in names))
    bonds = {(beat.id, beat.active, beat.instance_id) for beat in beats}
    assert sorted(bond[:2] for bond in bonds) == [(name, True) for name in names]

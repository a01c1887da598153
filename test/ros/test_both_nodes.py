"""The matcher and the odometry in one process."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, Imu
from std_srvs.srv import Trigger

from featmatch_ros import msg
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.odometry.status import Reason
from featmatch_ros.ros.messages import image_message, seconds_of
from featmatch_ros.ros.odometry.mounting import Mounting
from support import hazards
from support.nodes import FAST, imu_message, play, send_static
from support.robot import pose_of
from tools.probe import header

HELD = [sys.executable, str(Path(__file__).parents[1] / "support/held_nodes.py")]
FRAMES = 11  # after which the IMU can carry the pose


def hold(probe):
    probe.process.send_signal(signal.SIGUSR1)
    probe.until(lambda: "the hold is set" in probe.log)


class Camera:
    """A stereo pair and its IMU, in front of two nodes that are active."""

    def __init__(self, probe, **parameters):
        self._probe = probe
        self._shots = hazards.shots("clean")
        self._rows = hazards.imu_rows("clean")
        send_static(
            probe, ("base_link", "camera", BODY_FROM_OPTICAL), ("camera", "imu", hazards.IMU.camera_from_imu)
        )
        probe.start(HELD, autostart=True, stereo=True, sync_wait=10.0, **FAST, **parameters)
        self.poses = probe.listen(Odometry, "odom")
        self.statuses = probe.listen(msg.OdometryStatus, "odom/status")
        probe.until(lambda: probe.state() == probe.state("odometry") == "active")
        probe.publisher(Imu, "imu")
        probe.send_calibration(*hazards.CAMERAS)

    def send_imu(self, frame):
        while self._rows[0][0] < self._shots[frame].stamp + 0.5 / hazards.IMU_RATE:
            self._probe.publisher(Imu, "imu").publish(imu_message(*self._rows.pop(0)))

    def send(self, frame):
        shot = self._shots[frame]
        for topic, image in (("right/image", shot.right), ("image", shot.left)):
            self._probe.publisher(Image, topic).publish(image_message(header(shot.stamp), image))

    def ask(self, frame):
        count = len(self.statuses)
        self.send_imu(frame)
        self.send(frame)
        self._probe.until(lambda: len(self.statuses) > count)

    def stall(self):
        """Some frames, then one that the matcher does not finish, while the IMU goes on."""
        for frame in range(FRAMES):
            self.ask(frame)
        hold(self._probe)
        self.send_imu(FRAMES)
        self.send(FRAMES)
        self._probe.until(lambda: "a frame is held" in self._probe.log)
        self.send_imu(FRAMES + 6)


def test_the_odometry_coasts_and_resets_during_a_slow_frame_and_reads_tracks_of_others(probe):
    camera = Camera(probe)
    statuses = camera.statuses
    camera.stall()
    probe.until(lambda: len(statuses) > FRAMES + 2)
    assert [each.state for each in statuses[FRAMES - 1 : FRAMES + 3]] == ["tracking", *["coasting"] * 3]
    assert not probe.node.count_subscribers("tracks")
    assert probe.call(Trigger, "odometry/reset").success
    probe.process.send_signal(signal.SIGUSR2)
    probe.until(lambda: statuses[-1].state == "tracking" and camera.poses[-1].header == statuses[-1].header)
    assert pose_of(camera.poses[-1].pose.pose) == pytest.approx(np.eye(4))

    # It then hears its own matcher's messages too, and must not take those frames twice.
    others = probe.publisher(msg.Tracks, "tracks")
    tracks = probe.listen(msg.Tracks, "tracks")
    camera.send(FRAMES + 7)
    probe.until(lambda: tracks)
    assert probe.change("deactivate")
    own = tracks[0].header.stamp
    tracks[0].header = later = header(seconds_of(own) + 0.05)
    others.publish(tracks[0])
    probe.until(lambda: statuses[-1].header.stamp == later.stamp)
    assert [each.header.stamp for each in statuses].count(own) == 1

    # A new tracker's ids start at 0 again, and so does its own count of resets.
    assert probe.change("cleanup")
    probe.bring_up()
    probe.until(probe.publisher(Image, "image").get_subscription_count)
    probe.send_calibration(*hazards.CAMERAS)
    count = len(statuses)
    camera.send(FRAMES + 8)
    assert probe.until(lambda: statuses[count:])[0].reason == Reason.RESTARTED.value


def test_in_a_replay_a_slow_frame_is_neither_a_gap_nor_silence(probe):
    camera = Camera(probe, lossless=True)
    camera.stall()
    for _ in range(3):  # a second apart
        diagnosis = probe.diagnosis("odometry")
        assert (diagnosis["level"], diagnosis["state"], diagnosis["poses"]) == ("OK", "tracking", str(FRAMES))
    assert probe.change("deactivate", "odometry")
    progress = probe.listen(msg.Progress, "image/progress")
    probe.process.send_signal(signal.SIGUSR2)
    probe.until(lambda: progress)
    assert len(camera.statuses) == FRAMES


def start_front_end(probe, **parameters):
    probe.start(node="front_end", autostart=True, lossless=True, **FAST, **parameters)
    probe.until(lambda: probe.state() == probe.state("odometry") == "active")
    return probe.listen(Odometry, "odom"), probe.listen(msg.OdometryStatus, "odom/status")


def position_errors(poses):
    """Metres from the walk through the room, which the first camera makes."""
    seconds = [seconds_of(each.header.stamp) - hazards.START for each in poses]
    true = np.array([Mounting(BODY_FROM_OPTICAL).base_pose(scene.walk(each))[:3, 3] for each in seconds])
    found = np.array([pose_of(each.pose.pose)[:3, 3] for each in poses])
    return np.linalg.norm(found - (true - true[0]), axis=1)


def test_the_side_camera_carries_the_rigs_pose_while_the_front_one_is_covered(probe, tmp_path):
    mountings = {"front": np.eye(4), "side": rigid(np.array([0, 0.9, 0]), np.array([0.2, 0, -0.1]))}
    send_static(probe, *(("base_link", name, BODY_FROM_OPTICAL @ each) for name, each in mountings.items()))
    saved = tmp_path / "rig.yaml"
    poses, statuses = start_front_end(
        probe, cameras=list(mountings), camera_frame="{camera}", calibration_output=str(saved)
    )
    for name in mountings:
        probe.publisher(Image, f"{name}/depth")
        probe.listen(msg.Tracks, f"{name}/tracks")
        probe.send_calibration(hazards.LEFT, sides=[f"{name}/"])
    for frame in range(8):
        stamp = hazards.START + frame / hazards.RATE
        for name, mounting in mountings.items():
            image, depth = scene.render(hazards.LEFT, scene.walk(frame / hazards.RATE) @ mounting)
            probe.send(depth.astype(np.float32), stamp, f"{name}/depth")
            is_covered = name == "front" and frame > 2
            probe.ask(image * np.uint8(not is_covered), stamp, f"{name}/image", f"{name}/tracks")
    assert "front: too few tracks" in probe.diagnosis("odometry")["message"]
    assert [each.state for each in statuses] == ["tracking"] * 8
    assert (len(poses), position_errors(poses).max() < 0.02) == (8, True)
    assert probe.call(Trigger, "odometry/save_calibration").success
    assert read_calibration(saved)[1].pose == pytest.approx(mountings["side"], abs=1e-6)


def test_one_camera_with_an_imu_has_a_pose_once_its_scale_is_known(probe):
    send_static(
        probe, ("base_link", "camera", BODY_FROM_OPTICAL), ("camera", "imu", hazards.IMU.camera_from_imu)
    )
    poses, statuses = start_front_end(probe)
    imu = probe.publisher(Imu, "imu")
    probe.until(lambda: imu.get_subscription_count() == 4)  # each node's, best effort and reliable
    probe.send_calibration(hazards.LEFT)
    probe.listen(msg.Tracks, "tracks")
    rows = hazards.imu_rows("clean", 40)
    for frame in range(40):
        stamp = hazards.START + frame / hazards.RATE
        while rows[0][0] < stamp + 0.5 / hazards.IMU_RATE:
            imu.publish(imu_message(*rows.pop(0)))
        probe.ask(scene.render(hazards.LEFT, scene.walk(frame / hazards.RATE))[0], stamp, answer="tracks")
    probe.until(lambda: len(statuses) == 40 and poses and poses[-1].header == statuses[-1].header)
    assert Reason.NO_SCALE.value in {each.reason for each in statuses}
    assert {each.state for each in statuses[-10:]} == {"tracking"}
    true = [
        scene.walk(seconds_of(each.header.stamp) - hazards.START)[:3, 3] for each in (poses[0], poses[-1])
    ]
    way = np.linalg.norm(pose_of(poses[-1].pose.pose)[:3, 3])
    assert way == pytest.approx(np.linalg.norm(true[1] - true[0]), rel=0.1)


def test_a_player_waits_for_the_odometry(probe, room_bag):
    probe.start(HELD, lossless=True, stereo=True, **FAST)
    probe.bring_up()
    names = "image", "right/image", "imu"
    player = play(probe, room_bag, {name: name for name in names}, "--rate", "100")
    probe.until(lambda: "waiting for the lossless node" in probe.log)
    assert probe.change("configure", "odometry")
    poses = probe.listen(Odometry, "odom")
    assert probe.diagnosis()["received"] == "0"
    assert probe.change("activate", "odometry")
    assert player.wait(120) == 0
    probe.until(lambda: len(poses) == 12)

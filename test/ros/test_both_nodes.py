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
from featmatch_ros.odometry.status import Reason
from featmatch_ros.ros.messages import image_message, seconds_of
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
        send_static(probe, ("camera", "imu", hazards.IMU.camera_from_imu))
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
        """Some frames, then one that the networks do not finish, while the IMU goes on."""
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
    matches = probe.listen(msg.Matches, "matches")
    probe.process.send_signal(signal.SIGUSR2)
    probe.until(lambda: matches)
    assert len(camera.statuses) == FRAMES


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

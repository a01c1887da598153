"""`featmatch_ros.testing`, as a user's own tests use it."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sensor_msgs.msg import Image

from featmatch_ros import ReplayError
from featmatch_ros.cli.main import main
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import PERIOD_NS, START_NS, true_pose
from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import tracks_of
from featmatch_ros.testing import isolation, replay
from support.nodes import FAST, points
from support.robot import pose_of

FRAMES = 12
TOPICS = "tracks", "odom", "odom/status"
BRINGUP = """
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

def generate_launch_description():
    share = get_package_share_directory("featmatch_ros")
    ours = PythonLaunchDescriptionSource(share + "/launch/matcher.launch.py")
    return LaunchDescription([IncludeLaunchDescription(ours, launch_arguments={arguments}.items())])
"""


def bringup(folder, **arguments):
    (folder / "robot.launch.py").write_text(BRINGUP.format(arguments=FAST | arguments))
    return folder / "robot.launch.py"


def test_a_robots_own_launch_file_answers_every_frame_with_true_matches_unheard_by_others(
    room_bag, tmp_path, probe
):
    overheard = []
    probe.node.create_subscription(Image, "/cam/image_raw", overheard.append, 10)
    environment = dict(os.environ)
    file = bringup(tmp_path, namespace="robot", image="/cam/image_raw", preset="quality", layers="2")
    matches, features = replay(room_bag, file, ["robot/matches", "robot/features"]).values()

    assert [stamp_ns(m.header.stamp) for m in matches] == [START_NS + n * PERIOD_NS for n in range(FRAMES)]
    assert [m.has_reference for m in matches] == [False] + [True] * (FRAMES - 1)
    assert len(features) == FRAMES
    for message, before, now in zip(matches[1:], features, features[1:], strict=False):
        assert message.reference_stamp == before.header.stamp
        assert np.array_equal(np.array(before.x)[message.index0], message.x0)
        assert 0 < np.abs(np.array(now.y)[message.index1] - message.y1).max() < 4  # by their refinement
        poses = (true_pose(stamp_ns(stamp)) for stamp in (message.reference_stamp, message.header.stamp))
        pairs = points(message)
        true = scene.transfer(pairs[:, :2], scene.stereo_rig(320, 240)[0], *poses)
        assert len(pairs) > 150
        assert (np.hypot(*(true - pairs[:, 2:]).T) < 2).mean() > 0.95
    assert not probe.spin(0.1, lambda: overheard)
    assert dict(os.environ) == environment


@pytest.fixture(scope="module")
def replayed(room_bag):
    return replay(room_bag, "odometry.launch.py", TOPICS, FAST)


def test_stereo_and_an_imu_give_the_same_messages_twice_however_they_travel(room_bag, replayed):
    assert [len(replayed[topic]) for topic in TOPICS] == [FRAMES] * 3
    assert replayed == replay(room_bag, "odometry.launch.py", TOPICS, FAST | {"transport": "compressed"})


def track(bag, folder, *more):
    flags = [word for name, value in FAST.items() for word in (f"--{name}", value)]
    assert main(["track", str(bag), "--out", str(folder), "--stereo", "--odometry", *flags, *more]) == 0


def test_the_nodes_and_the_command_agree_on_the_tracks_of_stereo_and_an_imu(room_bag, replayed, tmp_path):
    track(room_bag, tmp_path)
    table = np.genfromtxt(tmp_path / "tracks.csv", delimiter=",", names=True)
    for frame, message in enumerate(replayed["tracks"]):
        left, right = (table[(table["frame"] == frame) & (table["camera"] == side)] for side in (0, 1))
        tracks = tracks_of(message)
        assert len(right) > 100
        assert left["id"].tolist() == tracks.ids.tolist()
        assert right["id"].tolist() == tracks.ids[tracks.has_right].tolist()
        for rows, seen in ((left, tracks.points), (right, tracks.right.points[tracks.has_right])):
            assert np.column_stack([rows["x"], rows["y"]]) == pytest.approx(seen, abs=1e-3)


def test_the_nodes_and_the_command_agree_on_the_poses_of_stereo(room_bag, tmp_path):
    """With an IMU they differ: the command reads it ahead, and the node keeps its z up."""
    track(room_bag, tmp_path, "--no-imu")
    replayed = replay(room_bag, "odometry.launch.py", TOPICS, FAST, imu=False)
    rows = np.genfromtxt(tmp_path / "odometry.csv", delimiter=",", names=True)
    assert rows["inliers"].tolist() == [status.inliers for status in replayed["odom/status"]]
    for row, message in zip(rows, replayed["odom"], strict=True):
        written = rigid(rotation_of(*row[["qx", "qy", "qz", "qw"]]), np.array([*row[["x", "y", "z"]]]))
        published = BODY_FROM_OPTICAL.T @ pose_of(message.pose.pose)  # the camera's own, for want of TF
        assert published == pytest.approx(written, abs=2e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"mask": "nope.png"}, "did not start"), ({"lossless": "false"}, "lossless:=true")],
)
def test_a_launch_that_cannot_answer_is_an_error(room_bag, tmp_path, arguments, cause):
    with pytest.raises(ReplayError, match=cause):
        replay(room_bag, bringup(tmp_path, **arguments))


def test_a_domain_is_neither_another_replays_nor_one_with_traffic():
    with isolation.free_domain() as first, socket.socket(type=socket.SOCK_DGRAM) as participant:
        with isolation.free_domain() as second:
            participant.bind(("127.0.0.1", 7410 + 250 * second))
        with isolation.free_domain() as third:
            assert len({first, second, third}) == 3


def test_the_manuals_example_passes(room_bag, tmp_path):
    page = (Path(__file__).parents[3] / "docs/replay.md").read_text()
    (tmp_path / "test_replay.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    (tmp_path / "my_bag").symlink_to(room_bag)
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout

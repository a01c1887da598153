"""A rosbag, replayed from another process into the launched node, under launch_testing."""

import sys
import tempfile
import unittest
from pathlib import Path

import launch_testing.actions
import launch_testing.asserts
import launch_testing.tools
import numpy as np
import pytest
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import ExecuteProcess, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from featmatch_ros import msg
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import PERIOD_NS, START_NS, true_pose, write_scene_bag
from featmatch_ros.io.encodings import stamp_ns
from support.nodes import points
from tools.probe import Probe

FRAMES = 10


@pytest.mark.launch_test
def generate_test_description():
    folder = tempfile.TemporaryDirectory()
    write_scene_bag(Path(folder.name, "bag"), FRAMES, 400, 250)
    file = Path(get_package_share_directory("featmatch_ros"), "launch/matcher.launch.py")
    arguments = {"namespace": "replay", "image": "/cam/image_raw", "lossless": "true", "model": "builtin"}
    play = [
        sys.executable,
        "-m",
        "featmatch_ros.cli",
        "play",
        f"{folder.name}/bag",
        "--topic",
        "/left/image_raw",
    ]
    player = ExecuteProcess(cmd=[*play, "--wait", "300", "--ros-args", "-r", "image:=/cam/image_raw"])
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(file)), launch_arguments=arguments.items()
    )
    return LaunchDescription([node, launch_testing.actions.ReadyToTest()]), {
        "player": player,
        "folder": folder,
    }


class TestReplay(unittest.TestCase):
    def test_every_frame_is_answered_with_true_matches(self, launch_service, proc_info, proc_output, player):
        with Probe() as probe:
            matches = probe.listen(msg.Matches, "/replay/matches")
            features = probe.listen(msg.Features, "/replay/features")
            with launch_testing.tools.launch_process(launch_service, player, proc_info, proc_output):
                probe.until(lambda: len(matches) == len(features) == FRAMES)
                proc_info.assertWaitForShutdown(player, timeout=30)

        assert [stamp_ns(m.header.stamp) for m in matches] == [
            START_NS + n * PERIOD_NS for n in range(FRAMES)
        ]
        assert [m.has_reference for m in matches] == [False] + [True] * (FRAMES - 1)
        for message, before, now in zip(matches[1:], features, features[1:], strict=False):
            assert message.reference_stamp == before.header.stamp
            assert np.array_equal(np.array(before.x)[message.index0], message.x0)
            assert np.array_equal(np.array(now.y)[message.index1], message.y1)
            poses = (true_pose(stamp_ns(stamp)) for stamp in (message.reference_stamp, message.header.stamp))
            pairs = points(message)
            errors = np.hypot(
                *(scene.transfer(pairs[:, :2], scene.stereo_rig(400, 250)[0], *poses) - pairs[:, 2:]).T
            )
            assert len(errors) > 150
            assert (errors < 2).mean() > 0.95


@launch_testing.post_shutdown_test()
class TestShutdown(unittest.TestCase):
    def test_every_process_ends_cleanly(self, proc_info, folder):
        folder.cleanup()
        launch_testing.asserts.assertExitCodes(proc_info)

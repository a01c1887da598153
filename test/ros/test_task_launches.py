"""The `ros2` commands of the README, the tutorial and the task pages, on a rendered recording."""

import contextlib
import importlib.util
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from nav_msgs.msg import Odometry

from featmatch_ros.demo.scene_bag import PERIOD_NS
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.msg import OdometryStatus
from featmatch_ros.testing.isolation import confined_to, free_domain
from support import manual
from tools.probe import PATIENCE, Probe

pytestmark = pytest.mark.skipif(
    os.environ.get("ROS_DISTRO") == "humble" and not importlib.util.find_spec("netifaces"),
    reason="Humble's `ros2 topic echo` needs netifaces",
)


def ros_commands(page):
    return [words for words in manual.commands([page]) if words[0] == "ros2"]


@pytest.fixture
def terminal(tutorial_room, tmp_path, monkeypatch):
    """A probe. The pages' topics have no namespace, so they get a domain of their own."""
    monkeypatch.chdir(tmp_path)
    manual.link_own_files(tmp_path, tutorial_room)
    with free_domain() as domain, confined_to(domain), Probe() as probe:
        yield probe
        print(probe.log)


def play(probe, page, rate):
    words = next(words for words in manual.commands([page]) if words[1] == "play")
    probe.spawn(*words[:3], "--rate", str(rate), *words[3:])


def echo(words, kind):
    """Start it, with the type, so that it waits for the publisher. The function gives the printed message."""
    after = 1 + next(index for index, word in enumerate(words) if word.startswith("/"))
    command = [*words[:after], kind, *words[after:], "--no-daemon", "--no-lost-messages"]
    output = ThreadPoolExecutor().submit(subprocess.check_output, command, timeout=PATIENCE)
    return lambda: next(yaml.safe_load_all(output.result()))


@contextlib.contextmanager
def launched(probe, words):
    probe.process = process = probe.spawn(*words, "backend:=cpu", "preset:=fast")
    try:
        yield
    finally:
        probe.process = None
        probe.stop(process)


def await_message(probe, kind, topic, is_right):
    heard = []
    subscription = probe.node.create_subscription(kind, topic, heard.append, 100)
    found = probe.until(lambda: next(filter(is_right, heard), None))
    probe.node.destroy_subscription(subscription)
    return found


def test_the_tutorial_leads_to_matches_tracks_and_a_pose_which_a_deployment_gives_too(terminal):
    matcher, echo_matches, echo_tracks, both, echo_status, echo_position = ros_commands(manual.TUTORIAL)
    play(terminal, manual.TUTORIAL, rate=0.25)  # which leaves the processor to the other commands
    with launched(terminal, matcher):
        matches = echo(echo_matches, "featmatch_ros/msg/Matches")
        tracks = echo(echo_tracks, "featmatch_ros/msg/Tracks")
        assert {"x0", "y0", "x1", "y1"} < matches().keys()
        assert len(tracks()["age"]) == 4  # three, and the dots for the rest

    # One launch stands for three, since the deployment's only adds arguments.
    (deployed,), (parameters,) = ros_commands(manual.DEPLOYING), manual.blocks([manual.DEPLOYING], "yaml")
    assert ros_commands(manual.README) == [both] == [deployed[: len(both)]]
    Path("robot.yaml").write_text(parameters)
    with launched(terminal, deployed):
        printed_status = echo(echo_status, "featmatch_ros/msg/OdometryStatus")
        position = echo(echo_position, "nav_msgs/msg/Odometry")
        status = await_message(terminal, OdometryStatus, "/odom/status", lambda each: each.inliers > 50)
        assert (status.state, "base_link" in status.reason) == ("tracking", True)
        assert {"state", "reason"} < printed_status().keys()
        assert position().keys() == {"x", "y", "z"}
    assert "model builtin: as asked" in terminal.log


def test_a_drone_gets_poses_between_the_frames(terminal):
    launch, echo_velocity = ros_commands(manual.DRONE)
    play(terminal, manual.DRONE, rate=1)
    manual.run_featmatch(manual.commands([manual.DRONE])[0])
    with launched(terminal, [*launch, "lossless:=true"]):
        velocity, topic = echo(echo_velocity, "nav_msgs/msg/Odometry"), echo_velocity[4]
        await_message(terminal, Odometry, topic, lambda pose: stamp_ns(pose.header.stamp) % PERIOD_NS)
        assert velocity().keys() == {"x", "y", "z"}

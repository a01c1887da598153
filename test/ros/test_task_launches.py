"""The `ros2` commands of the README, the tutorial and the task pages, on a rendered recording."""

import contextlib
import importlib.util
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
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


def echo(probe, *commands):
    """The message that each prints. They are given their types, so that they wait for the publishers."""

    def typed(words):
        topic = next(word for word in words if word.startswith("/"))
        (kind,) = probe.until(lambda: dict(probe.node.get_topic_names_and_types()).get(topic))
        after = words.index(topic) + 1
        return [*words[:after], kind, *words[after:], "--no-daemon", "--no-lost-messages"]

    with ThreadPoolExecutor() as threads:
        outputs = threads.map(partial(subprocess.check_output, timeout=PATIENCE), map(typed, commands))
        return [next(yaml.safe_load_all(output)) for output in outputs]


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
        matches, tracks = echo(terminal, echo_matches, echo_tracks)
    assert {"x0", "y0", "x1", "y1"} < matches.keys()
    assert len(tracks["age"]) == 4  # three, and the dots for the rest

    # One launch stands for three, since the deployment's only adds arguments.
    (deployed,), (parameters,) = ros_commands(manual.DEPLOYING), manual.blocks([manual.DEPLOYING], "yaml")
    assert ros_commands(manual.README) == [both] == [deployed[: len(both)]]
    Path("robot.yaml").write_text(parameters)
    with launched(terminal, deployed):
        status = await_message(terminal, OdometryStatus, "/odom/status", lambda each: each.inliers > 50)
        assert (status.state, "base_link" in status.reason) == ("tracking", True)
        printed_status, position = echo(terminal, echo_status, echo_position)
    assert {"state", "reason"} < printed_status.keys()
    assert position.keys() == {"x", "y", "z"}
    assert "model builtin: as asked" in terminal.log


def test_a_drone_gets_poses_between_the_frames(terminal):
    launch, echo_velocity = ros_commands(manual.DRONE)
    manual.run_featmatch(manual.commands([manual.DRONE])[0])
    with launched(terminal, [*launch, "lossless:=true"]):
        play(terminal, manual.DRONE, rate=1)
        topic = echo_velocity[4]
        await_message(terminal, Odometry, topic, lambda pose: stamp_ns(pose.header.stamp) % PERIOD_NS)
        assert echo(terminal, echo_velocity)[0].keys() == {"x", "y", "z"}

"""Launch commands, parameter files, bags and subscribers made for a release keep working."""

import importlib.util
import re
import runpy
import sys

import numpy as np
import pytest
import yaml
from ament_index_python import get_package_prefix
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import ListParameters
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader

from featmatch_ros import msg
from support import manual, sample
from tools.probe import Probe


@pytest.fixture
def probe():
    with Probe() as made:
        yield made
        print(made.log)


def read_bag(release):
    """Each message as today's ROS reads it, and as the definitions inside the bag do."""
    with AnyReader([release / "bag"]) as reader:
        return [
            (
                deserialize_message(bytes(data), getattr(msg, connection.msgtype.rpartition("/")[2])),
                reader.deserialize(data, connection.msgtype),
            )
            for connection, _, data in reader.messages()
        ]


def assert_same_fields(message, recorded):
    assert list(message.get_fields_and_field_types()) == [n for n in vars(recorded) if n != "__msgtype__"]
    for name in message.get_fields_and_field_types():
        value = getattr(message, name)
        if hasattr(value, "get_fields_and_field_types"):
            assert_same_fields(value, getattr(recorded, name))
        else:
            assert np.array_equal(value, getattr(recorded, name)), name


def recorded_tracks(release):
    return [message for message, _ in read_bag(release) if isinstance(message, msg.Tracks)]


def start_with_parameter_file(probe, release, node):
    """Gives the names that the file sets for that node, and those that the node declares."""
    parameters = yaml.safe_load((release / "parameters.yaml").read_text())[f"/**/{node}"]["ros__parameters"]
    program = f"{get_package_prefix('featmatch_ros')}/lib/featmatch_ros/{node}"
    probe.start([program, "--ros-args", "--params-file", str(release / "parameters.yaml"), "--"], node)
    probe.state(node)
    return set(parameters), set(probe.call(ListParameters, f"{node}/list_parameters").result.names)


def test_the_manuals_launch_commands_name_arguments_that_exist(release):
    commands = manual.launch_commands([release / "manual.md"])
    assert len(commands) > 3
    for file, arguments in commands:
        description = runpy.run_path(str(sample.CHECKOUT / "launch" / file))["generate_launch_description"]()
        assert arguments <= {argument.name for argument in description.get_launch_arguments()}


def test_a_bag_of_our_messages_is_read_field_for_field(release):
    found = read_bag(release)
    assert {type(message) for message, _ in found} == {msg.Features, msg.Matches, msg.Tracks}
    for message, recorded in found:
        assert_same_fields(message, recorded)


def test_the_matcher_takes_its_parameter_file(release, probe):
    given, declared = start_with_parameter_file(probe, release, "matcher")
    assert given <= declared


def test_the_odometry_takes_its_parameter_file_and_follows_its_recorded_tracks(release, probe):
    given, declared = start_with_parameter_file(probe, release, "odometry")
    assert given <= declared
    probe.bring_up()
    poses, tracks = probe.listen(Odometry, "odom"), recorded_tracks(release)
    for message in tracks:
        probe.publisher(msg.Tracks, "tracks").publish(message)
    probe.until(lambda: poses and poses[-1].header.stamp == tracks[-1].header.stamp)
    to_the_right = np.loadtxt(release / "trajectory.txt")[-1, 1]
    assert poses[-1].pose.pose.position.y == pytest.approx(-to_the_right, abs=0.01)


@pytest.mark.skipif(not importlib.util.find_spec("gtsam"), reason="GTSAM is not installed")
def test_the_smoother_of_0_2_0s_manual_follows_its_recorded_tracks(probe):
    release = sample.CHECKOUT / "test/release/0.2.0"
    (code,) = (code for code in manual.blocks([release / "manual.md"], "python") if "gtsam" in code)
    probe.spawn(sys.executable, "-c", code, "--ros-args", "-r", f"__ns:={probe.namespace}")
    publisher = probe.publisher(msg.Tracks, "tracks")
    first, *_, last = recorded_tracks(release)

    def position_after(message):
        publisher.publish(message)  # again and again, since nothing shows when it has discovered the probe
        assert "Traceback" not in probe.log
        return [float(x) for x in re.findall(r"^position (\S+) ", probe.log, re.M)[-1:]]

    probe.until(lambda: position_after(first))
    probe.until(lambda: position_after(last)[0] > 0.01)
    assert position_after(last) == pytest.approx([np.loadtxt(release / "trajectory.txt")[-1, 1]], abs=0.01)


@pytest.mark.parametrize("node", ["matcher", "odometry"])
def test_a_node_that_cannot_start_exits_with_status_2(probe, node):
    program = f"{get_package_prefix('featmatch_ros')}/lib/featmatch_ros/{node}"
    assert probe.spawn(program, "--ros-args", "--params-file", probe.folder / "absent").wait(120) == 2

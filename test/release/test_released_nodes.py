"""Launch files, parameter files and bags made for a release keep working."""

from contextlib import suppress

import numpy as np
import pytest
import yaml
from ament_index_python import get_package_prefix
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from rosbags.highlevel import AnyReader

from featmatch_ros import msg
from tools.probe import Probe
from tools.release import nodes
from tools.release.compare import breaks


@pytest.fixture(scope="module")
def running(record):
    """Both nodes, started with the release's parameter file."""
    with Probe() as probe:
        nodes.start_nodes(probe, record / "parameters.yaml")
        yield probe


def read_bag(record):
    """Each message as today's ROS reads it, and as the definitions inside the bag do."""
    with AnyReader([record / "bag"]) as reader:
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


def test_parameters_and_launch_arguments(promised):
    assert breaks(promised["launching"], nodes.describe_launching()) == []


def test_a_bag_of_our_messages_is_read_field_for_field(record):
    found = read_bag(record)
    assert {type(message) for message, _ in found} == {msg.Features, msg.Matches, msg.Tracks}
    for message, recorded in found:
        assert_same_fields(message, recorded)


def test_the_nodes_declare_all_that_the_parameter_file_sets(record, promised, running):
    declared = nodes.describe_declared_parameters(running)
    assert breaks(promised["declared"], declared) == []
    for pattern, section in yaml.safe_load((record / "parameters.yaml").read_text()).items():
        assert section["ros__parameters"].keys() <= declared[pattern.removeprefix("/**/")].keys()


def test_recorded_tracks_give_the_recorded_path(record, running):
    poses = running.listen(Odometry, "odom")
    tracks = [message for message, _ in read_bag(record) if isinstance(message, msg.Tracks)]
    for message in tracks:
        running.publisher(msg.Tracks, "tracks").publish(message)
    running.until(lambda: poses and poses[-1].header.stamp == tracks[-1].header.stamp)
    to_the_right = np.loadtxt(record / "trajectory.txt")[-1, 1]
    assert poses[-1].pose.pose.position.y == pytest.approx(-to_the_right, abs=0.01)


def test_topics_and_services(promised, running, recording):
    nodes.start_player(running, recording)
    with suppress(TimeoutError):  # discovery takes its time; the assertion says what never came
        running.until(lambda: not breaks(promised["graph"], nodes.describe_graph(running)), 60)
    assert breaks(promised["graph"], nodes.describe_graph(running)) == []


@pytest.mark.parametrize("node", ["matcher", "odometry"])
def test_a_node_that_cannot_start_exits_with_status_2(running, node):
    program = f"{get_package_prefix('featmatch_ros')}/lib/featmatch_ros/{node}"
    assert running.spawn(program, "--ros-args", "--params-file", running.folder / "absent").wait(120) == 2

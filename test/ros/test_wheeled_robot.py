"""The shipped bringup maps a lap, and finds itself in that map in a second run."""

import os

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from featmatch_ros.demo import hall
from featmatch_ros.geometry.se3 import angle_of, difference, distance_of, inverse
from featmatch_ros.ros.messages import pose_message
from featmatch_ros.srv import NamePlace
from support.robot import pose_of
from support.wheeled_robot import WheeledRobot
from tools.probe import Probe, header

HALL, ROUTE = hall.ring(6, 7)
LAP = np.linspace(0, ROUTE.length, 61)


@pytest.fixture(scope="module")
def robot():
    """After a lap from the dock, with the front camera covered for a stretch, and then both."""
    with Probe() as probe:
        made = WheeledRobot(probe, HALL, ROUTE, places_file=probe.folder / "hall.npz")
        for topic, kind in (("map_path", Path), ("map_places", PointCloud2), ("map_loops", PointCloud2)):
            probe.listen(kind, topic)
        for frame, metres in enumerate([*LAP, *LAP[-1] + LAP[1:4]]):
            made.drive_to(metres, covered=["front"] * (20 <= frame < 26) + ["rear"] * (23 <= frame < 26))
            if frame == 2:
                assert probe.call(NamePlace, "matcher/name_place", name="dock").success
        probe.until(
            lambda: len(made.poses) == 64 and made.map_poses[-1].header.stamp == made.poses[-1].header.stamp
        )
        yield made
        print(probe.log)


def assert_near(found, true, metres=0.03, degrees=0.5):
    assert distance_of(inverse(true) @ found) < metres
    assert np.degrees(angle_of(inverse(true) @ found)) < degrees


def test_the_loop_is_closed_in_the_map_and_odom_never_jumps(robot):
    assert [each.state for each in robot.statuses] == ["tracking"] * 23 + ["coasting"] * 3 + ["tracking"] * 38
    assert_near(robot.look_up("map", "base_link"), robot.true_pose(LAP[3]))
    assert_near(
        robot.look_up("places/dock", "base_link"), inverse(robot.true_pose(LAP[2])) @ robot.true_pose(LAP[3])
    )
    last = robot.map_poses[-1]
    assert last.header.frame_id == "map"
    assert pose_of(last.pose.pose) == pytest.approx(robot.look_up("map", "base_link"), abs=1e-6)
    assert 0 < last.pose.covariance[0] < robot.poses[-1].pose.covariance[0]
    assert {
        (each.header.frame_id, each.child_frame_id) for sent in robot.broadcasts for each in sent.transforms
    } == {
        ("map", "odom"),
        ("odom", "base_footprint"),
    }

    poses = [pose_of(each.pose.pose) for each in robot.poses]
    for frame in range(1, len(poses)):
        true = inverse(robot.true_pose((frame - 1) * LAP[1])) @ robot.true_pose(frame * LAP[1])
        error = difference(true, inverse(poses[frame - 1]) @ poses[frame])
        sigma = np.sqrt(robot.poses[frame].pose.covariance.reshape(6, 6)[:3, :3].trace())
        assert np.linalg.norm(error[:3]) < min(sigma, 0.03)


def test_the_maps_path_and_loops_are_drawn(robot):
    probe = robot.probe
    drawn = [probe.received[topic] for topic in ("map_path", "map_places", "map_loops")]
    probe.until(
        lambda: all(drawn) and drawn[0][-1].header == robot.map_poses[-1].header and drawn[2][-1].width
    )
    path, places, loops = (each[-1] for each in drawn)
    assert_near(pose_of(path.poses[-1].pose), robot.true_pose(LAP[3]))
    assert {places.header.frame_id, loops.header.frame_id} == {"map"}
    diagnosis = probe.diagnosis("odometry")
    assert (diagnosis["level"], int(diagnosis["places"]), int(diagnosis["loops"]) > 0) == (
        "OK",
        places.width,
        True,
    )


def test_a_second_run_that_starts_elsewhere_only_uses_the_map(robot):
    """Its first frames are the rear camera's, so the library's poses are now those of another camera."""
    probe, file = robot.probe, robot.probe.folder / "hall.npz"
    for node in ("matcher", "odometry"):
        assert all(probe.change(step, node) for step in ("deactivate", "cleanup"))
    saved = file.read_bytes()
    assert not probe.set("extend_map", False)
    for node in ("matcher", "odometry"):
        probe.bring_up(node)
    robot.cameras.reverse()
    robot.connect()

    robot.drive_to(14.0, covered=robot.cameras)
    hint = PoseWithCovarianceStamped(header=header(0, "map"))
    hint.pose.pose = pose_message(robot.true_pose(14.3))
    probe.publisher(PoseWithCovarianceStamped, "initialpose").publish(hint)
    probe.until(lambda: "looking for the robot near" in probe.log)
    assert robot.look_up("map", "odom") is None
    for metres in (14.0, 14.2, 14.4, 14.6):
        robot.drive_to(metres)
    assert_near(robot.look_up("map", "base_link"), robot.true_pose(14.6), metres=0.05)
    assert_near(robot.look_up("odom", "base_link"), inverse(robot.true_pose(14.0)) @ robot.true_pose(14.6))
    assert "extend_map is off" in probe.call(NamePlace, "matcher/name_place", name="bay").message
    assert probe.change("deactivate")
    assert probe.change("cleanup")
    assert file.read_bytes() == saved


def test_the_bond_beats_on_while_a_service_takes_long(robot):
    """The map's file is a pipe, which the node waits for until it is opened here."""
    status, probe = pytest.importorskip("bond.msg").Status, robot.probe
    if probe.state() == "unconfigured":
        probe.bring_up()
    beats = probe.listen(status, "bond")
    os.mkfifo(pipe := probe.folder / "slow.npz")
    assert not probe.set("places_file", str(pipe))
    client = probe.node.create_client(Trigger, "matcher/load_places")
    probe.until(client.service_is_ready)
    probe.settle()
    loaded = client.call_async(Trigger.Request())
    beats.clear()
    probe.until(lambda: [beat.id for beat in beats if beat.active].count("matcher") > 2)
    assert not loaded.done()
    pipe.write_bytes(b"")
    probe.until(loaded.done)

"""The shipped bringup maps a hall, and finds itself in that map in a second run.

FEATMATCH_LONG_TESTS=1 adds 300 m of laps, which take minutes.
"""

import os

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Path
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from featmatch_ros.demo import hall
from featmatch_ros.geometry.se3 import angle_of, distance_of, inverse, rigid
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.ros.messages import pose_message
from featmatch_ros.srv import NamePlace
from support.robot import pose_of
from support.wheeled_robot import WHEEL_GAIN, WheeledRobot
from tools.probe import Probe, header

HALL, _ = hall.ring(6, 7)


def at(x, degrees):
    return rigid(np.radians([0, 0, degrees]), np.array([x, 0, 0]))


# It drives off in the dark, and then turns round, so that each camera sees what the other has seen.
WAY = [*(at(0.2 * n, 0) for n in range(7)), *(at(1.2, 18 * n) for n in range(1, 12))]
COVERED = {3: ["front"], 4: ["front", "rear"]}
DOCK = 2


@pytest.fixture(scope="module")
def robot():
    with Probe() as probe:
        made = WheeledRobot(probe, HALL, places_file=probe.folder / "hall.npz")
        for topic, kind in (("map_path", Path), ("map_places", PointCloud2), ("map_loops", PointCloud2)):
            probe.listen(kind, topic)
        for frame, pose in enumerate(WAY):
            made.drive_to(pose, COVERED.get(frame, ()))
            if frame == DOCK:
                assert probe.call(NamePlace, "matcher/name_place", name="dock").success
        made.finish()
        yield made
        print(probe.log)


def assert_near(found, true, metres=0.03, degrees=0.5):
    assert distance_of(inverse(true) @ found) < metres
    assert np.degrees(angle_of(inverse(true) @ found)) < degrees


def test_tf_is_one_tree_from_the_map_to_the_base_and_odom_never_jumps(robot):
    assert [each.state for each in robot.statuses] == ["tracking"] * 4 + ["coasting"] + ["tracking"] * 13
    assert_near(robot.look_up("map", "base_link"), WAY[-1])
    assert_near(robot.look_up("map", "places/dock"), WAY[DOCK])
    last = robot.map_poses[-1]
    assert last.header.frame_id == "map"
    assert pose_of(last.pose.pose) == pytest.approx(robot.look_up("map", "base_link"), abs=1e-6)
    assert 0 < last.pose.covariance[0] < 0.1**2
    assert {
        (each.header.frame_id, each.child_frame_id) for sent in robot.broadcasts for each in sent.transforms
    } == {
        ("map", "odom"),
        ("odom", "base_footprint"),
    }
    errors, sigmas = robot.step_errors()
    assert (errors < np.minimum(3 * sigmas, 0.02)).all()


def test_the_maps_path_and_loops_are_drawn(robot):
    probe = robot.probe
    drawn = [probe.received[topic] for topic in ("map_path", "map_places", "map_loops")]
    probe.until(
        lambda: all(drawn) and drawn[0][-1].header == robot.map_poses[-1].header and drawn[2][-1].width
    )
    path, places, loops = (each[-1] for each in drawn)
    assert_near(pose_of(path.poses[-1].pose), WAY[-1])
    assert {places.header.frame_id, loops.header.frame_id} == {"map"}
    assert int(probe.diagnosis("odometry")["places"]) == places.width


def test_a_second_run_that_starts_elsewhere_only_uses_the_map(robot):
    """Its first frames are the rear camera's, so the library's poses are now those of another camera."""
    probe, file = robot.probe, robot.probe.folder / "hall.npz"
    robot.cameras.reverse()
    robot.restart(extend_map=False)
    saved = file.read_bytes()

    robot.drive_to(at(0.7, 15), covered=robot.cameras)
    hint = PoseWithCovarianceStamped(header=header(0, "map"))
    hint.pose.pose = pose_message(at(0.5, 0))
    probe.publisher(PoseWithCovarianceStamped, "initialpose").publish(hint)
    probe.until(lambda: "looking for the robot near" in probe.log)
    assert robot.look_up("map", "odom") is None
    for x in (0.7, 0.8, 0.9, 1.0):
        robot.drive_to(at(x, 15))
    robot.finish()
    assert_near(robot.look_up("map", "base_link"), at(1.0, 15), metres=0.05)
    assert_near(robot.look_up("odom", "base_link"), inverse(at(0.7, 15)) @ at(1.0, 15))
    assert "extend_map is off" in probe.call(NamePlace, "matcher/name_place", name="bay").message
    robot.restart()
    assert file.read_bytes() == saved


def test_one_camera_without_depth_gets_its_scale_from_the_wheels(robot):
    robot.cameras, robot.has_depth = ["front"], False
    robot.restart(places_file="", extend_map=True)
    for frame in range(12):
        robot.drive_to(at(0.15 * frame, 0))
    robot.probe.until(
        lambda: len(robot.statuses) == 12 and robot.poses[-1].header == robot.statuses[-1].header
    )
    assert {each.state for each in robot.statuses[4:]} == {"tracking"}
    way = 0.15 * (len(robot.poses) - 1)
    assert robot.poses[-1].pose.pose.position.x == pytest.approx(WHEEL_GAIN * way, rel=0.04)


def test_the_bond_beats_on_while_a_service_takes_long(robot):
    """The map's file is a pipe, which the node waits for until it is opened here."""
    status, probe = pytest.importorskip("bond.msg").Status, robot.probe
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


@pytest.mark.skipif(not os.environ.get("FEATMATCH_LONG_TESTS"), reason="set FEATMATCH_LONG_TESTS")
def test_after_300_m_of_laps_it_is_back_at_the_dock(probe):
    def along(metres):
        return BODY_FROM_OPTICAL @ route.pose(metres) @ inverse(BODY_FROM_OPTICAL)

    def report(name, found, true):
        error = inverse(true) @ found
        print(f"{name}: {distance_of(error):.4f} m and {np.degrees(angle_of(error)):.3f} degrees off")

    room, route = hall.ring()
    robot = WheeledRobot(probe, room, cameras=["front"], places_file=probe.folder / "hall.npz")
    for metres in np.linspace(0, 4 * route.length, 801):
        robot.drive_to(along(metres))
    robot.finish()
    at_dock, (errors, sigmas) = robot.look_up("map", "base_link"), robot.step_errors()
    report(f"odom after {4 * route.length:.0f} m", pose_of(robot.poses[-1].pose.pose), np.eye(4))
    report("the map", at_dock, np.eye(4))
    print(f"odom's worst step: {errors.max():.4f} m off, and {(errors / sigmas).max():.2f} sigmas")
    first_run = pose_of(robot.map_poses[-101].pose.pose)  # half a lap before the end

    robot.restart(extend_map=False)
    for metres in route.length / 2 + np.linspace(-0.6, 0, 4):
        robot.drive_to(along(metres))
    robot.finish()
    report("the second run, against the first", robot.look_up("map", "base_link"), first_run)
    assert_near(robot.look_up("map", "base_link"), first_run, metres=0.05)
    assert_near(at_dock, np.eye(4))
    assert (errors < np.minimum(3 * sigmas, 0.03)).all()

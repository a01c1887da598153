"""What a `Mapper` keeps, from rendered images and an exact odometry."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Mapper
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.view import Shot
from featmatch_ros.tracking.inputs import Images
from support.hazards import LEFT, RIGHT
from support.synthetic import stream, walk

(TRACKS,) = stream(walk, 1)


def at(yaw=0.0, x=0.0, z=0.0):
    return rigid(np.array([0, yaw, 0]), np.array([x, 0, z]))


class Rig:
    """Shows a mapper one head's view at a time."""

    def __init__(self, mapper):
        self.mapper, self.stamp_ns, self.run, self.start = mapper, 0, 0, np.eye(4)

    def show(self, pose, sensor="depth", right_camera=RIGHT, head=0, mask=None, **fields):
        self.stamp_ns += 10**9
        odom = inverse(self.start) @ pose
        travel = UncertainPose(odom, 1e-5 * self.stamp_ns / 1e9 * np.eye(6))
        waypoint = Waypoint(self.stamp_ns, odom, travel, self.run, 0, **fields)
        left, depth = scene.render(LEFT, pose @ waypoint.body_from_camera)
        right = scene.render(right_camera, pose)[0] if sensor == "stereo" else None
        images = Images(left, right, depth if sensor == "depth" else None, mask, ())
        no_depths = {"depths": 0 * TRACKS.depths, "has_depth": TRACKS.has_depth & False}
        tracks = replace(TRACKS, stamp_ns=self.stamp_ns, left_from_right=RIGHT.pose, **no_depths)
        self.mapper.add_frame(Shot(head, images, tracks, LEFT, RIGHT), waypoint)
        return self.mapper.pose_at(waypoint)

    def located(self, pose, sensor="one camera", **fields):
        """In a new run that stands there."""
        self.run, self.start = self.run + 1, pose
        return (self.show(pose, sensor, **fields) or self.show(pose, sensor, **fields)).transform


@pytest.fixture
def rig(base):
    with closing(Mapper(base)) as mapper:
        yield Rig(mapper)


def test_a_side_camera_alone_is_located_at_the_front_ones_place(rig):
    rig.show(at())
    pose, mounting = at(-1.2, 0.2, 0.1), at(1.3, 0.1)
    assert np.allclose(rig.located(pose, head=1, body_from_camera=mounting), pose, atol=0.03)


def test_one_camera_has_its_places_depths_from_the_odometrys_way(rig):
    for x in (-0.9, 0.0):
        rig.show(at(x=x), "one camera")
    assert np.allclose(rig.located(at(0.1, 0.3, 0.2)), at(0.1, 0.3, 0.2), atol=0.05)


def test_the_first_places_depths_follow_the_later_measurement_of_the_pair(rig):
    yaw = np.array([0, 0.01, 0])
    bent = replace(RIGHT, pose=RIGHT.pose @ rigid(yaw, np.zeros(3)))
    rig.show(at(), "stereo", bent)
    rig.show(at(1.5), "stereo", bent, stereo_rotation=yaw)
    assert np.allclose(rig.located(at(z=0.6)), at(z=0.6), atol=0.05)


def test_a_full_map_gives_up_a_crowded_place_for_a_new_view_but_no_named_one(base, caplog):
    with closing(Mapper(base, 5)) as mapper:
        rig, yaws = Rig(mapper), [-1.6, -0.7, -0.35, 0.0, 0.4, 1.6]
        for yaw in yaws:
            rig.show(at(yaw))
            if yaw == -0.35:
                mapper.name("dock")
        kept = [np.arctan2(pose[0, 2], pose[2, 2]) for pose in mapper.outline().poses]
        assert np.allclose(kept, [-1.6, -0.7, -0.35, 0.4, 1.6], atol=0.02)
        assert np.allclose(mapper.outline().names["dock"], at(-0.35), atol=0.03)
        assert np.allclose(mapper.trajectory().transforms, [at(yaw) for yaw in yaws], atol=0.03)
    assert "the map is full at 5 places" in caplog.text


def test_what_is_masked_is_no_part_of_a_place(rig, tmp_path):
    rig.show(at(), mask=np.tile(np.arange(LEFT.width) < 160, (LEFT.height, 1)).astype(np.uint8))
    rig.mapper.save(tmp_path / "map.npz")
    assert 150 < np.load(tmp_path / "map.npz")["0/keypoints"][:, 0].max() < 160

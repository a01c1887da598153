"""The map of a `FrontEnd`, on rendered images."""

import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from featmatch_ros import FrontEnd, InputError, Mapper, MapStatus, Matcher, Odometry, Places
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import difference, rigid
from featmatch_ros.places.survey import Survey
from support import hazards, sample

CAMERAS = hazards.LEFT, hazards.RIGHT
ASIDE = rigid(np.array([0, -0.1, 0]), np.array([-0.3, 0, 0.3]))


def at(yaw, x=0.0, z=0.0):
    return rigid(np.array([0, yaw, 0]), np.array([x, 0, z]))


def show(front_end, pose, stamp):
    return front_end.update([scene.render(camera, pose)[0] for camera in front_end.rig.cameras], stamp)


def assert_near(map_pose, truth):
    error = difference(map_pose.transform, truth)
    assert np.linalg.norm(error[:3]) < 0.05
    assert error @ np.linalg.solve(map_pose.covariance, error) < 12.6


@pytest.fixture(scope="module")
def mapped(base, tmp_path_factory):
    """A run in which the rig is carried in the dark: its shots, results and path, and the file of its map."""
    shots, path = hazards.carried()[:-2], tmp_path_factory.mktemp("map") / "room.npz"
    with FrontEnd(CAMERAS, max_places=20, share=base) as front_end:
        results = [front_end.update([shot.left, shot.right], shot.stamp) for shot in shots]
        front_end.mapper.name("dock")
        front_end.mapper.world_from_map = at(1.0)
        front_end.mapper.save(path)
        return shots, results, front_end.mapper.trajectory(), path


@pytest.fixture
def front_end(base):
    with FrontEnd(CAMERAS, max_places=20, share=base) as made:
        yield made


def test_a_rig_that_was_carried_in_the_dark_is_found_in_the_map_and_odom_does_not_jump(mapped):
    shots, results, trajectory, _ = mapped
    resumed = [result for result in results[7:] if result.pose]
    assert resumed[0].pose.restarted
    for result in resumed:
        assert np.linalg.norm(difference(result.pose.transform, ASIDE)[:3]) > 1
        assert np.allclose(result.pose.transform, resumed[0].pose.transform, atol=0.01)
        assert np.allclose(result.map_pose.map_from_odom @ result.pose.transform, result.map_pose.transform)
        assert not result.map_pose.is_guessed
        assert_near(result.map_pose, ASIDE)
    truth = [shot.pose for shot, result in zip(shots, results, strict=True) if result.pose]
    assert trajectory.stamps_ns.tolist() == [result.pose.stamp_ns for result in results if result.pose]
    assert np.allclose(trajectory.transforms, truth, atol=0.05)


def test_a_later_run_is_located_at_once_and_keeps_its_pose_in_the_map_when_odom_is_set(mapped, front_end):
    mapper, start = front_end.mapper, at(0.6, 0.5, 0.2)
    mapper.load(mapped[-1])
    mapper.extend, places = False, len(mapper)
    assert mapper.status is MapStatus.SEARCHING
    assert np.allclose(mapper.outline().names["dock"], ASIDE, atol=0.05)
    assert np.allclose(mapper.world_from_map, at(1.0))
    result = show(front_end, start, 5.0)
    assert np.allclose(result.pose.transform, np.eye(4))
    assert_near(result.map_pose, start)

    front_end.odometry.set_pose(at(2.0, 7.0), np.eye(6))
    assert_near(show(front_end, start, 5.1).map_pose, start)
    front_end.odometry = Odometry()
    assert mapper.pose_at(front_end.odometry.waypoint()) is None
    assert_near(show(front_end, start, 5.2).map_pose, start)
    assert (len(mapper), mapper.has_changed) == (places, False)


def test_a_poster_of_a_place_on_another_wall_is_revisited_but_locates_nothing(base):
    here, depth = scene.render(hazards.LEFT, np.eye(4))
    elsewhere, other_depth = scene.render(hazards.LEFT, at(1.5))
    elsewhere[55:185, 70:250], other_depth[55:185, 70:250] = here[55:185, 70:250], depth[55:185, 70:250]
    with FrontEnd([hazards.LEFT], max_places=5, share=base) as front_end:
        front_end.mapper.revisit_age = 0.0
        assert front_end.update([here], 0.0, depths=[depth]).map_pose
        front_end.reset()
        front_end.odometry = Odometry()
        results = [front_end.update([elsewhere], stamp, depths=[other_depth]) for stamp in (5.0, 5.1)]
        assert results[0].revisits[0].pose.inliers > 30
        assert all(result.pose and not result.map_pose for result in results)
        assert len(front_end.mapper) == 1
        assert len(front_end.mapper.trajectory().stamps_ns) == 1
        with pytest.raises(InputError, match="not known where"):
            front_end.mapper.name("dock")


def test_live_frames_go_on_while_the_map_is_busy(mapped, base, monkeypatch):
    may_go_on, look = threading.Event(), Survey.look
    monkeypatch.setattr(Survey, "look", lambda *arguments: may_go_on.wait(60) and look(*arguments))
    with FrontEnd(CAMERAS, max_places=20, live=True, share=base) as front_end:
        front_end.mapper.load(mapped[-1])
        results = [show(front_end, at(0.3, 0.02 * frame), frame / 10) for frame in range(3)]
        assert all(result.pose and not result.map_pose for result in results)
        may_go_on.set()
        front_end.mapper.settle()
        assert_near(front_end.mapper.pose_at(front_end.odometry.waypoint()), at(0.3, 0.04))


def test_without_odometry_keyframes_give_revisits_and_a_full_store_keeps_what_differs(base, caplog):
    with FrontEnd(CAMERAS, odometry=False, max_places=3, share=base) as front_end:
        front_end.mapper.revisit_age = 100.0
        results = []
        for stamp, yaw in enumerate([0.0, 1.3, 1.3, -1.3, 0.1]):
            front_end.reset()
            results.append(show(front_end, at(yaw), stamp))
        assert [len(result.revisits) for result in results] == [0, 0, 1, 0, 1]
        (revisit,) = results[-1].revisits
        assert (revisit.stamp_ns, revisit.place_stamp_ns) == (4 * 10**9, 0)
        assert np.allclose(revisit.pose.place_from_current, at(0.1), atol=0.05)
        assert len(front_end.mapper) == 3
    assert caplog.text.count("the map is full at 3 places") == 1


def test_the_places_of_a_release_are_revisited_and_are_saved_again_beside_a_new_map(tmp_path):
    released = Path(__file__).parents[1] / "release/0.2.0/places.npz"
    with Matcher(**sample.OPTIONS) as matcher, closing(Mapper(matcher)) as mapper:
        mapper.load(released)
        mapper.save(tmp_path / "map.npz")
        old, new = (Places.load(path, matcher) for path in (released, tmp_path / "map.npz"))
        assert old.names == new.names
        for name in old.names:
            assert np.array_equal(old.features(name).descriptors, new.features(name).descriptors)
        mapper.load(tmp_path / "map.npz", released)
        assert len(mapper) == 2 * len(old)
        with pytest.raises(InputError, match="would lose its poses"):
            new.save(tmp_path / "map.npz")


def damage(arrays, name):
    if name == "extractor":
        arrays[name] = np.array("aliked:0123")
    elif name == "nodes":
        arrays[name]["pose"][1, 0, 0] = 3
    elif name == "edges/0":
        arrays[name]["ends"][0, 1] = 99
    elif name == "edges":
        arrays["edges/0"] = arrays["edges/0"][1:]
    elif name == "entries":
        arrays[name]["node"][1] = 0
    else:
        arrays[name] = arrays[name][1:]


@pytest.mark.parametrize("name", ["extractor", "nodes", "edges/0", "edges", "entries", "0/points", "spots"])
def test_a_damaged_or_foreign_map_is_refused_by_name_and_is_not_replaced(mapped, front_end, tmp_path, name):
    arrays, path = dict(np.load(mapped[-1])), tmp_path / "bad.npz"
    damage(arrays, name)
    np.savez(path, **arrays)
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"bad.npz.*{name}"):
        front_end.mapper.load(path)
    assert not len(front_end.mapper)
    with pytest.raises(InputError, match="was not loaded"):
        front_end.mapper.save(path)
    assert path.read_bytes() == before

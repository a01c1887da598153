"""Resuming at a place, on rendered images."""

from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import InputError, Odometry, Relocaliser, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import difference, rigid
from support import hazards


@pytest.fixture(scope="module")
def carried(base):
    """The tracker, and each shot with its tracks."""
    with Tracker(*hazards.CAMERAS, share=base) as tracker:
        shots = hazards.carried()
        yield (
            tracker,
            [(shot, tracker.update(shot.left, shot.stamp, shot.right, descriptors=True)) for shot in shots],
        )


@pytest.fixture
def relocaliser(carried):
    with closing(Relocaliser(carried[0], capacity=20)) as made:
        yield made


def test_a_camera_that_was_carried_in_the_dark_resumes_where_it_is(carried, relocaliser):
    odometry = Odometry(max_places=20)
    alone = Odometry()
    poses = []
    for shot, tracks in carried[1]:
        fixes = relocaliser.update(tracks, shot.right, since=odometry.wants_places_since)
        poses.append(odometry.update(tracks, fixes=fixes))
        guessed = alone.update(tracks)
    assert np.linalg.norm(difference(guessed.transform, shot.pose)[:3]) > 1
    resumed = [pose for pose in poses[7:] if pose]
    assert [pose.relocalised for pose in resumed] == [True, False, False, False]
    for pose in resumed:
        error = difference(pose.transform, shot.pose)
        assert np.linalg.norm(error[:3]) < 0.05
        assert error @ np.linalg.solve(pose.covariance, error) < 12.6
    assert odometry.wants_places_since is None


def test_places_from_before_since_and_those_of_an_assigned_store_give_no_fixes(carried, relocaliser):
    shots, tracks = zip(*carried[1], strict=True)
    relocaliser.update(tracks[0])
    relocaliser.update(tracks[8])
    assert not relocaliser.update(tracks[-3], shots[-3].right, since=tracks[1].stamp_ns)
    assert relocaliser.update(tracks[-2], shots[-2].right, since=tracks[0].stamp_ns)
    relocaliser.places = relocaliser.places
    assert relocaliser.places.find(tracks[-1].matches.features1)
    assert not relocaliser.update(tracks[-1], shots[-1].right, since=tracks[0].stamp_ns)


def test_the_same_poster_on_another_wall_is_found_but_gives_no_fix(base):
    left = hazards.LEFT
    here, depth = scene.render(left, np.eye(4))
    elsewhere = scene.render(left, rigid(np.array([0, 1.5, 0]), np.zeros(3)))[0]
    elsewhere[55:185, 70:250] = here[55:185, 70:250]
    with Tracker(left, share=base) as tracker, closing(Relocaliser(tracker)) as relocaliser:
        relocaliser.update(tracker.update(elsewhere, 0.0, depth=depth, descriptors=True))
        tracker.reset()
        tracks = tracker.update(here, 5.0, depth=depth, descriptors=True)
        features = tracks.matches.features1
        (pose,) = relocaliser.poses(relocaliser.places.find(features), features, None, depth)
        assert pose.inliers > 30
        assert relocaliser.update(tracks, depth=depth, since=0.0) == []
        with pytest.raises(InputError, match="descriptors=True"):
            relocaliser.update(tracker.update(here, 6.0))

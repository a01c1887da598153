"""Optical flow as a launch's guide, on both backends."""

import cv2
import numpy as np
import pytest

from featmatch_ros.demo import scene
from featmatch_ros.tracking.backend import RightImage
from featmatch_ros.tracking.guide import BY_FLOW
from featmatch_ros.tracking.state import Picture
from support.rigs import PINHOLE, RIGS, image, pose, shot
from support.tracking import corners, distances, launches_into, tracked_frame


def shifted(grey, x, y):
    return cv2.warpAffine(grey, np.float32([[1, 0, x], [0, 1, y]]), (320, 240), borderMode=cv2.BORDER_REFLECT)


def flowed(backend, before, after, velocity=None, moving=slice(None)):
    """The outcome of a launch a second later, and how far each track that was followed has moved."""
    source = tracked_frame(before, 0.0, corners(before, 100, 40))
    if velocity is not None:
        velocities, ages = np.zeros((source.tracks.size, 2), np.float32), np.zeros(source.tracks.size, int)
        velocities[moving], ages[moving] = velocity, 1
        source.tracks = source.tracks._replace(velocities=velocities, ages=ages)
    outcome = launches_into(backend, tracked_frame(after, 1.0), previous=source).run(source, BY_FLOW)
    return outcome, outcome.followed.tracks.velocities


@pytest.mark.parametrize("offset", [0, 25])
def test_the_pyramid_finds_a_shift_that_no_track_expected_in_any_light(arithmetic, offset):
    outcome, flows = flowed(arithmetic, image(0), cv2.add(shifted(image(0), 26, -14), offset))
    assert len(flows) > 0.8 * outcome.followed.in_view > 60
    assert np.median(distances(flows, np.array([26, -14]))) < 0.3


@pytest.mark.parametrize("moving", [slice(None), slice(0, None, 10)])
def test_among_look_alikes_a_track_keeps_its_velocity_and_a_new_one_takes_its_neighbours(arithmetic, moving):
    tile = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (24, 24), np.uint8), (0, 0), 1.5)
    tiles = np.tile(cv2.normalize(tile, None, 0, 255, cv2.NORM_MINMAX), (10, 14))[:, :320].copy()
    _, flows = flowed(arithmetic, tiles, shifted(tiles, 29, 0), (28, 0), moving)
    assert len(flows) > 70
    assert np.mean(distances(flows, np.array([29, 0])) < 0.3) > 0.95


def test_corners_fill_the_budget_and_avoid_the_side_that_is_leaving(arithmetic):
    outcome, _ = flowed(arithmetic, image(0), shifted(image(0), 12, 0), (12, 0))
    tracks = outcome.completed.tracks
    new = tracks.points[tracks.ages == 0]
    assert tracks.size > 170
    assert np.count_nonzero(new[:, 0] < 40) > 2 * np.count_nonzero(new[:, 0] > 280)


def test_nothing_is_found_in_another_scene(arithmetic):
    assert len(flowed(arithmetic, image(0), np.ascontiguousarray(image(0)[::-1, ::-1]))[1]) < 10


def test_the_right_image_gives_the_rooms_depths(arithmetic):
    frame = tracked_frame(image(0), 0.0, corners(image(0), 100, 40))
    right = RightImage(Picture(shot(0, side=1)[0]), BY_FLOW)
    tracks = launches_into(arithmetic, frame, RIGS["rectified"], right=right).run(None, None).completed.tracks
    x, y = tracks.points.astype(int).T
    assert np.mean(np.abs(tracks.depths / scene.render(PINHOLE, pose(0))[1][y, x] - 1) < 0.1) > 0.8

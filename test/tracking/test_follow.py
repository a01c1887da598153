from dataclasses import replace

import cv2
import numpy as np
import pytest

from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.sensors.gyro import Attitude
from featmatch_ros.tracking.cpu.follow import find, follow
from featmatch_ros.tracking.cpu.locate import inside
from featmatch_ros.tracking.rotation import pixel_map
from featmatch_ros.tracking.state import Picture
from support.rigs import PINHOLE, image, pose
from support.tracking import corners, distances, matches_between, tracked_frame, true_matches


def test_tracks_arrive_where_the_room_says_and_those_that_leave_are_no_loss(steps):
    points = corners(image(0), margin=3)
    truth = scene.transfer(points, PINHOLE, pose(0), pose(3))
    source, target = tracked_frame(image(0), 1.0, points), tracked_frame(image(3), 1.5)
    tracks, in_view, _ = follow(steps, source, target, true_matches(0, 3), PINHOLE, 1.0)
    staying = ((truth > 1) & (truth < (318, 238))).all(1).sum()
    assert staying < len(points) - 3
    assert abs(in_view - staying) <= 2
    assert tracks.size > 0.8 * staying
    assert np.median(distances(tracks.points, truth[tracks.ids])) < 0.2
    assert np.median(distances(tracks.velocities, 2 * (truth - points)[tracks.ids])) < 0.4
    assert (tracks.ages == 1).all()


def locate(steps, before, after, *more):
    return find(steps, Picture(before), Picture(after), *more)


def shifted_by(shift):
    """Points, and the first frame moved to the right."""
    return corners(image(0), margin=30), np.roll(image(0), shift, 1)


def test_a_prediction_that_is_8_pixels_off_is_mended_at_half_size(steps):
    points, after = shifted_by(8)
    located = locate(steps, image(0), after, points, matches_between(points, points))
    assert (located.found & (distances(located.points, points + np.array([8, 0])) < 0.2)).mean() > 0.6


def test_tracks_that_wrong_matches_mislead_are_found_from_their_neighbours(steps):
    points, after = shifted_by(4)
    truth, misled = points + np.array([4, 0]), points[:, 0] < 110
    located = locate(steps, image(0), after, points, matches_between(points, truth + 25 * misled[:, None]))
    assert (located.found & (distances(located.points, truth) < 0.2))[misled].mean() > 0.8


@pytest.mark.parametrize(
    ("rotation", "count"), [((0.05, 0.1, 0.5), 0), ((0, 0, 1.5), 60)], ids=["alone", "with matches"]
)
def test_a_known_rotation_predicts_each_track_and_its_warp(steps, rotation, count):
    turn = rigid(np.array(rotation), np.zeros(3))
    points = corners(image(0))
    truth = scene.transfer(points, PINHOLE, pose(0), pose(0) @ turn)
    matches = replace(matches_between(points, truth), matches=np.arange(count).repeat(2).reshape(-1, 2))
    after, _ = scene.render(PINHOLE, pose(0) @ turn)
    located = locate(steps, image(0), after, points, matches, pixel_map(PINHOLE, PINHOLE, turn[:3, :3].T))
    assert located.found.sum() > 0.9 * inside(truth, after).sum()
    assert np.median(distances(located.points, truth)[located.found]) < 0.2


@pytest.mark.parametrize("right", [True, False])
def test_the_gyro_takes_over_where_the_matches_fail_unless_it_is_wrong(steps, right):
    turn, run = rigid(np.array([0.05, 0.15, 0.1]), np.zeros(3)), object()
    source = tracked_frame(image(0), 1, corners(image(0)))
    target = tracked_frame(scene.render(PINHOLE, pose(0) @ turn)[0], 2)
    truth = scene.transfer(source.tracks.points, PINHOLE, pose(0), pose(0) @ turn)
    few = source.tracks.points[:, 1] > 170
    matches = matches_between(source.tracks.points[few][:7], truth[few][:7] + 40 * right)
    without = follow(steps, source, target, matches, PINHOLE, 1.0).tracks
    source.attitude = Attitude(np.eye(3), run)
    target.attitude = Attitude(turn[:3, :3] if right else turn[:3, :3].T, run)
    tracks = follow(steps, source, target, matches, PINHOLE, 1.0).tracks
    if right:
        assert without.size < 15 < 0.9 * inside(truth, image(0)).sum() < tracks.size
    else:
        assert without.size > 15
        assert tracks.size >= 0.99 * without.size


def test_a_repeated_image_moves_no_track(steps):
    source, target = tracked_frame(image(0), 1, corners(image(0)) + 0.3), tracked_frame(image(0), 2)
    tracks = follow(steps, source, target, true_matches(0, 0), PINHOLE, 1.0).tracks
    assert tracks.size == source.tracks.size
    assert not tracks.velocities.any()


def test_matches_alone_give_the_warp_of_a_zoom(steps):
    zoom, points = cv2.getRotationMatrix2D((160, 120), 15, 1.3), corners(image(0))
    after, truth = cv2.warpAffine(image(0), zoom, (320, 240)), points @ zoom[:, :2].T + zoom[:, 2]
    located = locate(steps, image(0), after, points, matches_between(points[::2], truth[::2]))
    assert located.found.sum() > 0.9 * inside(truth, after).sum()
    assert np.median(distances(located.points, truth)[located.found]) < 0.35


def test_a_handful_that_is_left_of_many_is_not_believed(steps):
    covered = np.full_like(image(0), np.median(image(0)))
    covered[90:140, 130:190] = image(0)[90:140, 130:190]
    points, matches = corners(image(0)), true_matches(0, 0)
    found = locate(steps, image(0), covered, points, matches).found
    assert 0 < found.sum() < 15
    for among, expected in ((points, 0), (points[found], found.sum())):
        source = tracked_frame(image(0), 1, among)
        assert follow(steps, source, tracked_frame(covered, 2), matches, PINHOLE, 1.0).tracks.size == expected

from dataclasses import replace

import cv2
import numpy as np
import pytest

from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.sensors.gyro import Attitude
from featmatch_ros.tracking.config import GuideTuning
from featmatch_ros.tracking.guide import Guide, KnownMotion
from featmatch_ros.tracking.spacing import inside
from support.rigs import PINHOLE, image, pose, shot
from support.tracking import (
    corners,
    distances,
    follow,
    launches_into,
    matches_between,
    tracked_frame,
    true_matches,
)

SIZE = 320, 240


def test_tracks_arrive_where_the_room_says_and_those_that_leave_are_no_loss(arithmetic):
    points = corners(image(0), margin=3)
    truth = scene.transfer(points, PINHOLE, pose(0), pose(3))
    source, target = tracked_frame(image(0), 1.0, points), tracked_frame(image(3), 1.5)
    tracks, in_view, _ = follow(arithmetic, source, target, true_matches(0, 3))
    staying = ((truth > 1) & (truth < (318, 238))).all(1).sum()
    assert staying < len(points) - 3
    assert abs(in_view - staying) <= 2
    assert tracks.size > 0.8 * staying
    assert np.median(distances(tracks.points, truth[tracks.ids])) < 0.2
    assert np.median(distances(tracks.velocities, 2 * (truth - points)[tracks.ids])) < 0.4
    assert (tracks.ages == 1).all()


def locate(steps, before, after, points, *guide):
    hints = Guide(*guide).hints(tracked_frame(before, 0, points).tracks, GuideTuning())
    return steps.locate(before, after, points, hints)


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
    located = locate(steps, image(0), after, points, matches, KnownMotion(PINHOLE, PINHOLE, turn[:3, :3].T))
    assert located.found.sum() > 0.9 * inside(truth, SIZE).sum()
    assert np.median(distances(located.points, truth)[located.found]) < 0.2


@pytest.mark.parametrize("right", [True, False])
def test_the_gyro_takes_over_where_the_matches_fail_unless_it_is_wrong(arithmetic, right):
    turn, run = rigid(np.array([0.05, 0.15, 0.1]), np.zeros(3)), object()
    source = tracked_frame(image(0), 1, corners(image(0)))
    target = tracked_frame(scene.render(PINHOLE, pose(0) @ turn)[0], 2)
    truth = scene.transfer(source.tracks.points, PINHOLE, pose(0), pose(0) @ turn)
    few = source.tracks.points[:, 1] > 170
    matches = matches_between(source.tracks.points[few][:7], truth[few][:7] + 40 * right)
    without = follow(arithmetic, source, target, matches).tracks
    source.attitude = Attitude(np.eye(3), run)
    target.attitude = Attitude(turn[:3, :3] if right else turn[:3, :3].T, run)
    tracks = follow(arithmetic, source, target, matches).tracks
    if right:
        assert without.size < 15 < 0.9 * inside(truth, SIZE).sum() < tracks.size
    else:
        assert without.size > 15
        assert tracks.size >= 0.99 * without.size


def sidestep():
    """A frame with depths, the next after a turn and a long step, its motion, and where the tracks go."""
    motion = rigid(np.array([0.02, 0.1, 0.03]), np.array([0.45, 0.05, 0.2]))
    source = tracked_frame(image(0), 1, corners(image(0)))
    x, y = source.tracks.points.astype(int).T
    source.tracks.depths[:] = shot(0)[1][y, x]
    source.tracks.depths[::5] = 0
    target = tracked_frame(scene.render(PINHOLE, pose(0) @ motion)[0], 2)
    truth = scene.transfer(source.tracks.points, PINHOLE, pose(0), pose(0) @ motion)
    return source, target, inverse(motion), truth


@pytest.mark.parametrize("gyro", [False, True], ids=["alone", "with the gyro's rotation"])
def test_the_prediction_leads_the_tracks_through_their_depths_where_the_matches_fail(arithmetic, gyro):
    source, target, predicted, truth = sidestep()
    matches = matches_between(source.tracks.points[:3], truth[:3] + 40)
    if gyro:
        source.attitude = Attitude(np.eye(3), object())
        target.attitude = Attitude(predicted[:3, :3].T.copy(), source.attitude.origin)
        predicted[:3, :3] = np.eye(3)
    only_turning = predicted.copy()
    only_turning[:3, 3] = 0
    assert follow(arithmetic, source, target, matches, lambda _: only_turning).tracks.size < 15
    tracks = follow(arithmetic, source, target, matches, lambda _: predicted).tracks
    assert tracks.size > 0.8 * inside(truth, SIZE).sum() > 60
    assert np.median(distances(tracks.points, truth[tracks.ids])) < 0.3


def test_a_wrong_prediction_rejects_nothing_and_good_matches_need_none(arithmetic):
    source, target, predicted, truth = sidestep()
    asked = []

    def wrong(stamp_ns):
        asked.append(stamp_ns)
        return inverse(predicted)

    points = source.tracks.points
    flow = scene.transfer(points, PINHOLE, pose(0), pose(1)) - points
    steady = replace(source, tracks=source.tracks._replace(ages=source.tracks.ages + 1, velocities=flow))
    follow(arithmetic, steady, tracked_frame(image(1), 2), true_matches(0, 1), wrong)
    assert not asked
    target.grey[:, :150] = 90
    seen = np.flatnonzero(inside(truth, SIZE) & (truth[:, 0] > 160))[:7]
    matches = matches_between(source.tracks.points[seen], truth[seen])
    without = follow(arithmetic, source, target, matches).tracks
    assert without.size > 15
    assert np.array_equal(follow(arithmetic, source, target, matches, wrong).tracks.ids, without.ids)
    assert asked == [target.stamp_ns]


def test_without_a_source_the_targets_tracks_stay_as_they_are_and_the_guide_offers_seeds(arithmetic):
    target = tracked_frame(image(3), 2)
    given = follow(arithmetic, tracked_frame(image(0), 1, corners(image(0), 60)), target, true_matches(0, 3))
    target.tracks = given.tracks
    launches = launches_into(arithmetic, target)
    alone, seeded = (launches.run(None, guide).completed for guide in (None, Guide(true_matches(0, 3))))
    assert alone.ids_used == 0
    assert seeded.ids_used == seeded.tracks.size - given.tracks.size > 50
    for column, kept, extended in zip(given.tracks, alone.tracks, seeded.tracks, strict=True):
        assert np.array_equal(column, kept, equal_nan=True)
        assert np.array_equal(column, extended[: len(column)], equal_nan=True)


def test_a_repeated_image_moves_no_track(arithmetic):
    source, target = tracked_frame(image(0), 1, corners(image(0)) + 0.3), tracked_frame(image(0), 2)
    tracks = follow(arithmetic, source, target, true_matches(0, 0)).tracks
    assert tracks.size == source.tracks.size
    assert not tracks.velocities.any()


def test_matches_alone_give_the_warp_of_a_zoom(steps):
    zoom, points = cv2.getRotationMatrix2D((160, 120), 15, 1.3), corners(image(0))
    after, truth = cv2.warpAffine(image(0), zoom, (320, 240)), points @ zoom[:, :2].T + zoom[:, 2]
    located = locate(steps, image(0), after, points, matches_between(points[::2], truth[::2]))
    assert located.found.sum() > 0.9 * inside(truth, SIZE).sum()
    assert np.median(distances(located.points, truth)[located.found]) < 0.35


def test_a_handful_that_is_left_of_many_is_not_believed(steps, arithmetic):
    covered = np.full_like(image(0), np.median(image(0)))
    covered[90:140, 130:190] = image(0)[90:140, 130:190]
    points, matches = corners(image(0)), true_matches(0, 0)
    found = locate(steps, image(0), covered, points, matches).found
    assert 0 < found.sum() < 15
    for among, expected in ((points, 0), (points[found], found.sum())):
        source = tracked_frame(image(0), 1, among)
        assert follow(arithmetic, source, tracked_frame(covered, 2), matches).tracks.size == expected

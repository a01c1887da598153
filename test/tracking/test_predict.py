import numpy as np

from featmatch_ros.demo import scene
from featmatch_ros.tracking.config import PredictTuning
from featmatch_ros.tracking.cpu import predict as step
from support.rigs import PINHOLE, image, pose
from support.tracking import corners, distances, true_matches

WARP = np.array([[1.15, -0.2], [0.25, 0.95]])


def predict(points, starts, ends):
    return step.predict(points, starts, ends, PredictTuning())


def affine_motion(count):
    starts = np.random.default_rng(count).uniform(0, 400, (count, 2)).astype(np.float32)
    return starts, np.float32(starts @ WARP.T + (12, -7))


def test_an_affine_motion_and_its_warp_are_found_between_the_matches():
    points, truth = affine_motion(50)
    prediction = predict(points, *affine_motion(100))
    assert np.median(distances(prediction.points, truth)) < 1  # the ridge costs a little
    assert np.abs(np.median(prediction.warps, axis=0) - WARP).max() < 0.04


def test_wrong_matches_are_discounted():
    points, truth = affine_motion(50)
    starts, ends = affine_motion(120)
    ends[::6] += np.random.default_rng(0).uniform(30, 90, (20, 2))
    assert np.mean(distances(predict(points, starts, ends).points, truth) < 3) > 0.9


def test_a_points_own_match_overrules_neighbours_at_another_depth():
    starts, _ = affine_motion(100)
    ends = starts + np.float32([5, 0])
    ends[0, 0] += 14
    assert distances(predict(starts[:5], starts, ends).points, ends[:5]).max() < 0.5


def test_the_rooms_motion_is_predicted_to_within_a_pixel():
    points, matches = corners(image(0), 80), true_matches(0, 3)
    prediction = predict(points, matches.points0, matches.points1)
    assert np.median(distances(prediction.points, scene.transfer(points, PINHOLE, pose(0), pose(3)))) < 1


def test_without_matches_nothing_moves():
    points, _ = affine_motion(4)
    prediction = predict(points, points[:0], points[:0])
    assert np.array_equal(prediction.points, points)
    assert np.array_equal(prediction.warps, np.tile(np.eye(2), (4, 1, 1)))

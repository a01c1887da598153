import cv2
import numpy as np
import pytest

from featmatch_ros.tracking.config import AlignTuning
from featmatch_ros.tracking.cpu.align import align
from featmatch_ros.tracking.cpu.predict import Prediction
from featmatch_ros.tracking.guide import Hints
from support.rigs import image
from support.tracking import corners, distances


def aligned(steps, before, after, points, prediction):
    """The positions and which were found, with no matches to change the prediction."""
    return steps.locate(before, after, points, Hints(*prediction, points[:0], points[:0]))[:2]


def warped(degrees=0.0, scale=1.0):
    """The first frame under a known affine map: the image, points, their truth, and a prediction 2 px off."""
    affine = cv2.getRotationMatrix2D((163.3, 118.6), degrees, scale) + np.array([[0, 0, 3.4], [0, 0, -1.7]])
    points = corners(image(0))
    truth = points @ affine[:, :2].T + affine[:, 2]
    seen = ((truth > 16) & (truth < (304, 224))).all(1)
    guess = np.float32(truth[seen] + np.random.default_rng(0).uniform(-2, 2, (seen.sum(), 2)))
    prediction = Prediction(guess, np.tile(np.float32(affine[:, :2]), (len(guess), 1, 1)))
    return (
        cv2.warpAffine(image(0), affine, (320, 240), flags=cv2.INTER_CUBIC),
        points[seen],
        truth[seen],
        prediction,
    )


@pytest.mark.parametrize(("degrees", "scale"), [(0, 1), (25, 1), (0, 1.35), (-15, 0.8)])
def test_a_turned_or_scaled_patch_is_found_to_a_tenth_of_a_pixel(steps, degrees, scale):
    after, points, truth, prediction = warped(degrees, scale)
    found, trusted = aligned(steps, image(0), after, points, prediction)
    assert trusted.mean() > 0.95
    assert np.median(distances(found, truth)) < 0.1


@pytest.mark.parametrize("gain", [0.5, 1.2])
def test_a_change_of_exposure_is_not_taken_for_motion(steps, gain):
    after, points, truth, prediction = warped()
    found, trusted = aligned(steps, image(0), cv2.convertScaleAbs(after, alpha=gain), points, prediction)
    assert trusted.mean() > 0.85
    assert np.median(distances(found, truth)) < 0.25


def test_points_are_found_where_the_light_has_changed_in_two_parts_of_the_image(steps):
    after, points, truth, prediction = warped()
    light = np.ones(320)
    light[:80], light[240:] = 0.8, 1.2
    found, trusted = aligned(steps, image(0), cv2.convertScaleAbs(after * light), points, prediction)
    changed = np.abs(truth[:, 0] - 160) > 90
    assert trusted[changed].mean() > 0.85
    assert np.median(distances(found, truth)[changed]) < 0.25


def test_a_point_under_a_dark_cover_is_not_taken_to_be_in_shadow(steps):
    after, points, truth, prediction = warped()
    after[:, :120] = 2
    _, trusted = aligned(steps, image(0), after, points, prediction)
    assert not trusted[truth[:, 0] < 105].any()


@pytest.mark.parametrize("cover", ["another texture", "nothing"])
def test_a_covered_point_is_not_trusted(steps, cover):
    after, points, _, prediction = warped()
    after = np.ascontiguousarray(after[::-1, ::-1]) if cover == "another texture" else np.full_like(after, 90)
    assert aligned(steps, image(0), after, points, prediction)[1].mean() < 0.1


def test_a_flat_patch_is_not_trusted(steps):
    _, points, _, prediction = warped()
    flat = np.full_like(image(0), 90)
    assert not aligned(steps, flat, flat, points, prediction)[1].any()


def test_a_slope_of_brightness_is_no_change_of_light_between_pixels():
    slope = np.tile(np.uint8(np.arange(60) * 4), (60, 1))
    points = np.float32([[20.4, 30]])
    unmoved = Prediction(points, np.eye(2, dtype=np.float32)[None])
    assert align(slope, slope, points, unmoved, True, AlignTuning()).image_gain == pytest.approx(1, abs=1e-3)

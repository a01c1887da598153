"""The compiled loops under the look for lagging tracks give what OpenCV and NumPy do."""

import cv2
import numpy as np
import pytest

from featmatch_ros.tracking.config import LagTuning
from featmatch_ros.tracking.layers import CORE, GRAIN, SIDE, Layers
from featmatch_ros.tracking.squares import STEP, explain, shading
from support.patterns import HEIGHT, WIDTH, dots, exposed, wall, window


@pytest.fixture(scope="module")
def layers():
    (grey,) = exposed([window(wall() + dots(1500))])
    return Layers.of(grey, LagTuning())


@pytest.fixture
def points():
    return np.random.default_rng(0).uniform(0, (WIDTH - 1, HEIGHT - 1), (300, 2)).astype(np.float32)


def squares(layer, points, side):
    padded = np.pad(layer.astype(np.float32), side, "edge")
    return np.stack([cv2.getRectSubPix(padded, (side, side), each) for each in (points / 2 + side).tolist()])


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (37, 50), (48, 75)])
def test_the_half_is_opencvs(shape):
    grey = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    grey[:8, :8] = 255
    expected = cv2.pyrDown(grey, borderType=cv2.BORDER_REPLICATE)
    assert np.array_equal(Layers.of(np.asfortranarray(grey), LagTuning()).half, expected)


def test_the_surroundings_are_interpolated_up_to_the_border(layers, points):
    around = squares(layers.scene, points, SIDE)
    grid = slice(2, SIDE - 2, STEP)
    by_y, by_x = np.gradient(around, 2, axis=(1, 2))
    expected = np.stack([each[:, grid, grid].reshape(len(points), -1) for each in (around, by_x, by_y)], 1)
    np.testing.assert_allclose(layers.surroundings(points), expected, atol=0.01)


def test_spots_are_judged_by_their_squared_slopes(layers, points):
    def detail(layer):
        cores = squares(layer, points, CORE)
        return sum(np.square(np.diff(cores, axis=axis)).sum((1, 2)) for axis in (1, 2))

    expected = detail(layers.half.astype(int) - layers.rest) > 7 * (detail(layers.rest) + GRAIN)
    assert 0.1 < expected.mean() < 0.9
    assert np.array_equal(layers.has_spots(points, LagTuning(spot=7)), expected)


def test_a_change_is_split_into_light_terms_and_noise():
    rng = np.random.default_rng(0)
    light = shading(SIDE)
    levels, terms = rng.uniform(50, 200, (40, light.shape[1])), rng.normal(0, 10, (40, 2, light.shape[1]))
    moved = 0.5 * terms[:, 0] - 2 * terms[:, 1]
    relit = 0.2 * levels * (1 + light[1]) + 9 * light[3] + rng.normal(0, 2, levels.shape)
    with_motion, without = (explain(change, levels, terms, SIDE) for change in (relit + moved, relit))
    np.testing.assert_allclose(with_motion.weights - (0.5, -2), 0, atol=0.1)
    assert with_motion.residuals.mean() == pytest.approx(2 * np.sqrt(0.9), rel=0.05)  # ten terms are fitted
    assert (with_motion.explained / np.square(moved).sum(1)).mean() == pytest.approx(0.92, abs=0.03)
    assert without.explained.mean() == pytest.approx(2 * 2**2, rel=0.5)

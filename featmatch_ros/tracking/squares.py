"""Explains how squares of an image have changed, by least squares on a grid of their pixels."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

STEP = 3  # pixels between a square's samples


class Fit(NamedTuple):
    """For N squares. The weights are those of the K terms that were given."""

    weights: np.ndarray  # [N, K]
    explained: np.ndarray  # [N]: the sum of squares that only those account for
    residuals: np.ndarray  # [N]: RMS grey levels


@functools.cache
def shading(side: int) -> np.ndarray:
    """1, x, y and, for the bands of a flickering lamp, y^2 [4, samples] over a square."""
    ramp = np.linspace(-1, 1, len(range(2, side - 2, STEP)), dtype=np.float32)
    x, y = np.meshgrid(ramp, ramp)
    return np.stack([np.ones(x.size, np.float32), x.ravel(), y.ravel(), y.ravel() ** 2])


def sampled(squares: np.ndarray, x: int = 0, y: int = 0) -> np.ndarray:
    """The grid [N, samples] of squares [N, side, side], shifted by up to two pixels."""
    count, side, _ = squares.shape
    return squares[:, 2 + y : side - 2 + y : STEP, 2 + x : side - 2 + x : STEP].reshape(count, -1)


def explain(change: np.ndarray, squares: np.ndarray, terms: Sequence[np.ndarray]) -> Fit:
    """Fits the `terms` to the `change`, all [N, samples], beside a smooth change of the squares' light."""
    middle, light = sampled(squares), shading(squares.shape[1])
    centred = middle - middle.mean(1, keepdims=True)
    gains = [centred * centred / 64, *(centred * each for each in light[:3])]
    basis = np.stack([*terms, *gains, *(np.broadcast_to(each, middle.shape) for each in light)], 1)
    normal, pulls = basis @ basis.transpose(0, 2, 1) + np.eye(basis.shape[1]), basis @ change[:, :, None]
    count = len(terms)
    weights = np.linalg.solve(normal, pulls)
    without = np.linalg.solve(normal[:, count:, count:], pulls[:, count:])  # an inverse wakes BLAS's threads
    explained = (weights * pulls).sum((1, 2)) - (without * pulls[:, count:]).sum((1, 2))
    residuals = change - (weights.transpose(0, 2, 1) @ basis)[:, 0]
    return Fit(weights[:, :count, 0], explained, np.sqrt((residuals * residuals).mean(1)))

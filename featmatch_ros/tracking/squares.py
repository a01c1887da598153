"""Explains how squares of an image have changed, by least squares on a grid of their pixels."""

import functools
import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import entry, native, read_only
from featmatch_ros.geometry.algebra import add_diagonal, apply, cholesky, dot, forward, inner, solve
from featmatch_ros.tracking.rows import POINTS, packed

STEP = 3  # pixels between a square's samples
LIGHTS = 8  # terms for a change of light: four gains, and four offsets
TERMS = read_only(np.zeros((2, 2, 2), np.float32))  # an example for the compiler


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


def explain(change: np.ndarray, levels: np.ndarray, terms: np.ndarray, side: int) -> Fit:
    """Fits `terms` [N, K, samples] to the `change`, beside a smooth change of light on the grey `levels`."""
    return Fit(*native(fit_changes)(packed(change), packed(levels), packed(terms), shading(side)))


@entry(POINTS, POINTS, TERMS, POINTS)
def fit_changes(
    changes: np.ndarray, levels: np.ndarray, terms: np.ndarray, light: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`explain`. The terms come last, so Cholesky's method shows what they add to the light's share."""
    squares, count, samples = terms.shape
    weights, explained, residuals = np.empty((squares, count)), np.empty(squares), np.empty(squares)
    basis, change = np.empty((LIGHTS + count, samples)), np.empty(samples)
    for n in range(squares):
        mean = dot(levels[n], light[0]) / samples
        for i in range(samples):
            change[i], basis[0, i] = changes[n, i], (levels[n, i] - mean) ** 2 / 64
        for k in range(3):
            for i in range(samples):
                basis[1 + k, i] = (levels[n, i] - mean) * light[k, i]
        for k in range(4 + count):
            term = light[k] if k < 4 else terms[n, k - 4]
            for i in range(samples):
                basis[4 + k, i] = term[i]
        normal, pulls = inner(basis, basis), apply(basis, change)
        add_diagonal(normal, 0, 0, len(normal), 1.0)
        shares, fitted = forward(cholesky(normal), pulls), solve(normal, pulls)
        explained[n] = dot(shares[LIGHTS:], shares[LIGHTS:])
        for k in range(count):
            weights[n, k] = fitted[LIGHTS + k]
        left = dot(change, change) - dot(shares, shares) - dot(fitted, fitted)
        residuals[n] = math.sqrt(max(left, 0.0) / samples)
    return weights, explained, residuals

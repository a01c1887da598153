"""The rotation between two views of one camera, from their tracks alone."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.compiled import compiled, entry, native
from featmatch_ros.geometry.small import Vector, column, cross, dot, median_of, plus, sweep, turn, unit

DIRECTIONS = 60  # of translation that are tried, about 18 degrees apart
GRID_RAYS = 50  # at least, on which they are tried; that only has to find the valley
ALIGNMENTS = 8  # steps at most, towards the rotation that alone fits best
ITERATIONS = 3  # at most
DAMPING = 1e-9
SETTLED = 4.0  # a step that lowers the chi-square by less is the last


class RelativeRotation(NamedTuple):
    """The later view from the earlier one. The true rotation is exp(error) times it."""

    matrix: np.ndarray  # [3, 3]
    covariance: np.ndarray  # [3, 3], of the error


def best_orthogonal(source: np.ndarray, target: np.ndarray, proper: bool = True) -> np.ndarray:
    """The matrix Q [3, 3] that minimises |Q source - target|^2 over rows [N, 3]; a rotation if `proper`."""
    _, u, vt = cv2.SVDecomp(target.T.dot(source))
    if proper and cv2.determinant(u.dot(vt)) < 0:
        u[:, 2] *= -1
    return np.asarray(u.dot(vt))


def relative_rotation(before: np.ndarray, after: np.ndarray, min_sigma: float) -> RelativeRotation:
    """From the normalised coordinates [N, 2] of inliers, whose noise is at least `min_sigma`.

    It minimises the angles between the rays b and their epipolar planes, t . (R a x b) / |t x R a|. For a
    given direction t that is linear in a small change of R, so a grid of directions finds the right valley,
    and Gauss-Newton on both then descends it. Unlike the essential matrix, this is as well posed under pure
    rotation and on a plane, and the covariance shows how far rotation and translation are confused.
    """
    before, after = np.array(before, float, order="C"), np.array(after, float, order="C")
    return RelativeRotation(*native(fit_rotation)(before, after, min_sigma))


@entry(np.zeros((2, 2)), np.zeros((2, 2)), 0.0)
def fit_rotation(before: np.ndarray, after: np.ndarray, min_sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """`relative_rotation`, for arrays of float64."""
    a, b, rotation = _unit_rays(before), _unit_rays(after), np.zeros((3, 3))
    rotation[0, 0] = rotation[1, 1] = rotation[2, 2] = 1.0
    for _ in range(ALIGNMENTS):
        step = _aligning(a, b)
        turn(a, step)
        turn(rotation, step)
        if dot(step, step) < 1e-6:
            break
    every = max(a.shape[1] // GRID_RAYS, 1)
    step, t = _best_of_grid(_thinned(a, every), _thinned(b, every))
    turn(a, step)
    turn(rotation, step)

    count = a.shape[1]
    system, squares, normal, sigma = np.empty((6, count)), np.empty(count), np.empty((6, 6)), min_sigma
    for _ in range(ITERATIONS):
        first = unit(cross(t, (1.0, 0.0, 0.0) if abs(t[0]) < 0.9 else (0.0, 1.0, 0.0)))
        second = cross(t, first)
        _linearise(a, b, t, first, second, system)
        for i in range(count):
            squares[i] = system[5, i] ** 2
        sigma = max(min_sigma, 1.48 * math.sqrt(median_of(squares, count)))
        for i in range(count):
            squares[i] = 1 / (1 + squares[i] / (2.4 * sigma) ** 2)  # Cauchy's weight
        _normal_equations(system, squares, normal)
        cost = normal[5, 5]
        for k in range(3, 5):
            normal[k, k] += 10 * min_sigma**2  # without parallax, t stays where it is
        sweep(normal, 5)
        step = -normal[0, 5], -normal[1, 5], -normal[2, 5]
        turn(a, step)
        turn(rotation, step)
        t = unit(plus(plus(t, first, -normal[3, 5]), second, -normal[4, 5]))
        if cost - normal[5, 5] < SETTLED * sigma**2:
            break
    covariance = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            covariance[i, j] = -(sigma**2) * normal[i, j]
    return rotation, covariance


@compiled
def _unit_rays(normalised: np.ndarray) -> np.ndarray:
    """Normalised coordinates [N, 2] -> unit vectors [3, N]."""
    rays = np.empty((3, len(normalised)))
    for i in range(len(normalised)):
        rays[0, i], rays[1, i], rays[2, i] = unit((normalised[i, 0], normalised[i, 1], 1.0))
    return rays


@compiled
def _thinned(rays: np.ndarray, every: int) -> np.ndarray:
    """One in so many of the rays [3, N]."""
    kept = np.empty((3, rays.shape[1] // every))
    for i in range(kept.shape[1]):
        kept[0, i], kept[1, i], kept[2, i] = column(rays, i * every)
    return kept


@compiled
def _aligning(a: np.ndarray, b: np.ndarray) -> Vector:
    """The small rotation w that minimises |a + w x a - b|^2 over rays [3, N]."""
    normal = np.zeros((4, 4))
    for i in range(a.shape[1]):
        pull = cross(column(a, i), column(b, i))
        for row in range(3):
            normal[row, row] += 1 + DAMPING
            normal[row, 3] = normal[3, row] = normal[row, 3] + pull[row]
            for k in range(3):
                normal[row, k] -= a[row, i] * a[k, i]
    sweep(normal, 3)
    return normal[0, 3], normal[1, 3], normal[2, 3]


@compiled
def _inverse_square(t: Vector, ray: Vector) -> float:
    """1 / |t x a|^2, which makes the constraint an angle. It is bounded at the epipole."""
    return 1 / max(1 - dot(t, ray) ** 2, 1e-2)


@compiled
def _normal_equations(system: np.ndarray, weights: np.ndarray, normal: np.ndarray) -> None:
    """Fill in [K, K] from a column [K] for each point: its derivatives, and then its residual."""
    for row in range(len(system)):
        for k in range(row + 1):
            total = DAMPING if k == row else 0.0
            for i in range(system.shape[1]):
                total += weights[i] * system[row, i] * system[k, i]
            normal[row, k] = normal[k, row] = total


@compiled
def _best_of_grid(a: np.ndarray, b: np.ndarray) -> tuple[Vector, Vector]:
    """The small rotation and the direction of translation that together fit rays [3, N] best.

    The directions lie on a Fibonacci spiral. With c = b x t, the constraint is a . c + w . (a x c).
    """
    count = a.shape[1]
    system, weights, normal = np.empty((4, count)), np.empty(count), np.empty((4, 4))
    least, step, best = math.inf, (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    for k in range(DIRECTIONS):
        z, angle = (k + 0.5) / DIRECTIONS, k * math.pi * (3 - math.sqrt(5))
        t = math.sqrt(1 - z * z) * math.cos(angle), math.sqrt(1 - z * z) * math.sin(angle), z
        for i in range(count):
            c = cross(column(b, i), t)
            system[0, i], system[1, i], system[2, i] = cross(column(a, i), c)
            system[3, i], weights[i] = dot(column(a, i), c), _inverse_square(t, column(a, i))
        _normal_equations(system, weights, normal)
        sweep(normal, 3)
        if normal[3, 3] < least:
            least, step, best = normal[3, 3], (-normal[0, 3], -normal[1, 3], -normal[2, 3]), t
    return step, best


@compiled
def _linearise(
    a: np.ndarray, b: np.ndarray, t: Vector, first: Vector, second: Vector, system: np.ndarray
) -> None:
    """Fill in [6, N]: each angle's derivatives by w and by t's steps along two other axes, and its value."""
    for i in range(a.shape[1]):
        ray, across = column(a, i), cross(column(a, i), column(b, i))
        inverse_square = _inverse_square(t, ray)
        scale = math.sqrt(inverse_square)
        residual = dot(t, across) * scale
        by_rotation = cross(ray, cross(column(b, i), t))
        system[0, i], system[1, i], system[2, i] = plus((0.0, 0.0, 0.0), by_rotation, scale)
        # The denominator's derivative counts: without it, noise pulls t towards the optical axis.
        pull = residual * dot(t, ray) * inverse_square
        system[3, i] = dot(first, across) * scale + dot(first, ray) * pull
        system[4, i] = dot(second, across) * scale + dot(second, ray) * pull
        system[5, i] = residual

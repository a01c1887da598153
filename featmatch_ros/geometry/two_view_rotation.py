"""The rotation between two views of one camera, from their tracks alone."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.matrices import inverted, product
from featmatch_ros.geometry.se3 import rotation_by
from featmatch_ros.geometry.two_view import median

DIRECTIONS = 60  # of translation that are tried, about 18 degrees apart
ITERATIONS = 3  # at most
SETTLED = 4.0  # a step that lowers the chi-square by less is the last


class RelativeRotation(NamedTuple):
    """The later view from the earlier one. The true rotation is exp(error) times it."""

    matrix: np.ndarray  # [3, 3]
    covariance: np.ndarray  # [3, 3], of the error


def _hemisphere(count: int) -> np.ndarray:
    """Evenly spread unit vectors [count, 3], along a Fibonacci spiral."""
    z = (np.arange(count) + 0.5) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])


_TRANSLATIONS = _hemisphere(DIRECTIONS)
_SUM = np.ones(3)
_GRID_DAMPING = 1e-9 * np.eye(3)


def best_orthogonal(source: np.ndarray, target: np.ndarray, proper: bool = True) -> np.ndarray:
    """The matrix Q [3, 3] that minimises |Q source - target|^2 over rows [N, 3]; a rotation if `proper`."""
    _, u, vt = cv2.SVDecomp(target.T.dot(source))
    if proper and cv2.determinant(u.dot(vt)) < 0:
        u[:, 2] *= -1
    return np.asarray(u.dot(vt))


def _unit_rays(normalised: np.ndarray) -> np.ndarray:
    """Normalised coordinates [N, 2] -> unit vectors [3, N]."""
    rays = np.ones((3, len(normalised)))
    rays[:2] = normalised.T
    return np.asarray(rays / np.sqrt(_SUM.dot(rays * rays)))


def _bilinear_form() -> np.ndarray:
    """C [3, 3, 3, 4], for which t . (exp(w) a x b) = a_i b_j t_k C[i, j, k] . (w, 1), to first order in w."""
    axes = np.eye(3)
    a, b = axes[:, None, None], axes[None, :, None]
    by_rotation = np.cross(np.cross(axes, a), b).transpose(0, 1, 3, 2)
    return np.concatenate([by_rotation, np.cross(a, b).transpose(0, 1, 3, 2)], 3)


_FORM = _bilinear_form().transpose(2, 3, 0, 1).reshape(3, 36)  # t's coefficients [4, 9] of the a_i b_j
_GRID_FORMS = _TRANSLATIONS.dot(_FORM).reshape(DIRECTIONS, 4, 9)


def _products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The a_i b_j [I * J, N] of columns [I, N] and [J, N]."""
    return np.asarray((a[:, None] * b).reshape(-1, a.shape[1]))


def _inverse_squares(cosines: np.ndarray) -> np.ndarray:
    """1 / |t x a|^2 from t . a, which makes the constraint an angle. It is bounded at the epipole."""
    return np.asarray(1.0 / np.maximum(1.0 - cosines * cosines, 1e-2))


def _best_of_grid(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The small rotation [3, 3] and the direction of the grid [3] that together fit rays [3, N] best."""
    products = _products(a, b)
    moments = product(_inverse_squares(product(_TRANSLATIONS, a)), _products(products, products).T)
    normal = _GRID_FORMS @ moments.reshape(DIRECTIONS, 9, 9) @ _GRID_FORMS.transpose(0, 2, 1)
    steps = -np.linalg.solve(normal[:, :3, :3] + _GRID_DAMPING, normal[:, :3, 3:])[:, :, 0]
    best = (normal[:, 3, 3] + (steps * normal[:, 3, :3]).dot(_SUM)).argmin()
    return rotation_by(*steps[best].tolist()), _TRANSLATIONS[best]


def relative_rotation(before: np.ndarray, after: np.ndarray, min_sigma: float) -> RelativeRotation:
    """From the normalised coordinates [N, 2] of inliers, whose noise is at least `min_sigma`.

    It minimises the angles between the rays b and their epipolar planes, t . (R a x b) / |t x R a|. For a
    given direction t that is linear in a small change of R, so a grid of directions finds the right valley,
    and Gauss-Newton on both then descends it. Unlike the essential matrix, this is as well posed under pure
    rotation and on a plane, and the covariance shows how far rotation and translation are confused.
    """
    a = _unit_rays(before)
    b = _unit_rays(after)
    rotation = best_orthogonal(a.T, b.T)
    correction, translation = _best_of_grid(rotation.dot(a), b)
    rotation = correction.dot(rotation)

    damping = np.diag([1e-9] * 3 + [10 * min_sigma**2] * 2)  # without parallax, t stays where it is
    for _ in range(ITERATIONS):
        rotated = rotation.dot(a)
        axes = cv2.SVDecomp(translation[None], flags=cv2.SVD_FULL_UV)[2]  # along t, and two across it
        cosines = axes.dot(rotated)
        inverse_squares = _inverse_squares(cosines[0])
        forms = axes.dot(_FORM).reshape(12, 9)[[0, 1, 2, 7, 11, 3]]  # by w, by t's two angles, and the value
        system = forms.dot(_products(rotated, b)) * np.sqrt(inverse_squares)
        residuals = system[5]
        # The denominator's derivative counts: without it, noise pulls t towards the optical axis.
        system[3:5] += cosines[1:] * (residuals * cosines[0] * inverse_squares)
        squares = residuals * residuals
        sigma = max(min_sigma, 1.48 * math.sqrt(median(squares)))
        scale = (2.4 * sigma) ** 2
        normal = (system[:5] * (scale / (scale + squares))).dot(system.T)  # Cauchy
        inverse = inverted(normal[:, :5] + damping)
        step = -inverse.dot(normal[:, 5])
        rotation = rotation_by(*step[:3].tolist()).dot(rotation)
        translation = axes[0] + step[3:].dot(axes[1:])
        if -step.dot(normal[:, 5]) < SETTLED * sigma**2:
            break
    return RelativeRotation(rotation, sigma**2 * inverse[:3, :3])

"""The rotation between two views of one camera, from their tracks alone."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.estimation.se3 import rotation_matrix
from featmatch_ros.frontend.estimation.two_view import median

DIRECTIONS = 60  # of translation that are tried, about 18 degrees apart
ITERATIONS = 3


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


def best_orthogonal(source: np.ndarray, target: np.ndarray, proper: bool = True) -> np.ndarray:
    """The matrix Q [3, 3] that minimises |Q source - target|^2 over rows [N, 3]; a rotation if `proper`."""
    u, _, vt = np.linalg.svd(target.T @ source)
    if proper:
        u[:, 2] *= np.sign(np.linalg.det(u @ vt))
    return np.asarray(u @ vt)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _bilinear_form() -> np.ndarray:
    """C [3, 3, 3, 4], for which a_i b_j C[i, j] is the matrix M of `_constraints`."""
    axes = np.eye(3)
    a, b = axes[:, None, None], axes[None, :, None]
    by_rotation = np.cross(np.cross(axes, a), b).transpose(0, 1, 3, 2)
    return np.concatenate([by_rotation, np.cross(a, b).transpose(0, 1, 3, 2)], 3)


_FORM = _bilinear_form().reshape(9, 3, 4).transpose(1, 0, 2).copy()


def _constraints(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """M [3, N, 4], for which t . (exp(w) a x b) = t M (w, 1), to first order in w."""
    return np.asarray((a[:, :, None] * b[:, None]).reshape(-1, 9) @ _FORM)


def _inverse_lengths(translations: np.ndarray, a: np.ndarray) -> np.ndarray:
    """1 / |t x a|, which makes the constraint an angle. It is bounded at the epipole."""
    return np.asarray(1 / np.sqrt((1 - np.square(translations @ a.T)).clip(1e-2)))


def relative_rotation(before: np.ndarray, after: np.ndarray, min_sigma: float) -> RelativeRotation:
    """From the normalised coordinates [N, 2] of inliers, whose noise is at least `min_sigma`.

    It minimises the angles between the rays b and their epipolar planes, t . (R a x b) / |t x R a|. For a
    given direction t that is linear in a small change of R, so a grid of directions finds the right valley,
    and Gauss-Newton on both then descends it. Unlike the essential matrix, this is as well posed under pure
    rotation and on a plane, and the covariance shows how far rotation and translation are confused.
    """
    a, b = _unit(rays(before)), _unit(rays(after))
    rotation = best_orthogonal(a, b)
    rotated = a @ rotation.T
    rows = (_TRANSLATIONS @ _constraints(rotated, b).reshape(3, -1)).reshape(DIRECTIONS, -1, 4)
    rows *= _inverse_lengths(_TRANSLATIONS, rotated)[:, :, None]
    normal = rows.transpose(0, 2, 1) @ rows
    steps = -np.linalg.solve(normal[:, :3, :3] + 1e-9 * np.eye(3), normal[:, :3, 3:])[:, :, 0]
    best = np.argmin(normal[:, 3, 3] + (steps * normal[:, 3, :3]).sum(1))
    rotation = rotation_matrix(steps[best]) @ rotation
    translation = _TRANSLATIONS[best]

    damping = np.diag([1e-9] * 3 + [10 * min_sigma**2] * 2)  # without parallax, t stays where it is
    for _ in range(ITERATIONS):
        rotated = a @ rotation.T
        inverse_lengths = _inverse_lengths(translation, rotated)
        constraints = _constraints(rotated, b) * inverse_lengths[:, None]
        tangents = np.linalg.svd(translation[None])[2][1:]
        row = (translation @ constraints.reshape(3, -1)).reshape(-1, 4)
        residuals = row[:, 3]
        # The denominator's derivative counts: without it, noise pulls t towards the optical axis.
        by_length = rotated.T * (residuals * (rotated @ translation) * inverse_lengths**2)
        jacobian = np.column_stack([row[:, :3], (tangents @ (constraints[:, :, 3] + by_length)).T])
        sigma = max(min_sigma, 1.48 * float(median(np.abs(residuals))))
        weighted = jacobian.T / (1 + np.square(residuals / (2.4 * sigma)))  # Cauchy
        inverse = np.linalg.inv(weighted @ jacobian + damping)
        step = -inverse @ weighted @ residuals
        rotation = rotation_matrix(step[:3]) @ rotation
        translation = _unit(translation + step[3:] @ tangents)
    return RelativeRotation(rotation, sigma**2 * inverse[:3, :3])

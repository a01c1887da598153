"""Rotations and rigid transforms.

A transform `a_from_b` [4, 4] maps points of frame b into frame a. A small motion [6] is a translation and
then a rotation vector.
"""

import math

import cv2
import numpy as np

from featmatch_ros.errors import InputError

_IDENTITY = np.eye(4)


def cross_matrix(vector: np.ndarray) -> np.ndarray:
    """The matrix [v]x of a vector [3], for which [v]x w is the cross product of v and w."""
    x, y, z = vector.tolist()
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def rotation_matrix(vector: np.ndarray) -> np.ndarray:
    """The exponential map of SO(3): the axis times the angle -> [3, 3]."""
    return np.asarray(cv2.Rodrigues(vector)[0])


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """The logarithm of SO(3): [3, 3] -> the axis times the angle."""
    return np.asarray(cv2.Rodrigues(np.ascontiguousarray(rotation))[0].ravel())


def _exact_rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """The same for an orthonormal matrix, which spares OpenCV's singular value decomposition."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    twice_cosine = xx + yy + zz - 1
    if twice_cosine < 0:  # towards a half turn the skew-symmetric part vanishes
        return rotation_vector(rotation)
    twice_sine = math.hypot(zy - yz, xz - zx, yx - xy)
    scale = math.atan2(twice_sine, twice_cosine) / max(twice_sine, 1e-300)
    return np.array([(zy - yz) * scale, (xz - zx) * scale, (yx - xy) * scale])


def angle_of(transform: np.ndarray) -> float:
    """The radians by which a transform rotates."""
    return math.hypot(*_exact_rotation_vector(transform[:3, :3]).tolist())


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """A rotation, as a matrix or a rotation vector, and a translation -> [4, 4]."""
    rotation = np.asarray(rotation, float)
    transform = _IDENTITY.copy()
    transform[:3, :3] = rotation_matrix(rotation) if rotation.size == 3 else rotation.reshape(3, 3)
    transform[:3, 3] = np.asarray(translation).ravel()
    return transform


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The matrix [6, 6] that carries a small motion, or a twist, from frame b into frame a."""
    rotation = a_from_b[:3, :3]
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[:3, 3:] = cross_matrix(a_from_b[:3, 3]) @ rotation
    return matrix


def quaternion(rotation: np.ndarray) -> np.ndarray:
    """A rotation [3, 3] -> its unit quaternion x, y, z, w."""
    vector = rotation_vector(rotation)
    half_angle = float(np.linalg.norm(vector)) / 2
    return np.append(vector * np.sinc(half_angle / np.pi) / 2, np.cos(half_angle))


def rotation_of(x: float, y: float, z: float, w: float) -> np.ndarray:
    """A quaternion of any length -> its rotation [3, 3]."""
    sine = math.hypot(x, y, z)
    angle = 2 * math.atan2(sine, w)
    return rotation_matrix(np.array([x, y, z], float) * angle / max(sine, 1e-12))


def inverse(a_from_b: np.ndarray) -> np.ndarray:
    """The transform `b_from_a`."""
    b_from_a = _IDENTITY.copy()
    b_from_a[:3, :3] = a_from_b[:3, :3].T
    b_from_a[:3, 3] = -a_from_b[:3, 3] @ a_from_b[:3, :3]
    return b_from_a


def exp(twist: np.ndarray) -> np.ndarray:
    """The exponential map of SE(3): the transform after a constant twist [6] has acted for unit time."""
    return rigid(twist[3:], _left_jacobian(twist[3:]) @ twist[:3])


def log(transform: np.ndarray) -> np.ndarray:
    """The logarithm of SE(3): the constant twist [6] that gives `transform` in unit time."""
    rotation = _exact_rotation_vector(transform[:3, :3])
    translation = cv2.solve(_left_jacobian(rotation), transform[:3, 3:])[1][:, 0]
    return np.concatenate([translation, rotation])


def _left_jacobian(rotation: np.ndarray) -> np.ndarray:
    """I + (1 - cos a) / a^2 [r]x + (a - sin a) / a^3 [r]x^2, for a rotation vector r of angle a."""
    angle = max(math.hypot(*rotation.tolist()), 1e-4)
    cross = cross_matrix(rotation)
    first = (1 - math.cos(angle)) / angle**2
    second = (angle - math.sin(angle)) / angle**3
    return np.asarray(_IDENTITY[:3, :3] + first * cross + second * cross @ cross)


def perturbed(transform: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """`transform` after a small motion [6] along its own axes."""
    return np.asarray(transform @ rigid(motion[3:], motion[:3]))


def difference(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The small motion [6] for which `perturbed(start, motion)` is `end`."""
    back = start[:3, :3].T
    return np.concatenate([back @ (end[:3, 3] - start[:3, 3]), _exact_rotation_vector(back @ end[:3, :3])])


def checked_rigid(transform: np.ndarray, name: str) -> np.ndarray:
    """A caller's transform as a new array [4, 4], with its rotation made exact."""
    transform = np.array(transform, float)
    if transform.shape == (4, 4) and np.isfinite(transform).all():
        exact = rigid(rotation_vector(transform[:3, :3]), transform[:3, 3])
        if np.abs(exact - transform).max() < 1e-2:
            return exact
    raise InputError(f"{name} is not a rotation and a translation, as 4 by 4 finite numbers")


def checked_covariance(covariance: np.ndarray) -> np.ndarray:
    """A caller's covariance of a pose as a new array [6, 6], made symmetric and without negative variance."""
    covariance = np.asarray(covariance, float)
    if covariance.shape != (6, 6) or not np.isfinite(covariance).all():
        raise InputError("a pose's covariance is 6 by 6 finite numbers")
    variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
    return np.asarray(axes * variances.clip(0) @ axes.T)

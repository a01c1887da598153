"""Rotations and rigid transforms.

A transform `a_from_b` [4, 4] maps points of frame b into frame a. A small motion [6] is a translation and
then a rotation vector.

On so few numbers, NumPy's time is all in its calls. So what runs in every frame works on Python's floats, and
multiplies with `dot`, which takes less than half the time of `@`.
"""

import math

import cv2
import numpy as np

from featmatch_ros.errors import InputError

_IDENTITY = np.eye(4)
_NO_ROTATION = np.eye(3)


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


def _rodrigues(x: float, y: float, z: float) -> tuple[float, ...]:
    """The nine entries of cos(a) I + sin(a) / a [r]x + (1 - cos(a)) / a^2 r r^T, for r of angle a."""
    angle = math.hypot(x, y, z)
    if not 0 < angle < 1e150:  # the square of a sensor's garbage may overflow, and it has no direction either
        return tuple(_NO_ROTATION.ravel().tolist())
    cosine = math.cos(angle)
    skew = math.sin(angle) / angle
    outer = 2 * (math.sin(angle / 2) / angle) ** 2
    xy, xz, yz = outer * x * y, outer * x * z, outer * y * z
    return (
        *(cosine + outer * x * x, xy - skew * z, xz + skew * y),
        *(xy + skew * z, cosine + outer * y * y, yz - skew * x),
        *(xz - skew * y, yz + skew * x, cosine + outer * z * z),
    )


def rotation_by(x: float, y: float, z: float) -> np.ndarray:
    """`rotation_matrix` of three numbers, in less time."""
    return np.array(_rodrigues(x, y, z)).reshape(3, 3)


def angles_of(transform: np.ndarray) -> list[float]:
    """`rotation_vector` of an exact rotation or transform, in less time."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = transform[:3, :3].tolist()
    twice_cosine = xx + yy + zz - 1
    if twice_cosine < 0:  # towards a half turn the skew-symmetric part vanishes
        return list(rotation_vector(transform[:3, :3]))
    twice_sine = math.hypot(zy - yz, xz - zx, yx - xy)
    scale = math.atan2(twice_sine, twice_cosine) / (twice_sine or 1.0)
    return [(zy - yz) * scale, (xz - zx) * scale, (yx - xy) * scale]


def angle_of(transform: np.ndarray) -> float:
    """The radians by which a transform rotates."""
    return math.hypot(*angles_of(transform))


def distance_of(transform: np.ndarray) -> float:
    """The length of a transform's translation."""
    return math.hypot(*transform[:3, 3].tolist())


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
    matrix[:3, 3:] = cross_matrix(a_from_b[:3, 3]).dot(rotation)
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
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z), last_row = a_from_b.tolist()
    return np.array(
        [
            [xx, yx, zx, -xx * x - yx * y - zx * z],
            [xy, yy, zy, -xy * x - yy * y - zy * z],
            [xz, yz, zz, -xz * x - yz * y - zz * z],
            last_row,
        ]
    )


def _transform(translation: list[float], rotation: list[float]) -> np.ndarray:
    x, y, z = translation
    xx, xy, xz, yx, yy, yz, zx, zy, zz = _rodrigues(*rotation)
    return np.array([[xx, xy, xz, x], [yx, yy, yz, y], [zx, zy, zz, z], [0.0, 0.0, 0.0, 1.0]])


def _cross(a: list[float], b: list[float]) -> list[float]:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _series(rotation: list[float], vector: list[float], first: float, second: float) -> list[float]:
    """(I + first [r]x + second [r]x^2) v."""
    once = _cross(rotation, vector)
    twice = _cross(rotation, once)
    return [vector[axis] + first * once[axis] + second * twice[axis] for axis in range(3)]


def exp(twist: np.ndarray) -> np.ndarray:
    """The exponential map of SE(3): the transform after a constant twist [6] has acted for unit time."""
    velocity, rotation = twist.reshape(2, 3).tolist()
    angle = max(math.hypot(*rotation), 1e-4)
    first = (1 - math.cos(angle)) / angle**2
    second = (angle - math.sin(angle)) / angle**3
    return _transform(_series(rotation, velocity, first, second), rotation)


def log(transform: np.ndarray) -> np.ndarray:
    """The logarithm of SE(3): the constant twist [6] that gives `transform` in unit time."""
    rotation = angles_of(transform)
    angle = max(math.hypot(*rotation), 1e-4)
    second = (1 - angle / 2 / math.tan(angle / 2)) / angle**2
    return np.array(_series(rotation, transform[:3, 3].tolist(), -0.5, second) + rotation)


def perturbed(transform: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """`transform` after a small motion [6] along its own axes."""
    numbers = motion.tolist()
    return np.asarray(transform.dot(_transform(numbers[:3], numbers[3:])))


def difference(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The small motion [6] for which `perturbed(start, motion)` is `end`."""
    start_from_end = inverse(start).dot(end)
    return np.array(start_from_end[:3, 3].tolist() + angles_of(start_from_end))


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

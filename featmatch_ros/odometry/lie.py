"""SO(3) and SE(3) for compiled code, in the conventions of `geometry.se3`."""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.algebra import add_block, apply, assign, block_of, dot, identity, zeros


@compiled
def hat(v: np.ndarray) -> np.ndarray:
    """The matrix [v]x, for which [v]x w is the cross product of v and w."""
    matrix = zeros(3, 3)
    matrix[2, 1], matrix[0, 2], matrix[1, 0] = v[0], v[1], v[2]
    matrix[1, 2], matrix[2, 0], matrix[0, 1] = -v[0], -v[1], -v[2]
    return matrix


@compiled
def compose(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product of two rotations [3, 3], or of two transforms [4, 4]."""
    product = identity(len(a))
    for i in range(3):
        for j in range(len(a)):
            product[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j]
        if len(a) == 4:
            product[i, 3] += a[i, 3]
    return product


@compiled
def _series(r: np.ndarray, first: float, second: float) -> np.ndarray:
    """I + first [r]x + second [r]x^2."""
    matrix = hat(r)
    square = dot(r, r)
    for i in range(3):
        for j in range(3):
            matrix[i, j] = first * matrix[i, j] + second * r[i] * r[j]
        matrix[i, i] += 1.0 - second * square
    return matrix


@compiled
def rotation_by(r: np.ndarray) -> np.ndarray:
    """The exponential map of SO(3)."""
    angle = max(math.sqrt(dot(r, r)), 1e-9)
    return _series(r, math.sin(angle) / angle, 2.0 * (math.sin(angle / 2) / angle) ** 2)


@compiled
def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """A rotation [3, 3] and a translation [3] as a transform [4, 4]."""
    transform = identity(4)
    assign(transform, rotation)
    for i in range(3):
        transform[i, 3] = translation[i]
    return transform


@compiled
def rotation_of(transform: np.ndarray) -> np.ndarray:
    """A transform's rotation [3, 3]."""
    return block_of(transform, 0, 0, 3, 3)


@compiled
def translation_of(transform: np.ndarray) -> np.ndarray:
    """A transform's translation [3]."""
    translation = np.zeros(3)
    for i in range(3):
        translation[i] = transform[i, 3]
    return translation


@compiled
def stretched(transform: np.ndarray, scale: float) -> np.ndarray:
    """A transform in another unit of length."""
    result = transform.copy()
    for i in range(3):
        result[i, 3] *= scale
    return result


@compiled
def inverse(a_from_b: np.ndarray) -> np.ndarray:
    """The transform `b_from_a`."""
    result = identity(4)
    for i in range(3):
        for j in range(3):
            result[i, j] = a_from_b[j, i]
            result[i, 3] -= a_from_b[j, i] * a_from_b[j, 3]
    return result


@compiled
def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The matrix [6, 6] that carries a small motion, or a twist, from frame b into frame a."""
    rotation = rotation_of(a_from_b)
    matrix = zeros(6, 6)
    add_block(matrix, 0, 0, rotation, 1.0)
    add_block(matrix, 3, 3, rotation, 1.0)
    add_block(matrix, 0, 3, compose(hat(translation_of(a_from_b)), rotation), 1.0)
    return matrix


@compiled
def perturbed(transform: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """A transform after a small motion [6] along its own axes."""
    return compose(transform, rigid(rotation_by(motion[3:6]), motion[:3]))


@compiled
def motion_of(transform: np.ndarray) -> np.ndarray:
    """The small motion [6] that leads from the identity to a transform."""
    motion = np.zeros(6)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        motion[i] = transform[i, 3]
        motion[3 + i] = transform[k, j] - transform[j, k]
    twice_sine = max(math.sqrt(dot(motion[3:], motion[3:])), 1e-12)
    angle = math.atan2(twice_sine, transform[0, 0] + transform[1, 1] + transform[2, 2] - 1.0)
    for i in range(3, 6):
        motion[i] *= angle / twice_sine
    return motion


@compiled
def difference(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The small motion [6] for which `perturbed(start, motion)` is `end`."""
    return motion_of(compose(inverse(start), end))


@compiled
def exp(twist: np.ndarray) -> np.ndarray:
    """The exponential map of SE(3)."""
    r = twist[3:]
    angle = max(math.sqrt(dot(r, r)), 1e-4)
    left_jacobian = _series(r, (1.0 - math.cos(angle)) / angle**2, (angle - math.sin(angle)) / angle**3)
    return rigid(rotation_by(r), apply(left_jacobian, twist[:3]))


@compiled
def log(transform: np.ndarray) -> np.ndarray:
    """The logarithm of SE(3)."""
    twist = motion_of(transform)
    r = twist[3:]
    angle = max(math.sqrt(dot(r, r)), 1e-4)
    velocity = apply(_series(r, -0.5, (1.0 - angle / 2 / math.tan(angle / 2)) / angle**2), twist[:3])
    for i in range(3):
        twist[i] = velocity[i]
    return twist


@compiled
def orthonormal(transform: np.ndarray) -> np.ndarray:
    """A transform without the rounding that many products leave in its rotation: R (3 I - R^T R) / 2."""
    correction = identity(4)
    for i in range(3):
        for j in range(3):
            for k in range(3):
                correction[i, j] -= transform[k, i] * transform[k, j] / 2
        correction[i, i] += 0.5
    return compose(transform, correction)

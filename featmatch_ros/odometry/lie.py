"""SO(3) and SE(3) for compiled code, in the conventions of `geometry.se3`.

An array costs as much to allocate as to rotate, so inner loops hold their vectors as tuples.
"""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import apply, assign, block_of, dot, identity, zeros

Vector = tuple[float, float, float]


@compiled
def vector_at(values: np.ndarray, first: int) -> Vector:
    """Three entries of a vector."""
    return values[first], values[first + 1], values[first + 2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    """The cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def mixed(a: Vector, of_a: float, b: Vector, of_b: float) -> Vector:
    """A weighted sum."""
    return of_a * a[0] + of_b * b[0], of_a * a[1] + of_b * b[1], of_a * a[2] + of_b * b[2]


@compiled
def rotated(matrix: np.ndarray, v: Vector) -> Vector:
    """R v, for a rotation [3, 3] or that of a transform."""
    return (
        matrix[0, 0] * v[0] + matrix[0, 1] * v[1] + matrix[0, 2] * v[2],
        matrix[1, 0] * v[0] + matrix[1, 1] * v[1] + matrix[1, 2] * v[2],
        matrix[2, 0] * v[0] + matrix[2, 1] * v[1] + matrix[2, 2] * v[2],
    )


@compiled
def turn(matrix: np.ndarray, r: Vector) -> None:
    """R becomes R exp(r), in a rotation [3, 3] or a transform. Rodrigues' formula acts on each row."""
    half = max(math.sqrt(r[0] ** 2 + r[1] ** 2 + r[2] ** 2), 1e-9) / 2
    sinc = math.sin(half) / half
    first, second = sinc * math.cos(half), sinc * sinc / 2
    for i in range(3):
        row = matrix[i, 0], matrix[i, 1], matrix[i, 2]
        once = cross(row, r)
        change = mixed(once, first, cross(once, r), second)
        matrix[i, 0], matrix[i, 1], matrix[i, 2] = mixed(row, 1.0, change, 1.0)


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
    rotation = identity(3)
    turn(rotation, vector_at(r, 0))
    return rotation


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
    matrix = zeros(6, 6)
    translation = a_from_b[0, 3], a_from_b[1, 3], a_from_b[2, 3]
    for j in range(3):
        axis = a_from_b[0, j], a_from_b[1, j], a_from_b[2, j]
        matrix[0, j], matrix[1, j], matrix[2, j] = matrix[3, 3 + j], matrix[4, 3 + j], matrix[5, 3 + j] = axis
        matrix[0, 3 + j], matrix[1, 3 + j], matrix[2, 3 + j] = cross(translation, axis)
    return matrix


@compiled
def perturb(transform: np.ndarray, motion: np.ndarray) -> None:
    """Move a transform by a small motion [6] along its own axes."""
    way = rotated(transform, vector_at(motion, 0))
    for i in range(3):
        transform[i, 3] += way[i]
    turn(transform, vector_at(motion, 3))


@compiled
def perturbed(transform: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """A copy of a transform after `perturb`."""
    result = transform.copy()
    perturb(result, motion)
    return result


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

"""Small vectors and matrices for compiled code. A vector is a tuple, which needs no memory of its own."""

import math

import numpy as np

from featmatch_ros.compiled import compiled

Vector = tuple[float, float, float]


@compiled
def dot(a: Vector, b: Vector) -> float:
    """The scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    """The vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@compiled
def unit(a: Vector) -> Vector:
    """Its direction."""
    return plus((0.0, 0.0, 0.0), a, 1 / math.sqrt(dot(a, a)))


@compiled
def column(vectors: np.ndarray, i: int) -> Vector:
    """One of the vectors [3, N]."""
    return vectors[0, i], vectors[1, i], vectors[2, i]


@compiled
def turn(vectors: np.ndarray, rotation: Vector) -> None:
    """Rotate vectors [3, N] in place, by Rodrigues' formula. A rotation vector that overflows is none."""
    angle = math.sqrt(dot(rotation, rotation))
    if not 0 < angle < 1e150:
        return
    axis, sine, versine = unit(rotation), math.sin(angle), 2 * math.sin(angle / 2) ** 2
    for i in range(vectors.shape[1]):
        once = cross(axis, column(vectors, i))
        turned = plus(plus(column(vectors, i), once, sine), cross(axis, once), versine)
        vectors[0, i], vectors[1, i], vectors[2, i] = turned


@compiled
def sweep(normal: np.ndarray, count: int) -> None:
    """Solves normal equations [[A, b], [b', c]] in place, where A is [count, count] and positive definite.

    They become [[-A^-1, x], [x', c - b' x]], with x = A^-1 b. The last entry is then the least cost.
    """
    size = len(normal)
    for k in range(count):
        pivot = 1 / normal[k, k]
        for i in range(size):
            for j in range(size):
                if i != k and j != k:
                    normal[i, j] -= normal[i, k] * normal[k, j] * pivot
        for i in range(size):
            normal[i, k] = normal[k, i] = normal[i, k] * pivot
        normal[k, k] = -pivot


@compiled
def median_of(values: np.ndarray, count: int) -> float:
    """The upper median of the first values. Counting compiles far sooner than sorting, and they are few."""
    best = -math.inf
    for i in range(count):
        below = 0
        for k in range(count):
            below += values[k] < values[i]
        if below <= count // 2:
            best = max(best, values[i])
    return best

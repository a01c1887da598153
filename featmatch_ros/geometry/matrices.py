"""The filters' small matrices, in few calls: on so few numbers, the time is all in the calls."""

import math

import cv2
import numpy as np

from featmatch_ros.geometry.se3 import cross_matrix

ONE_THREAD = 1 << 18  # multiplications in a product, up to which OpenBLAS leaves its threads asleep


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The matrix product of [M, K] and [K, N], in pieces along the longest axis.

    Threads that BLAS has woken spin for longer than a frame lasts, and their number is the host program's.
    """
    if a.size * b.shape[1] <= ONE_THREAD:
        return np.asarray(a.dot(b))
    sizes = (*a.shape, b.shape[1])
    longest = max(sizes)
    step = max(1, ONE_THREAD * longest // math.prod(sizes))
    pieces = [slice(start, start + step) for start in range(0, longest, step)]
    if longest == sizes[0]:
        return np.vstack([a[rows].dot(b) for rows in pieces])
    if longest == sizes[1]:
        return np.asarray(sum(a[:, terms].dot(b[terms]) for terms in pieces))
    return np.hstack([a.dot(b[:, columns]) for columns in pieces])


def inverted(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a small covariance or information matrix. OpenCV is several times quicker than NumPy."""
    is_definite, result = cv2.invert(matrix, flags=cv2.DECOMP_CHOLESKY)
    return np.asarray(result if is_definite else np.linalg.pinv(matrix))


def outer(vector: np.ndarray) -> np.ndarray:
    """The matrix v v^T."""
    return np.asarray(vector[:, None].dot(vector[None]))


class BlockMatrix:
    """A matrix that is written as a table of 3 by 3 blocks. Each may have a minus sign, and is one of

        .  zero        1  the identity        s  a number times the identity
        [v]  the cross matrix of a vector     M  a matrix, whose name begins with a capital

    `BlockMatrix("R [t]", ". s")(R=rotation, t=translation, s=2.0)` is an array [6, 6].
    """

    def __init__(self, *rows: str) -> None:
        self._starts: dict[str, int] = {}  # of each named value, in the list of all numbers
        self._count = 2  # that list begins with 0 and 1
        signed_indices = np.block([[self._indices_of(block) for block in row.split()] for row in rows])
        self._indices = np.abs(signed_indices).astype(int)
        self._signs = np.sign(signed_indices)

    def __call__(self, **values: np.ndarray | float) -> np.ndarray:
        numbers = [0.0, 1.0]
        for name in self._starts:
            value = values[name]
            numbers += value.ravel().tolist() if isinstance(value, np.ndarray) else [value]
        return np.asarray(np.fromiter(numbers, float, self._count)[self._indices] * self._signs)

    def _indices_of(self, block: str) -> np.ndarray:
        """Where the block's entries [3, 3] are in the list of all numbers, with their signs."""
        if block == ".":
            return np.zeros((3, 3))
        if block == "1":
            return np.eye(3)
        if block.startswith("-"):
            return -self._indices_of(block[1:])
        if block.startswith("["):
            return cross_matrix(self._place(block[1:-1], 3))
        if block[0].isupper():
            return self._place(block, 9).reshape(3, 3)
        return np.asarray(np.eye(3) * self._place(block, 1))

    def _place(self, name: str, size: int) -> np.ndarray:
        if name not in self._starts:
            self._starts[name] = self._count
            self._count += size
        return self._starts[name] + np.arange(size, dtype=float)

"""Matrix products and inverses that wake no threads."""

import math

import cv2
import numpy as np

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

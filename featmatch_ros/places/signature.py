"""One short vector for a whole image, by which similar images are found without matching them."""

import cv2
import numpy as np

from featmatch_ros.geometry.matrices import product

CELLS = 128
NUMBERS_PER_CELL = 32
ZERO = 128  # of a signature's bytes


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def _largest(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column of each row's largest entry, and that entry."""
    columns = matrix.argmax(1)
    return columns, matrix[np.arange(len(matrix)), columns]


class Signatures:
    """VLAD over random centres, so that no extractor needs a trained vocabulary.

    Each descriptor goes to the cell of its nearest centre c. A cell's sum s gives the residual
    s - (s . c) c, which is projected to a few numbers and normalised, so that a repeated texture counts
    only once. The signature is all cells in a row, as bytes, since a search is bound by memory.
    """

    def __init__(self, descriptor_size: int) -> None:
        random = np.random.default_rng(0)
        self._centres = _unit(random.standard_normal((CELLS, descriptor_size), np.float32))
        directions = random.standard_normal((descriptor_size, NUMBERS_PER_CELL))
        self._projection = np.linalg.qr(directions)[0].astype(np.float32)
        self._projected_centres = self._centres @ self._projection
        self.size = CELLS * self._projection.shape[1]

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """float32 [N, D] -> uint8 [size]."""
        cells, alignments = _largest(product(descriptors, self._centres.T))
        along_centres = np.bincount(cells, alignments, CELLS).astype(np.float32)
        membership = np.zeros((CELLS, len(cells)), np.float32)
        membership[cells, np.arange(len(cells))] = 1
        sums = product(membership, product(descriptors, self._projection))
        residuals = sums - along_centres[:, None] * self._projected_centres
        return np.asarray(np.rint(_unit(residuals) * (ZERO - 1) + ZERO).astype(np.uint8).ravel())


def square_length(signature: np.ndarray) -> float:
    """Of the vector that its bytes stand for."""
    return float(cv2.norm(signature, np.full_like(signature, ZERO), cv2.NORM_L2SQR))


def similarities(signatures: np.ndarray, square_lengths: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The cosine [N] between each of the signatures [N, size] and the query.

    OpenCV has no dot product of bytes for a batch, but 2 a . b = |a|^2 + |b|^2 - |a - b|^2.
    """
    if not len(signatures):
        return np.zeros(0)
    square_distances, _ = cv2.batchDistance(signatures, query[None], cv2.CV_32S, normType=cv2.NORM_L2SQR, K=1)
    own = square_length(query)
    return np.asarray(
        (square_lengths + own - square_distances[:, 0]) / (2 * np.sqrt(square_lengths * own) + 1)
    )

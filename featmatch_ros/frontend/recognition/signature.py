"""One short vector for a whole image, by which similar images are found without matching them."""

import numpy as np

CELLS = 128
NUMBERS_PER_CELL = 32


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


class Signatures:
    """VLAD over random centres, so that no extractor needs a trained vocabulary.

    Each descriptor goes to the cell of its nearest centre c. A cell's sum s gives the residual
    s - (s . c) c, which is projected to a few numbers and normalised, so that a repeated texture counts
    only once. The signature is all cells in a row, of unit length; similarity is the dot product.
    """

    def __init__(self, descriptor_size: int) -> None:
        random = np.random.default_rng(0)
        self._centres = _unit(random.standard_normal((CELLS, descriptor_size), np.float32))
        directions = random.standard_normal((descriptor_size, NUMBERS_PER_CELL))
        self._projection = np.linalg.qr(directions)[0].astype(np.float32)
        self.size = CELLS * self._projection.shape[1]

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """float32 [N, D] -> [size]; zeros if there are none."""
        cells = (descriptors @ self._centres.T).argmax(1)
        membership = np.zeros((CELLS, len(descriptors)), np.float32)
        membership[cells, np.arange(len(descriptors))] = 1
        sums = membership @ descriptors
        residuals = sums - (sums * self._centres).sum(1, keepdims=True) * self._centres
        return _unit(_unit(residuals @ self._projection).ravel())

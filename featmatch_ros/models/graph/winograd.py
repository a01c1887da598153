"""A 3x3 convolution by Winograd's method (arXiv 1509.09308), with a fifth of the multiplications.

A tile of 8x8 pixels is evaluated at 8 points along each axis. There the convolution is one product
per point, and the tile's 6x6 results are read back from those.
"""

import numpy as np
import onnx

from featmatch_ros.models.extractors.base import Conv
from featmatch_ros.models.graph.builder import Graph, Tensor

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity
TILE = len(POINTS) + 1
STEP = TILE - 2


def _powers(count: int) -> np.ndarray:
    """[TILE, count]: evaluates a polynomial with `count` coefficients at every point."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


def _both_axes(matrix: np.ndarray, tiles: Tensor) -> Tensor:
    """[TILE, TILE, ...] -> [n, n, rest], for a matrix [n, TILE]."""
    factor = tiles.graph.constant(matrix, np.float32)
    return factor @ (factor @ tiles.reshape(TILE, -1)).reshape(len(matrix), TILE, -1)


def tile_graph(conv: Conv, before: Conv | None) -> onnx.ModelProto:
    """`tiles` [TILE, TILE, T, C] -> `results` [n, n, T, D], where n is STEP, or half of it if pooled.

    A layer on the image itself goes `before`. Each pixel then holds its 9 taps, and a 1 for the bias.
    """
    g, (outputs, inputs, *_) = Graph("winograd", half=False), conv.weight.shape
    x = g.input("tiles", np.float32, [TILE, TILE, "T", 10 if before else inputs])
    if before:
        x = (x @ np.vstack([before.weight.reshape(-1, 9).T, before.bias])).op("Relu")
    x = _both_axes(np.linalg.inv(_powers(TILE)).T, x).reshape(TILE * TILE, -1, inputs)
    filters = np.kron(_powers(3), _powers(3)) @ conv.weight.T.transpose(1, 0, 2, 3).reshape(9, -1)
    x, side = _both_axes(_powers(STEP).T, x @ filters.reshape(-1, inputs, outputs)), STEP
    if conv.pooled:
        side //= 2
        x = x.reshape(side, 2, -1).max(1).reshape(side * side, 2, -1).max(1)
    results = (x.reshape(side, side, -1, outputs) + conv.bias).op("Relu")
    g.output("results", results, [side, side, "T", outputs])
    return g.model()

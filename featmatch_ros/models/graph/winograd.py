"""A 3x3 convolution by Winograd's method (arXiv 1509.09308), with a fifth of the multiplications.

A tile of 8x8 pixels is evaluated at 8 points along each axis. There the convolution is one product
per point, and the tile's 6x6 results are read back from those.
"""

from __future__ import annotations

import numpy as np

from featmatch_ros.models.extractors.base import Conv
from featmatch_ros.models.graph.builder import Graph, Tensor
from featmatch_ros.models.graph.late_onnx import onnx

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


def _transformed_filters(weight: np.ndarray) -> np.ndarray:
    """G g G^T of the paper: kernels [D, C, 3, 3] -> one matrix per point, [TILE * TILE, C, D]."""
    outputs, inputs = weight.shape[:2]
    taps = weight.transpose(2, 3, 1, 0).reshape(9, -1)
    return (np.kron(_powers(3), _powers(3)) @ taps).reshape(-1, inputs, outputs)


def _max_pool(tiles: Tensor) -> Tensor:
    """[STEP, STEP, rest] -> [(STEP / 2)^2, rest]: the maximum over pairs of rows, and then of columns."""
    side = STEP // 2
    return tiles.reshape(side, 2, -1).max(1).reshape(side * side, 2, -1).max(1)


def tile_graph(conv: Conv, before: Conv | None) -> onnx.ModelProto:
    """`tiles` [TILE, TILE, T, C] -> `results` [n, n, T, D], where n is STEP, or half of it if pooled.

    The paper's Y = A^T [(G g G^T) * (B^T d B)] A, for each tile d and kernel g.
    A layer on the image itself goes `before`. Each pixel then holds its 9 taps, and a 1 for the bias.
    """
    graph = Graph("winograd", half=False)
    outputs, inputs = conv.weight.shape[:2]
    x = graph.input("tiles", np.float32, [TILE, TILE, "T", 10 if before else inputs])
    if before:
        x = (x @ np.vstack([before.weight.reshape(-1, 9).T, before.bias])).op("Relu")
    input_transform = np.linalg.inv(_powers(TILE)).T  # B^T
    output_transform = _powers(STEP).T  # A^T
    x = _both_axes(input_transform, x).reshape(TILE * TILE, -1, inputs)
    x = _both_axes(output_transform, x @ _transformed_filters(conv.weight))
    side = STEP
    if conv.pooled:  # before the bias and ReLU, with which it commutes
        x = _max_pool(x)
        side = STEP // 2
    results = (x.reshape(side, side, -1, outputs) + conv.bias).op("Relu")
    graph.output("results", results, [side, side, "T", outputs])
    return graph.model()

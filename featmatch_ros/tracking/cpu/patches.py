"""Patches of a grey image, for compiled code. Reads beyond the image's edges give the nearest pixel.

A patch is a flat array whose rows are STRIDE apart, so that a loop over all of it becomes vector code.
"""

from typing import Any

import numpy as np

from featmatch_ros.compiled import compiled

STRIDE = 32
SIZE = STRIDE * (STRIDE + 2)  # a square, and room for the loops that read past its last row
f32 = np.float32


@compiled
def new_patch() -> np.ndarray:
    """All zeros."""
    return np.zeros(SIZE, np.float32)


@compiled
def clamped(value: float, limit: int) -> Any:
    """A float32 between 0 and the limit; 0 for NaN."""
    return min(f32(value), f32(limit)) if value > 0 else f32(0)


@compiled
def cut(image: np.ndarray, left: int, top: int, side: int, patch: np.ndarray) -> None:
    """Fill the patch with the square that has this top left pixel."""
    height, width = image.shape
    for y in range(side):
        row, start = min(max(top + y, 0), height - 1), y * STRIDE
        if 0 <= left <= width - side:
            for x in range(side):
                patch[start + x] = image[row, np.uint64(left + x)]
        else:
            for x in range(side):
                patch[start + x] = image[row, min(max(left + x, 0), width - 1)]


@compiled
def cut_warped(image: np.ndarray, centre: np.ndarray, warp: np.ndarray, side: int, patch: np.ndarray) -> None:
    """Fill the patch with image(centre + warp^-1 d), for the offsets d from its middle.

    A warp [2, 2] that collapses or mirrors the patch gives one that matches nothing.
    """
    height, width = image.shape
    scale = f32(1) / max(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0], f32(0.01))
    a, b, c, d = warp[1, 1] * scale, -warp[0, 1] * scale, -warp[1, 0] * scale, warp[0, 0] * scale
    for row in range(side):
        dy = f32(row - side // 2)
        row_x, row_y = centre[0] + b * dy, centre[1] + d * dy
        for column in range(side):
            dx = f32(column - side // 2)
            x, y = clamped(row_x + a * dx, width - 1), clamped(row_y + c * dx, height - 1)
            left, top = np.uint32(np.int32(x)), np.uint32(np.int32(y))
            right, bottom = np.uint32(min(left + 1, width - 1)), np.uint32(min(top + 1, height - 1))
            u, v = x - f32(left), y - f32(top)
            upper = f32(image[top, left]) * (f32(1) - u) + f32(image[top, right]) * u
            lower = f32(image[bottom, left]) * (f32(1) - u) + f32(image[bottom, right]) * u
            patch[row * STRIDE + column] = upper + v * (lower - upper)


@compiled
def shift(source: np.ndarray, x: float, y: float, rows: int, patch: np.ndarray) -> None:
    """Fill rows of the patch with the source from (x, y) on, bilinearly. Neither may be negative."""
    start = np.uint64(int(y) * STRIDE + int(x))
    u, v = f32(x - int(x)), f32(y - int(y))
    for i in range(rows * STRIDE):
        at = start + np.uint64(i)
        upper, lower = source[at], source[at + np.uint64(STRIDE)]
        upper += u * (source[at + np.uint64(1)] - upper)
        lower += u * (source[at + np.uint64(STRIDE + 1)] - lower)
        patch[i] = upper + v * (lower - upper)


@compiled
def smooth(patch: np.ndarray, side: int, scratch: np.ndarray) -> None:
    """By [1 2 1] both ways. A square of this side loses its border, and moves up to the top left."""
    for i in range(side * STRIDE):
        scratch[i] = patch[i] + f32(2) * patch[i + 1] + patch[i + 2]
    for i in range((side - 2) * STRIDE):
        patch[i] = (scratch[i] + f32(2) * scratch[i + STRIDE] + scratch[i + 2 * STRIDE]) * f32(1 / 16)


@compiled
def inside(i: int, side: int) -> np.float32:
    """1 if an element of a patch is among its first columns, and else 0."""
    return f32(np.int32(i) & np.int32(STRIDE - 1) < np.int32(side))


@compiled
def mean(patch: np.ndarray, side: int) -> np.float32:
    """Of the top left square."""
    total = f32(0)
    for i in range(side * STRIDE):
        total += inside(i, side) * patch[i]
    return total / f32(side * side)


@compiled
def grid_mean(patch: np.ndarray, side: int) -> np.float32:
    """Of every second row and column of the top left square, which are the samples that the kernels take."""
    total = f32(0)
    for y in range(0, side, 2):
        for x in range(0, side, 2):
            total += patch[y * STRIDE + x]
    return total / f32(((side + 1) // 2) ** 2)


@compiled
def dot(first: np.ndarray, second: np.ndarray, rows: int) -> np.float32:
    """The sum of the products in these rows."""
    total = f32(0)
    for i in range(rows * STRIDE):
        total += first[i] * second[i]
    return total


@compiled
def gradients(source: np.ndarray, side: int, by_x: np.ndarray, by_y: np.ndarray) -> None:
    """Scharr's, of the square inside the source's border of one pixel. They are 0 beside that square."""
    for i in range(side * STRIDE):
        falling = source[i + 2 * STRIDE + 2] - source[i]
        rising = source[i + 2] - source[i + 2 * STRIDE]
        across = source[i + STRIDE + 2] - source[i + STRIDE]
        down = source[i + 2 * STRIDE + 1] - source[i + 1]
        weight = inside(i, side) * f32(1 / 32)
        by_x[i] = weight * (f32(3) * (falling + rising) + f32(10) * across)
        by_y[i] = weight * (f32(3) * (falling - rising) + f32(10) * down)

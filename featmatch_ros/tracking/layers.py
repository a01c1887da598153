"""Splits an image into its small spots and the scene under them, and samples both around points."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.compiled import compiled, entry, native, read_only
from featmatch_ros.tracking.config import LagTuning
from featmatch_ros.tracking.cpu.patches import STRIDE, cut, new_patch, shift
from featmatch_ros.tracking.cpu.predict import IMAGE
from featmatch_ros.tracking.rows import POINTS, packed
from featmatch_ros.tracking.squares import STEP

BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16
MEDIAN = 5  # pixels at half the size; two passes take out spots of up to nine full ones
GREY, BLACK = 128, 16  # the level to which the light is evened out, and that below which it is noise
CORE, SIDE = 7, STRIDE  # pixels at half the size: what a track is on, and its surroundings
GRID = len(range(2, SIDE - 2, STEP))  # samples along that side
GRAIN = 50  # the detail that noise leaves in a core
SCENE = read_only(np.zeros((2, 2), np.float32))  # an example for the compiler


class Layers(NamedTuple):
    """An image at half the size."""

    half: np.ndarray
    rest: np.ndarray  # without its spots
    scene: np.ndarray  # the rest as float32, smoothed, and without soft shadows and flicker, which move too

    @classmethod
    def of(cls, grey: np.ndarray, tuning: LagTuning) -> "Layers":
        """Those of a uint8 image [H, W]."""
        half = native(halved)(np.ascontiguousarray(grey))
        rest = cv2.medianBlur(cv2.medianBlur(half, MEDIAN), MEDIAN)
        smooth = cv2.sepFilter2D(rest, cv2.CV_32F, BINOMIAL, BINOMIAL, delta=BLACK)
        return cls(half, rest, cv2.divide(smooth, cv2.blur(smooth, (tuning.light,) * 2), scale=GREY))

    def has_spots(self, points: np.ndarray, tuning: LagTuning) -> np.ndarray:
        """Whether those are nearly all of the detail at each of the `points` [N, 2] of the full image."""
        of_spots, of_rest = native(details)(self.half, self.rest, packed(points))
        return np.asarray(of_spots > tuning.spot * (of_rest + GRAIN))

    def surroundings(self, points: np.ndarray) -> np.ndarray:
        """The scene on a grid around each point, and its slopes per full pixel in x and y [N, 3, samples]."""
        return native(sample_grids)(self.scene, packed(points))


@entry(IMAGE)
def halved(grey: np.ndarray) -> np.ndarray:
    """As `pyrDown`, but without waking OpenCV's threads. The border is repeated."""
    height, width = grey.shape
    half, sums = np.empty(((height + 1) // 2, (width + 1) // 2), np.uint8), np.empty(width + 4, np.uint16)
    for y in range(len(half)):
        a, b, c = grey[max(2 * y - 2, 0)], grey[max(2 * y - 1, 0)], grey[2 * y]
        d, e = grey[min(2 * y + 1, height - 1)], grey[min(2 * y + 2, height - 1)]
        for x in range(width):
            sums[x + 2] = _binomial(a[x], b[x], c[x], d[x], e[x])
        sums[0] = sums[1] = sums[2]
        sums[width + 3] = sums[width + 2] = sums[width + 1]
        for x in range(half.shape[1]):
            total = _binomial(sums[2 * x], sums[2 * x + 1], sums[2 * x + 2], sums[2 * x + 3], sums[2 * x + 4])
            half[y, x] = np.uint16(total + 128) >> 8
    return half


@compiled
def _binomial(a: int, b: int, c: int, d: int, e: int) -> np.uint16:
    return np.uint16(a + 4 * (b + d) + 6 * c + e)


@compiled
def _square(layer: np.ndarray, point: np.ndarray, side: int, scratch: np.ndarray, patch: np.ndarray) -> None:
    """Fill the patch with the square around a point of the full image."""
    x, y = (point[0] - side + 1) / 2, (point[1] - side + 1) / 2
    left, top = int(np.floor(x)), int(np.floor(y))
    cut(layer, left, top, side + 1, scratch)
    shift(scratch, x - left, y - top, side, patch)


@entry(IMAGE, IMAGE, POINTS)
def details(half: np.ndarray, rest: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The sums of the squared slopes in the points' cores [2, N]: of the spots, and of the rest."""
    sums, scratch, whole, part = np.zeros((2, len(points))), new_patch(), new_patch(), new_patch()
    for n in range(len(points)):
        _square(half, points[n], CORE, scratch, whole)
        _square(rest, points[n], CORE, scratch, part)
        for line in range(CORE):
            for k in range(CORE - 1):
                for i, step in ((line * STRIDE + k, 1), (k * STRIDE + line, STRIDE)):
                    slope = part[i + step] - part[i]
                    sums[0, n] += (whole[i + step] - whole[i] - slope) ** 2
                    sums[1, n] += slope**2
    return sums


@entry(SCENE, POINTS)
def sample_grids(scene: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`Layers.surroundings`. Its square lacks the outermost pixels, which no sample reads."""
    grids, scratch, patch = np.empty((len(points), 3, GRID * GRID), np.float32), new_patch(), new_patch()
    for n in range(len(points)):
        _square(scene, points[n], SIDE - 2, scratch, patch)
        for k in range(GRID * GRID):
            i = (1 + k // GRID * STEP) * STRIDE + 1 + k % GRID * STEP
            grids[n, 0, k] = patch[i]
            grids[n, 1, k] = (patch[i + 1] - patch[i - 1]) / 4
            grids[n, 2, k] = (patch[i + STRIDE] - patch[i - STRIDE]) / 4
    return grids

"""Coarse optical flow, the guide of ordinary frames: Lucas-Kanade down a pyramid that ends at half size."""

import math

import numpy as np

from featmatch_ros.compiled import compiled, entry, native
from featmatch_ros.tracking.config import FlowTuning
from featmatch_ros.tracking.cpu import patches
from featmatch_ros.tracking.cpu.patches import STRIDE, f32
from featmatch_ros.tracking.cpu.predict import IMAGE
from featmatch_ros.tracking.rows import POINTS, packed
from featmatch_ros.tracking.spacing import inside, nearest
from featmatch_ros.tracking.state import Picture


def flow(
    before: Picture, after: Picture, points: np.ndarray, guesses: np.ndarray, tuning: FlowTuning
) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends [M, 2] of those `points` [N, 2] that are found in `after`.

    Each sets out from its guess [N, 2] of the offset; where that is NaN, from the nearest point's. A guess
    that leads straight to the point stands, since coarser levels mix in other depths and confuse look-alikes.
    One that leads out of the image ends the search, for the same reason.
    """
    points, guesses = packed(points), _filled(points, guesses)

    def descend(levels: int, rows: np.ndarray) -> None:
        moved = guesses[rows]
        for level in range(levels, 0, -1):
            images = before.shrunk(level), after.shrunk(level)
            correlations[rows] = native(fit_level)(*images, points[rows], moved, 0.5**level, tuning)
        offsets[rows] = moved

    offsets, correlations = np.empty_like(points), np.empty(len(points))
    stays = inside(points + guesses, after.size)
    descend(1, np.arange(len(points)))
    descend(tuning.levels, np.flatnonzero((correlations < tuning.sure) & stays))
    ends = points + offsets
    found = stays & (correlations >= tuning.min_correlation) & inside(ends, after.size)
    return points[found], ends[found]


def _filled(points: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    known = ~np.isnan(guesses[:, 0])
    filled = np.zeros_like(points, np.float32, "C")
    filled[known] = guesses[known]
    if known.any() and not known.all():
        filled[~known] = guesses[known][nearest(points[~known], points[known])]
    return filled


@entry(IMAGE, IMAGE, POINTS, POINTS.copy(), 0.5, FlowTuning())
def fit_level(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    offsets: np.ndarray,
    scale: float,
    tuning: FlowTuning,
) -> np.ndarray:
    """Improves the `offsets` [N, 2] on images at this scale. Gives the correlation [N] of each one's windows.

    The gradients lose their mean, so that a change of brightness is not taken for motion.
    """
    side, new = tuning.window, patches.new_patch
    raw, bordered, wanted, seen, by_x, by_y = new(), new(), new(), new(), new(), new()
    correlations = np.empty(len(points))
    for i in range(len(points)):
        x, y = points[i, 0] * scale, points[i, 1] * scale
        _window(before, x, y, side + 2, raw, bordered)
        patches.gradients(bordered, side, by_x, by_y)
        patches.shift(bordered, 1.0, 1.0, side, wanted)
        for patch in (by_x, by_y, wanted):
            _centre(patch, side)
        damping = tuning.damping * side * side
        xx, yy = patches.dot(by_x, by_x, side) + damping, patches.dot(by_y, by_y, side) + damping
        xy = patches.dot(by_x, by_y, side)
        wanted_x, wanted_y = patches.dot(by_x, wanted, side), patches.dot(by_y, wanted, side)
        dx, dy = offsets[i, 0] * scale, offsets[i, 1] * scale
        for _ in range(tuning.iterations):
            _window(after, x + dx, y + dy, side, raw, seen)
            along_x, along_y = (
                wanted_x - patches.dot(by_x, seen, side),
                wanted_y - patches.dot(by_y, seen, side),
            )
            step_x = (yy * along_x - xy * along_y) / (xx * yy - xy * xy)
            step_y = (xx * along_y - xy * along_x) / (xx * yy - xy * xy)
            dx, dy = dx + step_x, dy + step_y
            if step_x**2 + step_y**2 < tuning.converged**2:
                break
        offsets[i, 0], offsets[i, 1] = dx / scale, dy / scale
        _centre(seen, side)
        variances = patches.dot(wanted, wanted, side) * patches.dot(seen, seen, side)
        correlations[i] = patches.dot(wanted, seen, side) / math.sqrt(variances + 1)
    return correlations


@compiled
def _window(image: np.ndarray, x: float, y: float, side: int, raw: np.ndarray, patch: np.ndarray) -> None:
    """Fill the patch with the square around a point, which is first brought into the image."""
    x, y = patches.clamped(x, image.shape[1] - 1), patches.clamped(y, image.shape[0] - 1)
    patches.cut(image, int(x) - side // 2, int(y) - side // 2, side + 1, raw)
    patches.shift(raw, np.float64(x - int(x)), np.float64(y - int(y)), side, patch)


@compiled
def _centre(patch: np.ndarray, side: int) -> None:
    """Take the mean from the top left square, and clear what lies beside it."""
    mean = patches.mean(patch, side)
    for i in range(side * STRIDE):
        patch[i] = patches.inside(i, side) * f32(patch[i] - mean)

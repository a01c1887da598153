"""Refines predicted positions to a fraction of a pixel, by Lucas-Kanade on affinely warped patches.

Each point's template is cut from the earlier image, in the shape and exposure that it should now have. It
moves within a crop of the later image around the prediction, and so needs no pyramid.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled, entry, native
from featmatch_ros.geometry.small import median_of
from featmatch_ros.tracking.config import AlignTuning
from featmatch_ros.tracking.cpu import patches
from featmatch_ros.tracking.cpu.patches import STRIDE, f32
from featmatch_ros.tracking.cpu.predict import IMAGE, WARPS, Prediction
from featmatch_ros.tracking.rows import POINTS, packed

OPENCV_TEXTURE = 1024  # squared grey levels a pixel in a unit of `min_texture`
OSCILLATION = 0.01  # pixels by which two steps may fail to cancel


class Alignment(NamedTuple):
    """Refined positions, and which of them can be trusted."""

    points: np.ndarray  # [N, 2]
    trusted: np.ndarray  # [N]
    image_gain: float  # the change of exposure


class _Patches(NamedTuple):
    """One point's."""

    template: np.ndarray  # the window with a border of one pixel, smoothed
    crop: np.ndarray  # smoothed, with the prediction's pixel in its middle
    by_x: np.ndarray  # the template's gradient
    by_y: np.ndarray
    wanted: np.ndarray  # the template without its border
    seen: np.ndarray  # the crop under the window


def align(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    prediction: Prediction,
    check_edges: bool,
    tuning: AlignTuning,
    image_gain: float = 0.0,
) -> Alignment:
    """Where `points` [N, 2] of the grey image `before` are in `after`.

    For each, it minimises over p the sum of (after(p + d) - gain before(point + warp^-1 d))^2 over the
    window's offsets d. With `check_edges`, the window's core must move as all of it does, which it does
    not across a jump in depth.

    The gain is the median of the patches' ratios of brightness. Light changes unevenly, so where that
    `image_gain` is given, each patch has its own ratio, within reach of it. So it has with `check_edges`,
    which is for two cameras, whose lenses shade differently.
    """
    images = np.ascontiguousarray(before), np.ascontiguousarray(after)
    arrays = packed(points), packed(prediction.points), packed(prediction.warps)
    return Alignment(*native(align_all)(*images, *arrays, check_edges, tuning, image_gain))


@entry(IMAGE, IMAGE, POINTS, POINTS, WARPS, False, AlignTuning(), 0.0)
def align_all(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    predicted: np.ndarray,
    warps: np.ndarray,
    check_edges: bool,
    tuning: AlignTuning,
    image_gain: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """`align`, for arrays of float32."""
    count, (height, width) = len(points), after.shape
    side, crop = tuning.window + 4, tuning.crop // 2 * 2 + 3  # before they are smoothed
    black = f32(tuning.black_level)
    templates = np.zeros((count, side * STRIDE), np.float32)
    centres, ratios = np.empty((count, 2), np.int64), np.empty(count, np.float32)
    new = patches.new_patch
    at = _Patches(new(), new(), new(), new(), new(), new())
    for i in range(count):
        x = centres[i, 0] = int(patches.clamped(predicted[i, 0] + 0.5, width - 1))
        y = centres[i, 1] = int(patches.clamped(predicted[i, 1] + 0.5, height - 1))
        patches.cut_warped(before, points[i], warps[i], side, templates[i])
        # Around the prediction itself: at its pixel, a slope of brightness would count as a change of light.
        patches.cut(after, x - side // 2 - 1, y - side // 2 - 1, side + 2, at.crop)
        within_x, within_y = predicted[i, 0] - x + 1, predicted[i, 1] - y + 1
        patches.shift(at.crop, patches.clamped(within_x, 2), patches.clamped(within_y, 2), side, at.seen)
        now, then = patches.grid_mean(at.seen, side), patches.grid_mean(templates[i], side)
        ratios[i] = (now + black) / (then + black)
    reach = tuning.max_own_gain
    if not image_gain:
        image_gain, reach = median_of(ratios, count) if count else 1.0, reach if check_edges else 1.0

    found, trusted = np.empty((count, 2), np.float32), np.empty(count, np.bool_)
    for i in range(count):
        gain = f32(min(max(ratios[i], image_gain / reach), image_gain * reach))
        for k in range(side * STRIDE):
            at.template[k] = min(max(gain * (templates[i, k] + black) - black, f32(0)), f32(255))
        patches.smooth(at.template, side, at.seen)
        patches.cut(after, centres[i, 0] - crop // 2, centres[i, 1] - crop // 2, crop, at.crop)
        patches.smooth(at.crop, crop, at.seen)
        start_x = patches.clamped(predicted[i, 0] - centres[i, 0] + 1, 2) - 1.0
        start_y = patches.clamped(predicted[i, 1] - centres[i, 1] + 1, 2) - 1.0
        dx, dy, fits = _fit(at, tuning.window, start_x, start_y, tuning)
        fits = fits and math.hypot(dx - start_x, dy - start_y) < tuning.max_correction
        fits = fits and _looks_alike(at, dx, dy, tuning)
        if fits and check_edges:
            core_x, core_y, _ = _fit(at, tuning.core, dx, dy, tuning)
            fits = math.hypot(core_x - dx, core_y - dy) < tuning.max_core_shift
        found[i, 0], found[i, 1], trusted[i] = centres[i, 0] + dx, centres[i, 1] + dy, fits
    return found, trusted, image_gain


@compiled
def _fit(at: _Patches, side: int, dx: float, dy: float, tuning: AlignTuning) -> tuple[float, float, bool]:
    """The shift at which a window of this side fits best. False without texture, or if it leaves the crop."""
    border = (tuning.window - side) // 2
    patches.gradients(at.template[border * (STRIDE + 1) :], side, at.by_x, at.by_y)
    patches.shift(at.template, border + 1.0, border + 1.0, side, at.wanted)
    xx, xy = patches.dot(at.by_x, at.by_x, side), patches.dot(at.by_x, at.by_y, side)
    yy = patches.dot(at.by_y, at.by_y, side)
    smaller_eigenvalue = (xx + yy - math.hypot(xx - yy, 2.0 * xy)) / 2
    if not smaller_eigenvalue >= tuning.min_texture * OPENCV_TEXTURE * side * side:
        return dx, dy, False
    determinant = np.float64(xx) * yy - np.float64(xy) * xy
    margin = tuning.crop // 2 - tuning.window // 2
    last_x = last_y = math.inf
    for _ in range(tuning.iterations):
        patches.shift(at.crop, margin + border + dx, margin + border + dy, side, at.seen)
        along_x = along_y = f32(0)
        for i in range(side * STRIDE):
            along_x += at.by_x[i] * (at.wanted[i] - at.seen[i])
            along_y += at.by_y[i] * (at.wanted[i] - at.seen[i])
        step_x, step_y = (
            (yy * along_x - xy * along_y) / determinant,
            (xx * along_y - xy * along_x) / determinant,
        )
        oscillates = (step_x + last_x) ** 2 + (step_y + last_y) ** 2 < OSCILLATION**2
        share = 0.5 if oscillates else 1.0
        dx, dy = dx + share * step_x, dy + share * step_y
        if not (abs(dx) < margin and abs(dy) < margin):
            return dx, dy, False
        if oscillates or step_x**2 + step_y**2 < tuning.converged**2:
            break
        last_x, last_y = step_x, step_y
    return dx, dy, True


@compiled
def _looks_alike(at: _Patches, dx: float, dy: float, tuning: AlignTuning) -> bool:
    """Whether the mean absolute difference is small beside the contrast of the template's middle."""
    side = tuning.window
    margin = tuning.crop // 2 - side // 2
    patches.shift(at.crop, margin + dx, margin + dy, side, at.seen)
    difference = f32(0)
    for i in range(side * STRIDE):
        difference += patches.inside(i, side) * abs(at.seen[i] - at.wanted[i])
    total = squares = 0.0
    for y in range(side // 2 - 6, side // 2 + 7, 2):
        for x in range(side // 2 - 6, side // 2 + 7, 2):
            total += at.wanted[y * STRIDE + x] / 49
            squares += at.wanted[y * STRIDE + x] ** 2 / 49
    contrast = math.sqrt(max(squares - total * total, 0.0))
    return bool(difference / (side * side) < tuning.max_residual * contrast + 1)

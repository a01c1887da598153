"""Aligns the second point of each match to its first: as a track would be, and then more closely."""

import math

import numpy as np

from featmatch_ros.compiled import compiled, entry, native
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import AlignTuning, RefineTuning, TrackerConfig
from featmatch_ros.tracking.cpu import patches
from featmatch_ros.tracking.cpu.align import OPENCV_TEXTURE, align
from featmatch_ros.tracking.cpu.patches import STRIDE, f32
from featmatch_ros.tracking.cpu.predict import IMAGE, WARPS, predict
from featmatch_ros.tracking.rows import POINTS, packed
from featmatch_ros.tracking.spacing import inside


def refine(
    before: np.ndarray,
    after: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    reach: float,
    config: TrackerConfig,
) -> np.ndarray:
    """The `ends` [M, 2] of matches between two grey images. One that does not align within `reach` stays.

    The tracker's alignment bridges a keypoint's error, but it smooths the images, and the keypoints give it
    only a rough warp. So all are then polished, with the warp that their aligned neighbours show. Those also
    predict a match that has failed the first time.
    """
    size = after.shape[1], after.shape[0]
    by_keypoints = predict(starts, starts, ends, config.predicting)
    points, trusted, gain = align(before, after, starts, by_keypoints, False, config.aligning)
    trusted &= inside(by_keypoints.points, size)
    if trusted.sum() >= MIN_POINTS:
        predicted, warps = predict(starts, starts[trusted], points[trusted], config.predicting)
        predicted[trusted] = points[trusted]
        images = np.ascontiguousarray(before), np.ascontiguousarray(after)
        tunings = config.aligning, config.refining
        polished = native(polish_all)(*images, packed(starts), predicted, warps, gain, *tunings)
        fits = inside(predicted, size) & ~np.isnan(polished[:, 0])
        points[fits] = polished[fits]
        trusted |= fits
    trusted &= inside(points, size) & (np.hypot(*(points - ends).T) < reach)
    return np.where(trusted[:, None], points, ends)


@entry(IMAGE, IMAGE, POINTS, POINTS, WARPS, 0.0, AlignTuning(), RefineTuning())
def polish_all(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    predicted: np.ndarray,
    warps: np.ndarray,
    gain: float,
    aligning: AlignTuning,
    tuning: RefineTuning,
) -> np.ndarray:
    """Where `points` [N, 2] of `before` are in `after`, on patches that are not smoothed; NaN for no fit."""
    height, width = after.shape
    side, half, black = tuning.window, tuning.window // 2 + tuning.margin, f32(aligning.black_level)
    new = patches.new_patch
    template, wanted, by_x, by_y, crop, seen = new(), new(), new(), new(), new(), new()
    found = np.empty((len(points), 2), np.float32)
    for i in range(len(points)):
        patches.cut_warped(before, points[i], warps[i], side + 2, template)
        for k in range((side + 2) * STRIDE):
            template[k] = min(max(f32(gain) * (template[k] + black) - black, f32(0)), f32(255))
        patches.gradients(template, side, by_x, by_y)
        patches.shift(template, 1.0, 1.0, side, wanted)
        x = int(patches.clamped(predicted[i, 0] + 0.5, width - 1))
        y = int(patches.clamped(predicted[i, 1] + 0.5, height - 1))
        patches.cut(after, x - half, y - half, 2 * half + 1, crop)
        dx, dy = patches.clamped(predicted[i, 0] - x + 1, 2), patches.clamped(predicted[i, 1] - y + 1, 2)
        dx, dy = _polish(wanted, by_x, by_y, crop, seen, dx - 1.0, dy - 1.0, aligning, tuning)
        found[i, 0], found[i, 1] = x + dx, y + dy
    return found


@compiled
def _polish(
    wanted: np.ndarray,
    by_x: np.ndarray,
    by_y: np.ndarray,
    crop: np.ndarray,
    seen: np.ndarray,
    dx: float,
    dy: float,
    aligning: AlignTuning,
    tuning: RefineTuning,
) -> tuple[float, float]:
    """Lucas-Kanade for the window's shift in the crop and an offset of brightness, with Cauchy's weights.

    Those discount the pixels that move otherwise, as beyond a jump in depth. Their scale is from the last
    step's mean absolute residual. The offset is eliminated by centring the sums on their weighted means.
    """
    side, margin = tuning.window, tuning.margin
    offset = sharpness = residual = f32(0)
    for iteration in range(tuning.iterations):
        patches.shift(crop, margin + dx, margin + dy, side, seen)
        total = sum_x = sum_y = sum_r = xx = xy = yy = xr = yr = residual = f32(0)
        for k in range(side * STRIDE):
            x, y, r = by_x[k], by_y[k], wanted[k] - seen[k] - offset
            weight = patches.inside(k, side) / (f32(1) + sharpness * r * r)
            total, residual = total + weight, residual + patches.inside(k, side) * abs(r)
            sum_x, sum_y, sum_r = sum_x + weight * x, sum_y + weight * y, sum_r + weight * r
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            xr, yr = xr + weight * x * r, yr + weight * y * r
        mean_x, mean_y = sum_x / total, sum_y / total
        xx, xy, yy = xx - mean_x * sum_x, xy - mean_x * sum_y, yy - mean_y * sum_y
        xr, yr = xr - mean_x * sum_r, yr - mean_y * sum_r
        smaller_eigenvalue = (xx + yy - math.hypot(xx - yy, 2.0 * xy)) / 2
        if not smaller_eigenvalue >= aligning.min_texture * OPENCV_TEXTURE * total:
            return math.nan, math.nan
        determinant = np.float64(xx) * yy - np.float64(xy) * xy
        step_x, step_y = (yy * xr - xy * yr) / determinant, (xx * yr - xy * xr) / determinant
        dx, dy = dx + step_x, dy + step_y
        if not (abs(dx) < margin and abs(dy) < margin):
            return math.nan, math.nan
        offset += f32(sum_r / total - step_x * mean_x - step_y * mean_y)
        residual /= f32(side * side)
        sharpness = f32(1 / (tuning.tolerance * residual + tuning.min_tolerance) ** 2)
        if iteration >= 2 and step_x**2 + step_y**2 < aligning.converged**2:
            break
    mean = patches.mean(wanted, side)
    squares = f32(0)
    for k in range(side * STRIDE):
        squares += patches.inside(k, side) * (wanted[k] - mean) ** 2
    is_alike = residual < tuning.max_residual * math.sqrt(squares) / side + 1
    return (dx, dy) if is_alike else (math.nan, math.nan)

"""Refines predicted positions to a fraction of a pixel, by Lucas-Kanade on affinely warped patches.

Each point's template is cut from the earlier image, in the shape and exposure that it should now have.
The templates are stacked into one narrow image, and so are the later image's crops around the
predictions, so that OpenCV aligns them all in one call and needs no pyramid.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.two_view import median
from featmatch_ros.tracking.config import AlignTuning
from featmatch_ros.tracking.cpu.predict import Prediction


class Alignment(NamedTuple):
    """Refined positions, and which of them can be trusted."""

    points: np.ndarray  # [N, 2]
    trusted: np.ndarray  # [N]
    image_gain: float  # the change of exposure


def _template_region(tuning: AlignTuning) -> tuple[slice, ...]:
    """The part of crops [N, crop, crop] that a template fills: the window, its gradient and the smoothing."""
    centre, reach = tuning.crop // 2, tuning.window // 2 + 2
    return slice(None), *[slice(centre - reach, centre + reach + 1)] * 2


@functools.cache
def _template_grid(window: int) -> np.ndarray:
    """A template's (x, y, 1), a column for each of its pixels."""
    reach = window // 2 + 2
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1][::-1].reshape(2, -1)
    return np.vstack([offsets, np.ones(offsets.shape[1])]).astype(np.float32)


def _inverted(warps: np.ndarray) -> np.ndarray:
    """Of matrices [N, 2, 2]. One that collapses or mirrors the patch gives a template that fails."""
    (a, b), (c, d) = warps.transpose(1, 2, 0)
    return np.asarray((np.array([[d, -b], [-c, a]]) / (a * d - b * c).clip(0.01)).transpose(2, 0, 1))


def _sample_patches(
    image: np.ndarray, centres: np.ndarray, warps: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """A row per centre: the image at centre + warp d, for each offset d of the `grid`."""
    affine = np.concatenate([warps, centres[:, :, None]], 2).astype(np.float32)
    x, y = (affine[:, axis, None] @ grid for axis in (0, 1))  # one product per patch stays on one core
    return cv2.remap(image, x[:, 0], y[:, 0], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _crops(image: np.ndarray, centres: np.ndarray, side: int) -> np.ndarray:
    """Squares [N, side, side] around whole pixels inside the image."""
    padded = cv2.copyMakeBorder(image, *[side // 2] * 4, cv2.BORDER_REPLICATE)
    windows = np.ndarray((*image.shape, side, side), np.uint8, padded.data, strides=padded.strides * 2)
    return np.asarray(windows[centres[:, 1], centres[:, 0]])


def _mean_brightness(patches: np.ndarray) -> np.ndarray:
    return cv2.reduce(patches.reshape(len(patches), -1), 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()


def _templates(patches: np.ndarray, gains: np.ndarray, tuning: AlignTuning) -> np.ndarray:
    """The patches in the crops' layout and exposure, whose change Lucas-Kanade would take for motion."""
    gains = gains[:, None]
    exposed = cv2.convertScaleAbs((gains * patches + tuning.black_level * (gains - 1)).clip(0))
    templates = np.zeros((len(patches), tuning.crop, tuning.crop), np.uint8)
    region = _template_region(tuning)
    templates[region] = exposed.reshape(templates[region].shape)
    return templates


def _stack_and_smooth(patches: np.ndarray) -> np.ndarray:
    """One image [N crop, crop]. Smoothing evens out blur and aliasing, so that a residual is real."""
    wide = cv2.transpose(patches.reshape(-1, patches.shape[2]))  # OpenCV filters a narrow image slowly
    return np.asarray(cv2.transpose(cv2.GaussianBlur(wide, (3, 3), 0)))


def _contrast(stack: np.ndarray) -> np.ndarray:
    """The standard deviation of each patch, from every other pixel of its middle."""
    side = stack.shape[1]
    middle = slice(side // 2 - 6, side // 2 + 7, 2)
    samples = stack.reshape(-1, side, side)[:, middle, middle].astype(np.float32)
    samples = samples.reshape(len(samples), -1)
    samples -= samples.sum(1, keepdims=True) / samples.shape[1]
    return np.asarray(np.sqrt(np.einsum("np,np->n", samples, samples) / samples.shape[1]))


def align(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    prediction: Prediction,
    check_edges: bool,
    tuning: AlignTuning,
    image_gain: float | None = None,
) -> Alignment:
    """Where `points` [N, 2] of the grey image `before` are in `after`.

    For each, it minimises over p the sum of (after(p + d) - gain before(point + warp^-1 d))^2 over the
    window's offsets d. With `check_edges`, the window's core must move as all of it does, which it does
    not across a jump in depth.

    The gain is the median of the patches' ratios of brightness. Light changes unevenly, so where that
    `image_gain` is given, each patch has its own ratio, within reach of it.
    """
    last_pixel = np.array(after.shape[::-1]) - 1
    crop_centres = np.rint(prediction.points).clip(0, last_pixel).astype(int)
    crops = _crops(after, crop_centres, tuning.crop)
    patches = _sample_patches(before, points, _inverted(prediction.warps), _template_grid(tuning.window))
    seen, wanted = _mean_brightness(crops[_template_region(tuning)]), _mean_brightness(patches)
    ratios = (seen + tuning.black_level) / (wanted + tuning.black_level)
    reach = tuning.max_own_gain
    if image_gain is None:
        image_gain, reach = float(median(ratios)), 1.0
    gains = ratios.clip(image_gain / reach, image_gain * reach)
    templates = _stack_and_smooth(_templates(patches, gains, tuning))

    centres = np.full((len(points), 2), tuning.crop // 2, np.float32)  # in the stack
    centres[:, 1] += tuning.crop * np.arange(len(points))
    lucas_kanade = functools.partial(
        cv2.calcOpticalFlowPyrLK,
        templates,
        _stack_and_smooth(crops),
        centres,
        maxLevel=0,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, tuning.iterations, tuning.converged),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=tuning.min_texture,
    )
    start = (centres + (prediction.points - crop_centres).clip(-1, 1)).astype(np.float32)
    found, textured, residuals = lucas_kanade(start.copy(), winSize=(tuning.window, tuning.window))

    trusted = textured.ravel().astype(bool)
    trusted &= np.hypot(*(found - start).T) < tuning.max_correction
    trusted &= residuals.ravel() < tuning.max_residual * _contrast(templates) + 1
    if check_edges:
        core, _, _ = lucas_kanade(found.copy(), winSize=(tuning.core, tuning.core))
        trusted &= np.hypot(*(core - found).T) < tuning.max_core_shift
    return Alignment((crop_centres + (found - centres)).astype(np.float32), trusted, image_gain)

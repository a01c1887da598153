"""Carries points from one image to another: matches predict, and Lucas-Kanade refines."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.estimation.two_view import median
from featmatch_ros.frontend.results import Matches

NEIGHBOURS = 10
OWN_MATCH_PX = 2.5  # a match that starts this near to a point is the point's own
WINDOW = 17
CORE = 9  # the smaller window of a strict refinement
MAX_CORE_SHIFT = 1.0
PATCH = 28  # the window, and room for it to move
MAX_CORRECTION = 5.5  # pixels from the prediction
MAX_RESIDUAL = 0.4  # of the patch's contrast
CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.02
MIN_TEXTURE = 3e-4  # the smaller eigenvalue of the gradients, in OpenCV's units
STIFFNESS = 400  # against stretch that close neighbours cannot show
EXACT_KD_TREE = {"algorithm": 4}

_CENTRE = PATCH // 2
_REACH = WINDOW // 2 + 2  # of a template: the window, the gradient and the smoothing
_USED = np.s_[:, _CENTRE - _REACH : _CENTRE + _REACH + 1, _CENTRE - _REACH : _CENTRE + _REACH + 1]
_OFFSETS = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1][::-1].reshape(2, -1)
_GRID = np.vstack([_OFFSETS, np.ones(_OFFSETS.shape[1])]).astype(np.float32)


class Prediction(NamedTuple):
    points: np.ndarray  # [N, 2]
    shapes: np.ndarray  # [N, 2, 2]: how each point's surroundings stretch and turn


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Indices [NEIGHBOURS, N], nearest first."""
    tree = cv2.flann_Index(np.asarray(others, np.float32), EXACT_KD_TREE)  # type: ignore[attr-defined]
    count = min(NEIGHBOURS, len(others))
    return np.asarray(tree.knnSearch(np.asarray(points, np.float32), count, params={})[0].T)


def _affine_fit(samples: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets and moves [4, K, N] -> the move at offset 0 [2, N], its slopes [2, 2, N], and the misses."""
    mean = (samples * weights).sum(1) / weights.sum(0)
    centred = samples - mean[:, None]
    by_x, by_y = np.einsum("akn,bkn->abn", centred[:2] * weights, centred)
    xx, xy, yy = by_x[0] + STIFFNESS, by_x[1], by_y[1] + STIFFNESS
    slopes = np.array([yy * by_x[2:] - xy * by_y[2:], xx * by_y[2:] - xy * by_x[2:]]) / (xx * yy - xy * xy)
    misses = centred[2:] - centred[0] * slopes[0, :, None] - centred[1] * slopes[1, :, None]
    return mean[2:] - mean[0] * slopes[0] - mean[1] * slopes[1], slopes, misses


def predict(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Prediction:
    """Fits an affine motion to the matches around each point, discounting those that disagree."""
    identity = np.eye(2, dtype=np.float32)
    if not len(starts):
        return Prediction(points, np.tile(identity, (len(points), 1, 1)))
    samples = np.concatenate([starts.T, (ends - starts).T]).take(_nearest(points, starts), 1)
    samples[:2] -= points.T[:, None]
    distances = np.sqrt(samples[0] ** 2 + samples[1] ** 2)
    closeness = 1 / (1 + (distances / (distances[-1] / 2 + 1)) ** 2)
    misses = samples[2:] - median(samples[2:], axis=1)[:, None]
    for tolerance in (3 + 0.3 * distances, 3):  # pixels; the first round knows no stretch yet
        weights = closeness / (1 + (misses[0] ** 2 + misses[1] ** 2) / tolerance**2)
        move, slopes, misses = _affine_fit(samples, weights / weights.max(0))
    # A match of its own that leaves its neighbours shows a point at another depth.
    apart = (distances[0] < OWN_MATCH_PX) & (np.hypot(*misses[:, 0]) > OWN_MATCH_PX)
    return Prediction(points + (move + misses[:, 0] * apart).T, slopes.clip(-0.9, 0.9).T + identity)


def _patches(image: np.ndarray, centres: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """A row of pixels per centre, as far as a template reaches, sampled along the columns of `shapes`."""
    affine = np.concatenate([shapes, centres[:, :, None]], 2).astype(np.float32)
    x, y = (affine[:, axis, None] @ _GRID for axis in (0, 1))  # one product per patch stays on one core
    return cv2.remap(image, x[:, 0], y[:, 0], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _crops(image: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[N, PATCH, PATCH] around whole pixels inside the image."""
    padded = cv2.copyMakeBorder(image, *[_CENTRE] * 4, cv2.BORDER_REPLICATE)
    windows = np.ndarray((*image.shape, PATCH, PATCH), np.uint8, padded.data, strides=padded.strides * 2)
    return np.asarray(windows[centres[:, 1], centres[:, 0]])


def _templates(patches: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """The patches in the crops' layout and exposure, whose change Lucas-Kanade would take for motion."""
    used, templates = crops[_USED], np.zeros_like(crops)
    before, after = (
        cv2.reduce(p.reshape(len(p), -1), 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
        for p in (patches, used)
    )
    gain = float(median((after + 10) / (before + 10)))  # the 10 steadies dark patches
    templates[_USED] = cv2.convertScaleAbs(patches, alpha=gain, beta=10 * (gain - 1)).reshape(used.shape)
    return templates


def _smoothed(patches: np.ndarray) -> np.ndarray:
    """Stacked as one image. This evens out blur and aliasing, so that a residual is a real difference."""
    wide = cv2.transpose(patches.reshape(-1, PATCH))  # OpenCV filters a narrow image slowly
    return np.asarray(cv2.transpose(cv2.GaussianBlur(wide, (3, 3), 0)))


def inside(points: np.ndarray, image: np.ndarray, margin: float = 1) -> np.ndarray:
    x, y = points.T
    height, width = image.shape
    return np.asarray((x >= margin) & (y >= margin) & (x <= width - 1 - margin) & (y <= height - 1 - margin))


def refine(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, guess: Prediction, strict: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Sub-pixel positions in `after`, and which of them can be trusted.

    Each point's patch is warped into the shape that it should now have. The patches are stacked
    into one narrow image, so that OpenCV aligns them all in a call and needs no pyramid. With `strict`,
    a window's core must move as all of it does, which it does not across a jump in depth.
    """
    count = len(points)
    whole = np.rint(guess.points).clip(0, np.array(after.shape[::-1]) - 1).astype(int)
    current = _crops(after, whole)
    (a, b), (c, d) = guess.shapes.transpose(1, 2, 0)
    inverse = (np.array([[d, -b], [-c, a]]) / (a * d - b * c).clip(0.01)).transpose(2, 0, 1)
    template = _smoothed(_templates(_patches(before, points, inverse), current))
    current = _smoothed(current)

    centres = np.full((count, 2), _CENTRE, np.float32)
    centres[:, 1] += PATCH * np.arange(count)
    flow: dict[str, Any] = {
        "maxLevel": 0,
        "criteria": CONVERGED,
        "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
        "minEigThreshold": MIN_TEXTURE,
    }
    start = (centres + (guess.points - whole).clip(-1, 1)).astype(np.float32)
    found, converged, residual = cv2.calcOpticalFlowPyrLK(
        template, current, centres, start.copy(), winSize=(WINDOW, WINDOW), **flow
    )

    middle = slice(_CENTRE - 6, _CENTRE + 7, 2)
    sample = template.reshape(count, PATCH, PATCH)[:, middle, middle].astype(np.float32).reshape(count, -1)
    sample -= sample.sum(1, keepdims=True) / sample.shape[1]
    contrast = np.sqrt(np.einsum("np,np->n", sample, sample) / sample.shape[1])
    trusted = converged.ravel().astype(bool)
    trusted &= (np.hypot(*(found - start).T) < MAX_CORRECTION) & (
        residual.ravel() < MAX_RESIDUAL * contrast + 1
    )
    if strict:
        core, _, _ = cv2.calcOpticalFlowPyrLK(
            template, current, centres, found.copy(), winSize=(CORE, CORE), **flow
        )
        trusted &= np.hypot(*(core - found).T) < MAX_CORE_SHIFT
    return (whole + (found - centres)).astype(np.float32), trusted


class Carried(NamedTuple):
    points: np.ndarray
    found: np.ndarray
    in_view: np.ndarray  # it should be in the image, whether it was found or not


def carry(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, matches: Matches, strict: bool = False
) -> Carried:
    """Where `points` [N, 2] of one grey image are in another."""
    if not len(points) or not len(matches.keypoints1):
        return Carried(points, np.zeros(len(points), bool), np.ones(len(points), bool))
    guess = predict(points, matches.points0, matches.points1)
    refined, trusted = refine(before, after, points, guess, strict)
    moved = np.where(trusted[:, None], refined, guess.points)
    in_view = inside(guess.points, after) & inside(moved, after)
    return Carried(moved, in_view & trusted, in_view)

"""Carries points from one image to another: matches predict, and Lucas-Kanade refines."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.results import Matches

NEIGHBOURS = 10
OWN_MATCH_PX = 2.5  # a match that starts this near to a point is the point's own
WINDOW = 15
PATCH = 28  # the window, and room for it to move
MAX_CORRECTION = 5.0
MAX_DISAGREEMENT = 0.5  # pixels between the way there and the way back
MAX_RESIDUAL = 0.6
CONVERGED = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.02
RIDGE = 400.0
KEEP_OWN = True
SECOND = True

_CENTRE = PATCH // 2
_OFFSETS = (np.mgrid[:PATCH, :PATCH][::-1].reshape(2, -1) - _CENTRE).astype(np.float32)
_GRID = np.vstack([_OFFSETS, np.ones(PATCH * PATCH, np.float32)])


class Prediction(NamedTuple):
    points: np.ndarray  # [N, 2]
    shapes: np.ndarray  # [N, 2, 2]: how each point's surroundings stretch and turn
    own: np.ndarray  # [N]: the point has a match of its own
    support: np.ndarray  # [N]: pixels to the nearest match


def nearest(points: np.ndarray, others: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances and indices [N, count] of the others that are nearest to each point, nearest first."""
    a, b = (np.ascontiguousarray(p, np.float32) for p in (points, others))
    return cv2.batchDistance(a, b, cv2.CV_32F, normType=cv2.NORM_L2, K=min(count, len(b)))


def predict(points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Prediction:
    """Fits an affine motion to the matches around each point, discounting those that disagree."""
    if not len(starts):
        identity = np.tile(np.eye(2, dtype=np.float32), (len(points), 1, 1))
        return Prediction(points, identity, np.zeros(len(points), bool), np.full(len(points), np.inf))
    distances, index = nearest(points, starts, NEIGHBOURS)
    offsets, moves = starts[index] - points[:, None], (ends - starts)[index]
    design = np.concatenate([offsets, np.ones_like(offsets[..., :1])], 2)
    closeness = 1 / (1 + (distances / (distances[:, -1:] / 2 + 1)) ** 2)
    misses = moves - np.sort(moves, 1)[:, moves.shape[1] // 2, None]
    ridge = np.diag(np.array([RIDGE, RIDGE, 1e-6], np.float32))
    for tolerance in (3 + 0.3 * distances, 3):
        weights = closeness / (1 + (misses[..., 0] ** 2 + misses[..., 1] ** 2) / tolerance**2)
        weighted = (design * (weights / weights.max(1, keepdims=True))[..., None]).transpose(0, 2, 1)
        motion = np.linalg.solve(weighted @ design + ridge, weighted @ moves)
        misses = moves - design @ motion
    own = distances[:, 0] < OWN_MATCH_PX
    shapes = motion[:, :2].transpose(0, 2, 1).clip(-0.9, 0.9) + np.eye(2, dtype=np.float32)
    return Prediction(points + motion[:, 2] + misses[:, 0] * own[:, None], shapes, own, distances[:, 0])


def _patches(image: np.ndarray, centres: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """[N, PATCH * PATCH] around the centres, sampled along the columns of `shapes`."""
    affine = np.concatenate([shapes, centres[:, :, None]], 2).astype(np.float32)
    x, y = (cv2.gemm(np.ascontiguousarray(affine[:, axis]), _GRID, 1, None, 0) for axis in (0, 1))  # type: ignore[call-overload]
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _crops(image: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[N, PATCH * PATCH] around whole pixels inside the image."""
    padded = cv2.copyMakeBorder(image, *[_CENTRE] * 4, cv2.BORDER_REPLICATE)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (PATCH, PATCH))
    return np.asarray(windows[centres[:, 1], centres[:, 0]].reshape(len(centres), -1))


def _exposed_like(patches: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Undoes a change of exposure, which Lucas-Kanade would take for motion."""
    before, after = (cv2.reduce(p, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel() for p in (patches, target))
    middle = len(before) // 2
    level = np.sort(before)[middle]
    spread, changed = (np.sort(np.abs(v - np.sort(v)[middle]))[middle] for v in (before, after))
    gain = float(np.clip((changed + 20) / (spread + 20), 0.5, 2))
    gain = float(np.sort((after + 10) / (before + 10))[middle])
    return cv2.convertScaleAbs(patches, alpha=gain, beta=10 * (gain - 1))


def inside(points: np.ndarray, image: np.ndarray, margin: float = 1) -> np.ndarray:
    x, y = points.T
    height, width = image.shape
    return np.asarray((x >= margin) & (y >= margin) & (x <= width - 1 - margin) & (y <= height - 1 - margin))


def refine(before: np.ndarray, after: np.ndarray, points: np.ndarray, guess: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """Sub-pixel positions in `after`, and which of them can be trusted.

    Each point's patch is warped into the shape that it should now have. The patches are stacked
    into one narrow image, so that OpenCV aligns them all in a call and needs no pyramid.
    """
    count = len(points)
    whole = np.rint(guess.points).clip(0, np.array(after.shape[::-1]) - 1).astype(int)
    current = _crops(after, whole)
    (a, b), (c, d) = guess.shapes.transpose(1, 2, 0)
    inverse = (np.array([[d, -b], [-c, a]]) / (a * d - b * c).clip(0.01)).transpose(2, 0, 1)
    template = _exposed_like(_patches(before, points, inverse), current)
    template, current = template.reshape(-1, PATCH), current.reshape(-1, PATCH)

    centres = np.full((count, 2), _CENTRE, np.float32)
    centres[:, 1] += PATCH * np.arange(count)
    flow = {"winSize": (WINDOW, WINDOW), "maxLevel": 0, "criteria": CONVERGED, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW, "minEigThreshold": 1e-5}
    start = (centres + (guess.points - whole).clip(-1, 1)).astype(np.float32)
    found, converged, residual = cv2.calcOpticalFlowPyrLK(template, current, centres, start.copy(), **flow)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(current, template, found, centres.copy(), **flow)

    window = template.reshape(count, PATCH, PATCH)[:, _CENTRE - 6 : _CENTRE + 7 : 2, _CENTRE - 6 : _CENTRE + 7 : 2]
    contrast = window.reshape(count, -1).astype(np.float32).std(1)
    trusted = (converged & returned).ravel().astype(bool) & (np.hypot(*(back - centres).T) < MAX_DISAGREEMENT)
    trusted &= (np.hypot(*(found - start).T) < MAX_CORRECTION) & (residual.ravel() < MAX_RESIDUAL * contrast + 1)
    return (whole + (found - centres)).astype(np.float32), trusted


class Carried(NamedTuple):
    points: np.ndarray
    found: np.ndarray
    in_view: np.ndarray  # it should be in the image, whether it was found or not


def carry(before: np.ndarray, after: np.ndarray, points: np.ndarray, matches: Matches) -> Carried:
    """Where `points` [N, 2] of one grey image are in another."""
    if not len(points) or not len(matches.keypoints1):
        return Carried(points, np.zeros(len(points), bool), np.ones(len(points), bool))
    guess = predict(points, matches.points0, matches.points1)
    refined, trusted = refine(before, after, points, guess)
    moved = np.where(trusted[:, None], refined, guess.points)
    in_view = inside(guess.points, after) & inside(moved, after)
    return Carried(moved, in_view & (trusted | (guess.own & KEEP_OWN)), in_view)

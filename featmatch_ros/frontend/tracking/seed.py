"""Starts new tracks, and keeps the budget spread evenly over the image."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.results import Matches

_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


@dataclass(frozen=True)
class SeedTuning:
    """The image has one square cell per track of the budget, and the spacings are in sides of a cell.

    A candidate costs its rank from 0 to 1, less its match's score, plus the costs here.
    """

    min_spacing: float = 0.2  # a track this near to an older one ends
    seed_spacing: float = 0.33  # none starts this near to another
    neighbour_cost: float = 0.5  # per track in its cell
    leaving_cost: float = 2.0  # if its motion takes it to the image's edge within `look_ahead` frames
    look_ahead: int = 6
    edge: float = 10.0  # pixels


def cell_side(width: int, height: int, budget: int) -> float:
    """In pixels, of the square that each track has to itself when they are spread evenly."""
    return math.sqrt(width * height / budget)


def uncrowded(points: np.ndarray, distance: float) -> np.ndarray:
    """Which points have no earlier one within `distance`."""
    if not len(points):
        return np.ones(0, bool)
    across, down = (np.square(side[:, None] - side) for side in np.ascontiguousarray(points.T))
    return np.asarray((across + down < distance**2).argmax(1) == np.arange(len(points)))


def _clear_of(taken: np.ndarray, points: np.ndarray, size: np.ndarray, distance: float) -> np.ndarray:
    """Which points are about `distance` or more from all that are taken, by a coarse occupancy map."""
    step = distance / (len(_DISC) // 2)
    occupied = np.zeros((size[::-1] / step).astype(int) + 2, np.uint8)
    columns, rows = (taken / step).astype(int).T
    occupied[rows, columns] = 1
    columns, rows = (points / step).astype(int).T
    return np.asarray(cv2.dilate(occupied, _DISC)[rows, columns] == 0)


def _earlier_in_cell(cells: np.ndarray) -> np.ndarray:
    """How many earlier entries share each entry's cell."""
    order = np.argsort(cells, kind="stable")
    counts = np.empty(len(cells), int)
    counts[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return counts


def _keypoint_flow(matches: Matches) -> np.ndarray:
    """Each current keypoint's motion [2, N]: its match's, or else that of an affine fit to all matches."""
    matched = matches.matches[:, 1]
    flow = (matches.points1 - matches.points0).T
    homogeneous = rays(matches.keypoints1)
    known = homogeneous.take(matched, 0)
    _, affine = cv2.solve(known.T @ known, (flow @ known).T, flags=cv2.DECOMP_SVD)
    everywhere = affine.T @ homogeneous.T
    everywhere[:, matched] = flow
    return np.asarray(everywhere)


def _costs(matches: Matches, size: np.ndarray, tuning: SeedTuning) -> np.ndarray:
    """Of each current keypoint, before its neighbours count."""
    count = len(matches.keypoints1)
    costs = np.arange(count) / count
    ahead = matches.keypoints1.T
    if len(matches):
        costs[matches.matches[:, 1]] -= matches.scores
        ahead = ahead + tuning.look_ahead * _keypoint_flow(matches)
    x, y = ahead
    leaving = (np.minimum(x, y) < tuning.edge) | (x > size[0] - tuning.edge) | (y > size[1] - tuning.edge)
    return np.asarray(costs + tuning.leaving_cost * leaving)


def _first_spaced(ranked: np.ndarray, count: int, spacing: float) -> np.ndarray:
    """The first `count` points that keep their distance. Batches spare most points the comparison."""
    chosen = ranked[:0]
    batch = count + 16
    for start in range(0, len(ranked), batch):
        merged = np.vstack([chosen, ranked[start : start + batch]])
        chosen = merged[uncrowded(merged, spacing)]
        if len(chosen) >= count:
            break
    return chosen[:count]


def thin(points: np.ndarray, size: tuple[int, int], budget: int, tuning: SeedTuning) -> np.ndarray:
    """Indices of the tracks [N, 2], oldest first, that stay: within the budget, and apart."""
    spacing = tuning.min_spacing * cell_side(*size, budget)
    return np.flatnonzero(uncrowded(points, spacing))[:budget]


def seed(matches: Matches, taken: np.ndarray, budget: int, tuning: SeedTuning) -> np.ndarray:
    """The current image's keypoints that become new tracks beside the `taken` points [N, 2]."""
    features = matches.features1
    points = features.keypoints
    if len(taken) >= budget or not len(points):
        return points[:0]
    size = np.array([features.width, features.height])
    side = cell_side(features.width, features.height, budget)
    spacing = tuning.seed_spacing * side

    costs = _costs(matches, size, tuning)
    free = np.flatnonzero(_clear_of(taken, points, size, spacing))
    order = free[np.argsort(costs[free], kind="stable")]
    columns, rows = (np.vstack([taken, points[order]]) / side).astype(int).T
    neighbours = _earlier_in_cell(rows * features.width + columns)[len(taken) :]
    order = order[np.argsort(costs[order] + tuning.neighbour_cost * neighbours, kind="stable")]
    return _first_spaced(points[order], budget - len(taken), spacing)

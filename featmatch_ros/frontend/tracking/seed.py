"""Spreads a budget of tracks evenly over the image."""

import math

import cv2
import numpy as np

from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.results import Matches

# In sides of a cell, of which the image has one per track:
CROWDED = 0.2  # a track this near to an older one ends
APART = 0.33  # and none starts this near to another
# A candidate costs its rank from 0 to 1, up to 1 for a weak match or none, and these:
COST_PER_NEIGHBOUR = 0.5  # in its cell
COST_OF_LEAVING = 2.0  # if its motion takes it to the image's edge within LOOK_AHEAD frames
LOOK_AHEAD = 6
EDGE = 10  # pixels

_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


def cell_side(width: int, height: int, budget: int) -> float:
    return math.sqrt(width * height / budget)


def uncrowded(points: np.ndarray, distance: float) -> np.ndarray:
    """Which points have no earlier one within `distance`."""
    if not len(points):
        return np.ones(0, bool)
    across, down = (np.square(side[:, None] - side) for side in np.ascontiguousarray(points.T))
    return np.asarray((across + down < distance**2).argmax(1) == np.arange(len(points)))


def _clear_of(taken: np.ndarray, points: np.ndarray, size: np.ndarray, distance: float) -> np.ndarray:
    """Which points are about `distance` or more from all that are taken, by a coarse map."""
    step = distance / (len(_DISC) // 2)
    near = np.zeros((size[::-1] / step).astype(int) + 2, np.uint8)
    near[tuple((taken / step).astype(int).T[::-1])] = 1
    return np.asarray(cv2.dilate(near, _DISC)[tuple((points / step).astype(int).T[::-1])] == 0)


def _places(cells: np.ndarray) -> np.ndarray:
    """How many earlier entries share each entry's cell."""
    order = np.argsort(cells, kind="stable")
    places = np.empty(len(cells), int)
    places[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return places


def _costs(matches: Matches, size: np.ndarray) -> np.ndarray:
    points, matched = matches.keypoints1, matches.matches[:, 1]
    cost, ahead = np.arange(len(points)) / len(points), points.T
    if len(matches):
        moves, everywhere = (matches.points1 - matches.points0).T, rays(points)
        known = everywhere.take(matched, 0)
        affine = cv2.solve(known.T @ known, (moves @ known).T, flags=cv2.DECOMP_SVD)[1]
        motion = affine.T @ everywhere.T
        motion[:, matched] = moves
        ahead = ahead + LOOK_AHEAD * motion
        cost[matched] -= matches.scores
    x, y = ahead
    return np.asarray(
        cost + COST_OF_LEAVING * ((np.minimum(x, y) < EDGE) | (x > size[0] - EDGE) | (y > size[1] - EDGE))
    )


def seeds(matches: Matches, taken: np.ndarray, budget: int) -> np.ndarray:
    """The current image's keypoints that become new tracks beside the `taken` points [N, 2]."""
    features, room = matches.features1, budget - len(taken)
    points, size = features.keypoints, np.array([features.width, features.height])
    if room <= 0 or not len(points):
        return points[:0]
    side, cost = cell_side(features.width, features.height, budget), _costs(matches, size)
    free = np.flatnonzero(_clear_of(taken, points, size, APART * side))
    order = free[np.argsort(cost[free], kind="stable")]
    columns, rows = (np.vstack([taken, points[order]]) / side).astype(int).T
    neighbours = _places(rows * features.width + columns)[len(taken) :]
    ranked = points[order[np.argsort(cost[order] + COST_PER_NEIGHBOUR * neighbours, kind="stable")]]

    chosen = ranked[:0]
    while len(ranked) and len(chosen) < room:
        batch, ranked = ranked[: room + 16], ranked[room + 16 :]
        merged = np.vstack([chosen, batch])
        chosen = merged[uncrowded(merged, APART * side)]
    return chosen[:room]

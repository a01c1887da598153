"""Spreads a budget of tracks evenly over the image."""

import math

import numpy as np

from featmatch_ros.frontend.flow import nearest
from featmatch_ros.frontend.results import Matches

CROWDED = 0.2  # of a cell's side: a track this near to an older one ends
APART = 0.4  # and no new track starts this near to another
MATCHED = 1.0
EDGE = 10
CELLS = 1.0
LOOK = 3
LEAVE = 2


def cell_side(width: int, height: int, budget: int) -> float:
    """With cells of this side, the image has one per track."""
    return math.sqrt(width * height / budget)


def uncrowded(points: np.ndarray, distance: float) -> np.ndarray:
    """Which points have no earlier one within `distance`."""
    if len(points) < 2:
        return np.ones(len(points), bool)
    distances, index = nearest(points, points, 4)
    return np.asarray(~((distances < distance) & (index < np.arange(len(points))[:, None])).any(1))


def _places(cells: np.ndarray) -> np.ndarray:
    """How many earlier entries share each entry's cell."""
    order = np.argsort(cells, kind="stable")
    places = np.empty(len(cells), int)
    places[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return places


def seeds(matches: Matches, taken: np.ndarray, budget: int, allowed: np.ndarray) -> np.ndarray:
    """The current image's keypoints that become new tracks beside the `taken` points [N, 2].

    Empty cells fill first. Keypoints that have just been matched go before those that have not,
    and those that are about to leave the image go last.
    """
    features, room = matches.features1, budget - len(taken)
    points, size = features.keypoints, np.array([features.width, features.height])
    if room <= 0 or not len(points):
        return points[:0]
    side = cell_side(features.width, features.height, budget)
    cost = np.arange(len(points)) / len(points) + MATCHED * (len(matches) > 0)
    cost[matches.matches[:, 1]] -= MATCHED * matches.scores
    ahead = points.copy()
    if len(matches):
        ahead += LOOK * (matches.points1 - matches.points0)[nearest(points, matches.points1, 1)[1][:, 0]]
    cost += LEAVE * ((ahead < EDGE) | (ahead > size - EDGE)).any(1)
    if len(taken):
        allowed = allowed & (nearest(points, taken, 1)[0][:, 0] > APART * side)
    order = np.flatnonzero(allowed)[np.argsort(cost[allowed], kind="stable")]

    columns, rows = (np.vstack([taken, points[order]]) // (side * CELLS)).astype(int).T
    places = _places(rows * features.width + columns)[len(taken) :]
    ranked = points[order[np.argsort(places + cost[order] * CW, kind="stable")]]
    chosen = ranked[:0]
    while len(ranked) and len(chosen) < room:
        batch, ranked = ranked[: room - len(chosen) + 16], ranked[room - len(chosen) + 16 :]
        merged = np.vstack([chosen, batch])
        chosen = merged[uncrowded(merged, APART * side)]
    return chosen[:room]
CW=0.5

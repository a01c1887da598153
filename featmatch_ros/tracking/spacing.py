"""Where points lie in an image, and the distances among many of them in about linear time."""

import math

import cv2
import numpy as np

from featmatch_ros.tracking.config import SeedTuning

EXACT_KD_TREE = {"algorithm": 4}  # FLANN_INDEX_KDTREE_SINGLE


def inside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which points lie at least a pixel inside an image of this width and height."""
    x, y = points.T
    width, height = size
    return np.asarray((x >= 1) & (y >= 1) & (x <= width - 2) & (y <= height - 2))


def cell_side(size: tuple[int, int], budget: int) -> float:
    """In pixels, of the square that each track has to itself when they are spread evenly."""
    return math.sqrt(size[0] * size[1] / budget)


def seed_spacing(size: tuple[int, int], budget: int, tuning: SeedTuning) -> float:
    """Pixels between a new track and any other."""
    return min(tuning.spacing, tuning.max_spacing * cell_side(size, budget))


def nearest(points: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """Indices [K, N] of the `count` others that are nearest to each point, nearest first."""
    tree = cv2.flann_Index(np.ascontiguousarray(others, np.float32), EXACT_KD_TREE)  # type: ignore[attr-defined]
    indices, _ = tree.knnSearch(np.ascontiguousarray(points, np.float32), min(count, len(others)), params={})
    return np.asarray(indices.T)


def close_pairs(points: np.ndarray, distance: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices of every two points [N, 2] within `distance`, each pair once.

    Points are sorted by their cell in a grid of that side. A point's partners then lie in two runs of that
    order: the rest of its cell and the next, and the three cells below.
    """
    if not len(points):
        return np.zeros(0, int), np.zeros(0, int)
    column, row = ((points - points.min(0)) / distance).astype(int).T
    stride = column.max() + 2
    cells = row * stride + column
    order = np.argsort(cells, kind="stable")
    cells = cells[order]
    places = np.arange(len(cells))
    starts = np.concatenate([places + 1, np.searchsorted(cells, cells + stride - 1)])
    lengths = np.searchsorted(cells, np.concatenate([cells + 1, cells + stride + 1]), "right") - starts
    first = np.tile(order, 2).repeat(lengths)
    second = order[np.arange(len(first)) + (starts - lengths.cumsum() + lengths).repeat(lengths)]
    close = np.hypot(*(points[first] - points[second]).T) < distance
    return first[close], second[close]


def uncrowded(points: np.ndarray, distance: float) -> np.ndarray:
    """Which points have no earlier one within `distance`."""
    alone = np.ones(len(points), bool)
    alone[np.maximum(*close_pairs(points, distance))] = False
    return alone


def spaced(points: np.ndarray, distance: float) -> np.ndarray:
    """Which points are accepted in turn, each unless an accepted one is within `distance`.

    In each round, a point whose earlier neighbours are all dropped is accepted, and drops its later ones.
    """
    earlier, later = np.sort(close_pairs(points, distance), axis=0)
    accepted = np.ones(len(points), bool)
    while len(earlier):
        is_waiting = np.zeros(len(points), bool)
        is_waiting[later] = True
        accepted[later[~is_waiting[earlier]]] = False
        undecided = accepted[earlier] & accepted[later]
        earlier, later = earlier[undecided], later[undecided]
    return accepted


def clear_of(taken: np.ndarray, points: np.ndarray, distance: float) -> np.ndarray:
    """Which points are `distance` or more from all that are taken."""
    if not len(taken):
        return np.ones(len(points), bool)
    return np.asarray(np.hypot(*(points - taken[nearest(points, taken, 1)[0]]).T) >= distance)

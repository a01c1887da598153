"""Distances among many points, in about linear time."""

import cv2
import numpy as np

_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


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


def clear_of(taken: np.ndarray, points: np.ndarray, size: tuple[int, int], distance: float) -> np.ndarray:
    """Which points are about `distance` or more from all that are taken. All lie in an image of that size."""
    step = distance / (len(_DISC) // 2)
    occupied = np.zeros((int(size[1] / step) + 2, int(size[0] / step) + 2), np.uint8)
    columns, rows = (taken / step).astype(int).T
    occupied[rows, columns] = 1
    columns, rows = (points / step).astype(int).T
    return np.asarray(cv2.dilate(occupied, _DISC)[rows, columns] == 0)

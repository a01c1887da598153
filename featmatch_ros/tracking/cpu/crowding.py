"""Which points [N, 2] lie near others. As in the kernels, every pair is compared, in vector code."""

import numpy as np

from featmatch_ros.compiled import compiled, entry, native
from featmatch_ros.tracking.rows import POINTS, packed


def count_near(points: np.ndarray, others: np.ndarray, distance: float) -> np.ndarray:
    """For each point, how many of the others are within `distance`."""
    return native(count_others)(packed(points), packed(others.T), distance, False)


def uncrowded(points: np.ndarray, distance: float) -> np.ndarray:
    """Which points have no earlier one within `distance`."""
    return np.asarray(native(count_others)(packed(points), packed(points.T), distance, True) == 0)


def first_spaced(ranked: np.ndarray, count: int, distance: float) -> np.ndarray:
    """The first `count` that are accepted in turn, each unless an accepted one is within `distance`."""
    return np.ascontiguousarray(native(accept_in_turn)(packed(ranked), count, distance).T)


def count_alike(points: np.ndarray, flows: np.ndarray, reach: float, alike: float) -> np.ndarray:
    """For each point, how many others are within `reach`, with a flow [N, 2] within `alike` of its own."""
    return native(count_companions)(packed(points.T), packed(flows.T), reach, alike)


@compiled
def _is_within(columns: np.ndarray, k: int, x: float, y: float, distance: float) -> bool:
    return bool((columns[0, k] - x) ** 2 + (columns[1, k] - y) ** 2 < np.float32(distance * distance))


@compiled
def _count_within(columns: np.ndarray, count: int, x: float, y: float, distance: float) -> int:
    """Among the first of the points [2, M]."""
    total = 0
    for k in range(count):
        total += _is_within(columns, k, x, y, distance)
    return total


@entry(POINTS, POINTS, 0.0, False)
def count_others(points: np.ndarray, others: np.ndarray, distance: float, earlier: bool) -> np.ndarray:
    """`count_near`, for others [2, M]. If `earlier`, only those count that come before the point."""
    counts = np.empty(len(points), np.int64)
    for i in range(len(points)):
        counts[i] = _count_within(
            others, i if earlier else others.shape[1], points[i, 0], points[i, 1], distance
        )
    return counts


@entry(POINTS, 0, 0.0)
def accept_in_turn(ranked: np.ndarray, wanted: int, distance: float) -> np.ndarray:
    """`first_spaced`, as [2, N]."""
    accepted, count = np.empty((2, wanted), np.float32), 0
    for i in range(len(ranked)):
        if count < wanted and not _count_within(accepted, count, ranked[i, 0], ranked[i, 1], distance):
            accepted[0, count], accepted[1, count] = ranked[i, 0], ranked[i, 1]
            count += 1
    return accepted[:, :count]


@entry(POINTS, POINTS, 0.0, 0.0)
def count_companions(points: np.ndarray, flows: np.ndarray, reach: float, alike: float) -> np.ndarray:
    """`count_alike`, for arrays [2, N]."""
    counts = np.empty(points.shape[1], np.int64)
    for i in range(len(counts)):
        total = -1  # for itself
        for k in range(len(counts)):
            is_near = _is_within(points, k, points[0, i], points[1, i], reach)
            total += is_near & _is_within(flows, k, flows[0, i], flows[1, i], alike)
        counts[i] = total
    return counts

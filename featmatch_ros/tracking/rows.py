"""Compiled loops over the rows of tracks, for which NumPy would need many small calls."""

import numpy as np

from featmatch_ros.compiled import compiled, entry, native, read_only

# Examples for the compiler.
INTEGERS, POINTS = read_only(np.zeros(2, np.int64)), read_only(np.zeros((2, 2), np.float32))


def packed(array: np.ndarray) -> np.ndarray:
    """As compiled code takes real numbers: float32, in C's order."""
    return np.ascontiguousarray(array, np.float32)


def shared_rows(ids: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the ids that both arrays have are in each, in the order of the `others`."""
    return native(find_shared)(np.ascontiguousarray(ids, np.int64), np.ascontiguousarray(others, np.int64))


@compiled
@entry(INTEGERS, INTEGERS)
def find_shared(ids: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`shared_rows`, for arrays of int64. Each search goes on from the last find, as the orders are alike."""
    rows, shared = np.empty(len(others), np.int64), np.empty(len(others), np.int64)
    count, row, newest = 0, 0, -1
    for each in ids:
        newest = max(newest, each)
    for other in range(len(others)):
        for _ in range(len(ids) if others[other] <= newest else 0):
            if ids[row] == others[other]:
                rows[count], shared[count] = row, other
                count += 1
                break
            row = row + 1 if row + 1 < len(ids) else 0
    return rows[:count], shared[:count]


@entry(*[INTEGERS] * 3, POINTS, POINTS, 0.0, 0)
def compare_rows(
    ids: np.ndarray,
    ages: np.ndarray,
    later_ids: np.ndarray,
    before: np.ndarray,
    now: np.ndarray,
    distance: float,
    min_age: int,
) -> tuple[int, int, int]:
    """`TrackState.count_near`."""
    rows, others = find_shared(ids, later_ids)
    count, near, newest = 0, 0, -1
    for k in range(len(rows)):
        row, other = rows[k], others[k]
        if ages[row] >= min_age:
            squared = (now[other, 0] - before[row, 0]) ** 2 + (now[other, 1] - before[row, 1]) ** 2
            count, near, newest = count + 1, near + (squared < distance * distance), max(newest, ids[row])
    return count, near, newest


@entry(read_only(np.zeros(2, bool)), *[POINTS] * 4)
def spread_out(rows: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """The four columns [M, 2] in the `rows` [N] of zeros [4, N, 2]."""
    spread = np.zeros((4, len(rows), 2), np.float32)
    for index, column in enumerate((a, b, c, d)):
        taken = 0
        for row in range(len(rows)):
            if rows[row]:
                spread[index, row, 0], spread[index, row, 1] = column[taken, 0], column[taken, 1]
                taken += 1
    return spread

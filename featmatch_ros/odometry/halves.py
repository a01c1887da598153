"""Measures how far the halves of the view disagree about a step, which shows a calibration that is wrong.

With the right model of the cameras, the residuals are noise everywhere. With a wrong lens, a wrong kind of
depth or a wrong time, they pull the pose one way in the centre and the other way at the edges, or likewise
left and right, above and below, near and far. A half's pull is the way from the whole view's pose to its own:

    d = S sum(s J^T W e)

for the residuals e after the update, the parameters' covariance S, and s = 1 in that half and -1 in the other.
"""

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.algebra import dot, times, zeros
from featmatch_ros.odometry.bundle import LEFT_PLACES, RIGHT_PLACES, Bundle, depth_changes
from featmatch_ros.odometry.camera_model import PARAMETERS
from featmatch_ros.odometry.correction import INFLATION
from featmatch_ros.odometry.landmarks import Pairs, X, Y
from featmatch_ros.odometry.observations import COLUMNS, RESIDUAL, Rows

SPLITS = 5  # by x, y, x y, the radius and the depth


@compiled
def _sides(seen: np.ndarray, depths: np.ndarray, typical: float, used: np.ndarray) -> np.ndarray:
    """s [SPLITS, N], and 0 for a landmark that is not `used` [N]."""
    count, total = len(used), dot(used, used)
    centre_x, centre_y = dot(seen[X], used) / total, dot(seen[Y], used) / total
    sides = np.empty((SPLITS, count))
    for i in range(count):
        x, y = seen[X, i] - centre_x, seen[Y, i] - centre_y
        sides[0, i], sides[1, i], sides[2, i], sides[3, i], sides[4, i] = (
            x,
            y,
            x * y,
            x * x + y * y,
            depths[i],
        )
    radius = dot(sides[3], used) / total
    for split in range(SPLITS):
        middle = radius if split == 3 else typical if split == 4 else 0.0
        for i in range(count):
            sides[split, i] = used[i] if sides[split, i] > middle else -used[i]
    return sides


@compiled
def _add_scores(
    scores: np.ndarray,
    rows: Rows,
    weights: np.ndarray,
    places: np.ndarray,
    change: np.ndarray,
    in_depths: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Add one camera's sums of s J^T W e to `scores` [SPLITS, PARAMETERS]."""
    count, columns = len(in_depths), rows.columns
    errors, own = columns[RESIDUAL].copy(), np.empty(count)
    for k in range(1, COLUMNS):
        factor = change[places[k]]
        for i in range(2 * count):
            errors[i] -= factor * columns[k, i]
    for i in range(count):
        errors[i] -= rows.by_depth[i] * in_depths[i]
    for i in range(2 * count):
        errors[i] *= weights[i] / INFLATION
    for k in range(1, COLUMNS):
        for i in range(count):
            across = np.uint64(count + i)
            own[i] = columns[k, i] * errors[i] + columns[k, across] * errors[across]
        for split in range(SPLITS):
            scores[split, places[k]] += dot(sides[split], own)


@compiled
def pulls_of(
    pairs: Pairs, used: np.ndarray, bundle: Bundle, change: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """Each split's d [SPLITS, PARAMETERS], after a `change` [PARAMETERS] of the bundle's parameters."""
    sides = _sides(pairs.seen, bundle.moved[0], pairs.inverse_depth, used)
    scores, in_depths = zeros(SPLITS, PARAMETERS), depth_changes(bundle, change)
    _add_scores(scores, bundle.left, bundle.left_weights, LEFT_PLACES, change, in_depths, sides)
    _add_scores(scores, bundle.right, bundle.right_weights, RIGHT_PLACES, change, in_depths, sides)
    return times(scores, covariance)

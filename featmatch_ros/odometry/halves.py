"""Measures how far the halves of the view disagree about a step, which shows a calibration that is wrong.

With the right model of the cameras, the residuals are noise everywhere. With a wrong lens, a wrong kind of
depth or a wrong time, they pull the pose one way in the centre and the other way at the edges, or likewise
left and right, above and below, near and far. A half's pull is the way from the whole view's pose to its own:

    d = S sum(s J^T W e)

for the residuals e after the update, with s = 1 in that half and else -1. S is the parameters' covariance by
the images alone: an IMU resists each step's pull, but gives way to their sum through its biases.
Noise pulls anew at each keyframe and a misfit does not, so each pull is multiplied by the one before. The
root of that, less the step's own variance, is the disagreement. It is kept as a share of the steps' length.
"""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import dot, zeros
from featmatch_ros.odometry.bundle import LEFT_PLACES, RIGHT_PLACES, Bundle, depth_changes
from featmatch_ros.odometry.camera_model import PARAMETERS, POSE
from featmatch_ros.odometry.correction import INFLATION
from featmatch_ros.odometry.landmarks import INVERSE_DEPTH, VARIANCE, Head, Pairs, X, Y
from featmatch_ros.odometry.observations import COLUMNS, RESIDUAL, Rows
from featmatch_ros.odometry.status import Reason

SPLITS = 5  # by x, y, x y, the radius and the depth
# A head's `halves`: the last step's length and sigma, the shares' weighted sums, and the last pulls.
LENGTH, SIGMA, WEIGHT, SQUARES, OVER_USUAL, OVER_LIMIT, PULLS = range(7)
HALVES_SIZE = PULLS + 3 * SPLITS
UNSEEN = 2.0  # the error for each share of disagreement: both halves share the larger part of a misfit
SAME_DEPTH = 0.15  # of the typical inverse depth
VAGUE = 0.2  # a step whose sigma is this share of its length counts half
USUAL = 0.02  # the share that a good calibration seldom exceeds, and that the usual errors cover
LIMIT = 0.15  # beyond this the pose may be off by all of its way
KEYFRAMES = 50  # that are remembered


@compiled
def _sides(pairs: Pairs, used: np.ndarray) -> np.ndarray:
    """s [SPLITS, N], less its mean so that an aid's pull on all cancels; 0 for those not `used` [N].

    A depth near the typical one is on neither side. On a wall, that split would sort them by their noise.
    """
    known, seen, count, total = pairs.known, pairs.seen, len(used), dot(used, used)
    centre_x, centre_y = dot(seen[X], used) / total, dot(seen[Y], used) / total
    sides = np.empty((SPLITS, count))
    for i in range(count):
        x, y = seen[X, i] - centre_x, seen[Y, i] - centre_y
        nearer = known[INVERSE_DEPTH, i] - pairs.inverse_depth
        is_apart = nearer**2 > (SAME_DEPTH * pairs.inverse_depth) ** 2 + 4 * known[VARIANCE, i]
        sides[0, i], sides[1, i], sides[2, i], sides[3, i] = x, y, x * y, x * x + y * y
        sides[4, i] = nearer * is_apart
    radius = dot(sides[3], used) / total
    for split in range(SPLITS):
        middle = radius if split == 3 else 0.0
        for i in range(count):
            sides[split, i] = 1.0 * (sides[split, i] > middle) - 1.0 * (sides[split, i] < middle)
        mean = dot(sides[split], used) / total
        for i in range(count):
            sides[split, i] = (sides[split, i] - mean) * used[i]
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
def compare_halves(
    head: Head, pairs: Pairs, used: np.ndarray, bundle: Bundle, change: np.ndarray, covariance: np.ndarray
) -> None:
    """Add the head's `step` to its record. `change` [PARAMETERS] leads from the bundle to the filter."""
    sides = _sides(pairs, used)
    scores, in_depths = zeros(SPLITS, PARAMETERS), depth_changes(bundle, change)
    _add_scores(scores, bundle.left, bundle.left_weights, LEFT_PLACES, change, in_depths, sides)
    _add_scores(scores, bundle.right, bundle.right_weights, RIGHT_PLACES, change, in_depths, sides)
    record, product = head.halves, 0.0
    for split in range(SPLITS):
        for i in range(3):
            pull, place = dot(scores[split], covariance[POSE + i]), PULLS + 3 * split + i
            product += pull * record[place]
            record[place] = pull
    length = math.sqrt(head.step[0, 3] ** 2 + head.step[1, 3] ** 2 + head.step[2, 3] ** 2)
    sigma = math.sqrt(max(covariance[0, 0] + covariance[1, 1] + covariance[2, 2], 0.0))
    lengths, variance = length * record[LENGTH], sigma * record[SIGMA]
    record[LENGTH], record[SIGMA] = length, sigma
    if lengths > 0.0:
        square = min(max((product - variance) / lengths, -1.0), 1.0)
        weight = lengths / (lengths + variance / VAGUE**2)
        kept = 1.0 - weight / KEYFRAMES
        record[WEIGHT] = kept * record[WEIGHT] + weight
        record[SQUARES] = kept * record[SQUARES] + weight * square
        record[OVER_USUAL] = kept * record[OVER_USUAL] + weight * (square > USUAL**2)
        record[OVER_LIMIT] = kept * record[OVER_LIMIT] + weight * (square > LIMIT**2)


def verdict_of(record: np.ndarray) -> tuple[float, Reason | None]:
    """The share by which the motion may be off, beyond the usual, and the verdict of most steps."""
    weight, squares, over_usual, over_limit = record[WEIGHT:PULLS].tolist()
    share = UNSEEN * math.sqrt(max(squares / (weight + 1.0) - USUAL**2, 0.0))
    majority = weight / 2 + 1.0
    share *= min(max(over_usual - 1.0, 0.0) / (weight / 2 + 1e-9), 1.0)  # odd steps are no fault of a lens
    if over_usual < majority:
        return share, None
    return max(share, USUAL), Reason.MISFIT if over_limit < majority else Reason.NO_FIT

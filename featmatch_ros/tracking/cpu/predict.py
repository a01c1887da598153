"""Predicts where each point goes, and how its surroundings stretch, from the matches around it."""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled, entry, native, read_only
from featmatch_ros.geometry.small import median_of
from featmatch_ros.tracking.config import PredictTuning
from featmatch_ros.tracking.rows import POINTS, packed

# Examples for the compiler.
IMAGE, WARPS = read_only(np.zeros((2, 2), np.uint8)), read_only(np.zeros((2, 2, 2), np.float32))


class Prediction(NamedTuple):
    """A local affine motion per point: an offset d from it in one image becomes `warps` d in the other."""

    points: np.ndarray  # [N, 2]
    warps: np.ndarray  # [N, 2, 2]


def predict(points: np.ndarray, starts: np.ndarray, ends: np.ndarray, tuning: PredictTuning) -> Prediction:
    """Fits an affine motion to the matches `starts` -> `ends` [M, 2] around each point [N, 2].

    Two rounds of reweighting, from the median flow, discount the matches that disagree.
    """
    if not len(starts):
        return Prediction(points, np.tile(np.eye(2, dtype=np.float32), (len(points), 1, 1)))
    return Prediction(*native(predict_all)(packed(points), packed(starts), packed(ends), tuning))


@entry(POINTS, POINTS, POINTS, PredictTuning())
def predict_all(
    points: np.ndarray, starts: np.ndarray, ends: np.ndarray, tuning: PredictTuning
) -> tuple[np.ndarray, np.ndarray]:
    """`predict`, for arrays of float32 and at least one match."""
    predicted, warps = np.empty((len(points), 2), np.float32), np.empty((len(points), 2, 2), np.float32)
    count = min(tuning.neighbours, len(starts))
    nearest, distances = np.zeros(count, np.int64), np.empty(count, np.float32)
    offsets, flows = np.empty((2, count), np.float32), np.empty((2, count), np.float32)
    residuals, weights = np.empty((2, count), np.float32), np.empty(count, np.float32)
    for i in range(len(points)):
        _find_nearest(points[i], starts, nearest, distances)
        for axis in range(2):
            for k in range(count):
                offsets[axis, k] = starts[nearest[k], axis] - points[i, axis]
                flows[axis, k] = ends[nearest[k], axis] - starts[nearest[k], axis]
            middle = median_of(flows[axis], count)
            for k in range(count):
                residuals[axis, k] = flows[axis, k] - middle
        for stretch in (tuning.initial_stretch, 0.0):
            heaviest = 0.0
            for k in range(count):
                closeness = 1 / (1 + (distances[k] / (distances[count - 1] / 2 + 1)) ** 2)
                tolerance = tuning.tolerance + stretch * distances[k]
                weights[k] = closeness / (1 + (residuals[0, k] ** 2 + residuals[1, k] ** 2) / tolerance**2)
                heaviest = max(heaviest, weights[k])
            _fit_affine(offsets, flows, weights, tuning.ridge * heaviest, predicted[i], warps[i], residuals)

        # A match of its own that leaves its neighbours shows a point at another depth, and overrules them.
        overrules = distances[0] < tuning.own_match < math.hypot(residuals[0, 0], residuals[1, 0])
        for axis in range(2):
            predicted[i, axis] += points[i, axis] + (residuals[axis, 0] if overrules else 0)
            for by in range(2):
                bounded = min(max(warps[i, axis, by], -tuning.max_stretch), tuning.max_stretch)
                warps[i, axis, by] = bounded + (axis == by)
    return predicted, warps


@compiled
def _find_nearest(point: np.ndarray, others: np.ndarray, nearest: np.ndarray, distances: np.ndarray) -> None:
    """Fill in the indices [K] of the others that are nearest to the point, nearest first, and how far."""
    last = len(nearest) - 1
    for k in range(last + 1):
        distances[k] = math.inf
    for other in range(len(others)):
        squared = (others[other, 0] - point[0]) ** 2 + (others[other, 1] - point[1]) ** 2
        if squared < distances[last]:
            k = last
            while k > 0 and distances[k - 1] > squared:
                nearest[k], distances[k] = nearest[k - 1], distances[k - 1]
                k -= 1
            nearest[k], distances[k] = other, squared
    for k in range(last + 1):
        distances[k] = math.sqrt(distances[k])


@compiled
def _fit_affine(
    offsets: np.ndarray,
    flows: np.ndarray,
    weights: np.ndarray,
    ridge: float,
    flow: np.ndarray,
    jacobian: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Weighted ridge regression of the neighbours' flows f on their offsets d, both [2, K].

    It minimises sum w |f - flow - jacobian d|^2 + ridge |jacobian|^2. With d and f centred on their weighted
    means, jacobian' = (sum w d d' + ridge I)^-1 sum w d f', and flow = mean f - jacobian mean d.
    """
    count = len(weights)
    total = mean_x = mean_y = 0.0
    for k in range(count):
        total += weights[k]
        mean_x += weights[k] * offsets[0, k]
        mean_y += weights[k] * offsets[1, k]
    mean_x, mean_y = mean_x / total, mean_y / total
    for axis in range(2):
        xx, xy, yy, mean, with_x, with_y = ridge, 0.0, ridge, 0.0, 0.0, 0.0
        for k in range(count):
            x, y, weight = offsets[0, k] - mean_x, offsets[1, k] - mean_y, weights[k]
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            mean += weight * flows[axis, k] / total
            with_x, with_y = with_x + weight * x * flows[axis, k], with_y + weight * y * flows[axis, k]
        by_x = jacobian[axis, 0] = (yy * with_x - xy * with_y) / (xx * yy - xy * xy)
        by_y = jacobian[axis, 1] = (xx * with_y - xy * with_x) / (xx * yy - xy * xy)
        flow[axis] = mean - mean_x * by_x - mean_y * by_y
        for k in range(count):
            residuals[axis, k] = flows[axis, k] - flow[axis] - offsets[0, k] * by_x - offsets[1, k] * by_y

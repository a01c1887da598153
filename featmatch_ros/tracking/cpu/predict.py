"""Predicts where each point goes, and how its surroundings stretch, from the matches around it."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.two_view import median
from featmatch_ros.tracking.config import PredictTuning
from featmatch_ros.tracking.spacing import nearest


class Prediction(NamedTuple):
    """A local affine motion per point: an offset d from it in one image becomes `warps` d in the other."""

    points: np.ndarray  # [N, 2]
    warps: np.ndarray  # [N, 2, 2]


class _AffineFit(NamedTuple):
    flow: np.ndarray  # [2, N], at the point itself
    jacobian: np.ndarray  # [2, 2, N]: the flow's derivatives by x, and then by y
    residuals: np.ndarray  # [2, K, N]


def _fit_affine(samples: np.ndarray, weights: np.ndarray, ridge: float) -> _AffineFit:
    """Weighted ridge regression of K flows on their offsets, for N points at once.

    `samples` [4, K, N] are each neighbour's offset d = (x, y) from the point and its flow f = (u, v).
    It minimises sum w |f - f0 - J' d|^2 + ridge |J|^2. With d and f centred on their weighted means,
    J = (sum w d d' + ridge I)^-1 sum w d f', and f0 = mean f - J' mean d.
    """
    mean = (samples * weights).sum(1) / weights.sum(0)
    centred = samples - mean[:, None]
    with_x, with_y = np.einsum("akn,bkn->abn", centred[:2] * weights, centred)
    xx = with_x[0] + ridge
    xy = with_x[1]
    yy = with_y[1] + ridge
    determinant = xx * yy - xy * xy
    by_x = (yy * with_x[2:] - xy * with_y[2:]) / determinant
    by_y = (xx * with_y[2:] - xy * with_x[2:]) / determinant
    flow = mean[2:] - mean[0] * by_x - mean[1] * by_y
    residuals = centred[2:] - centred[0] * by_x[:, None] - centred[1] * by_y[:, None]
    return _AffineFit(flow, np.array([by_x, by_y]), residuals)


def predict(points: np.ndarray, starts: np.ndarray, ends: np.ndarray, tuning: PredictTuning) -> Prediction:
    """Fits an affine motion to the matches `starts` -> `ends` [M, 2] around each point [N, 2].

    Two rounds of reweighting, from the median flow, discount the matches that disagree.
    """
    identity = np.eye(2, dtype=np.float32)
    if not len(starts):
        return Prediction(points, np.tile(identity, (len(points), 1, 1)))
    samples = np.concatenate([starts.T, (ends - starts).T])
    samples = samples.take(nearest(points, starts, tuning.neighbours), 1)
    samples[:2] -= points.T[:, None]
    distances = np.sqrt(samples[0] ** 2 + samples[1] ** 2)
    closeness = 1 / (1 + (distances / (distances[-1] / 2 + 1)) ** 2)

    residuals = samples[2:] - median(samples[2:], axis=1)[:, None]
    for tolerance in (tuning.tolerance + tuning.initial_stretch * distances, tuning.tolerance):
        weights = closeness / (1 + (residuals[0] ** 2 + residuals[1] ** 2) / tolerance**2)
        flow, jacobian, residuals = _fit_affine(samples, weights / weights.max(0), tuning.ridge)

    # A match of its own that leaves its neighbours shows a point at another depth, and overrules them.
    own_residual = residuals[:, 0]
    overrules = (distances[0] < tuning.own_match) & (np.hypot(*own_residual) > tuning.own_match)
    flow = flow + own_residual * overrules
    warps = jacobian.clip(-tuning.max_stretch, tuning.max_stretch).T + identity
    return Prediction(points + flow.T, warps)

"""Decides which of the rigid motions in view is the scene's, and so which landmarks are outliers.

Each landmark has a weight: its share of a cell of the view's volume, so that texture gains an object nothing,
times its trust. What moves is in front of the scene, so near landmarks get no more leverage than far ones.
The first hypothesis is the robust fit nearest the prediction, or after a gap that from PnP if it is likelier.
Unless it explains most of the weight, RANSAC looks for others among the rest, and the weight that each
explains decides, together with the prediction.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    dot,
    identity,
    quantile,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.hypotheses import (
    Hypothesis,
    Problem,
    fit,
    nis_of,
    normalised,
    search,
    start_of,
    support,
)
from featmatch_ros.odometry.landmarks import (
    HAS_DISPARITY,
    INVERSE_DEPTH,
    IS_KNOWN,
    IS_RANGED,
    TRUST,
    X,
    Y,
)
from featmatch_ros.odometry.lie import difference

CELLS, LAYERS = 6, 12  # along each side of the view; and in depth, an octave each
FAR = 0.02  # the inverse depth beyond which all is one layer
NEW, MOVING = 0.5, 0.1  # the weights of a new landmark and of one that has moved, where a proven one has 1
CLEAR_SHARE = 0.7  # of the weight; with more, no rival is looked for
MIN_SHARE = 0.25  # and with less, no motion stands
TIGHT = 1 / 3  # of the gate: what a true motion passes, and a compromise does not
MIN_SPREAD = 0.01  # of the view; tracks that are all in one spot locate nothing
STRAY = 0.03  # of the weight: what any motion may get by chance
EVIDENCE = 6.0  # the log-likelihood of e times as much weight; a rival within half of it may be the scene


class Selection(NamedTuple):
    """The scene's motion."""

    pose: np.ndarray
    agrees: np.ndarray  # [N]: 1 or 0, whether trusted or not
    used: np.ndarray  # [N]: 1 for those that agree and may measure the pose
    rival: np.ndarray  # [6]: the way to another pose that may as well be the true one, or 0
    ambiguity: np.ndarray  # [6]: and to one that most inliers suit as well, as when a near thing creeps


@compiled
def weigh(known: np.ndarray, seen: np.ndarray, config: OdometryConfig) -> np.ndarray:
    """The landmarks' weights [N], which sum to 1. A new one among movers is marked as a mover.

    Without a range, a point that rides with the camera passes for one at infinity. So it counts only while
    too few have one.
    """
    count = seen.shape[1]
    cells = np.zeros(count, np.int64)
    left, right, top, bottom = 1.0, -1.0, 1.0, -1.0
    across, down = np.empty(count), np.empty(count)
    ranged = 0.0
    for i in range(count):
        across[i], down[i] = seen[X, i] / (1.5 + abs(seen[X, i])), seen[Y, i] / (1.5 + abs(seen[Y, i]))
        left, right, top, bottom = (
            min(left, across[i]),
            max(right, across[i]),
            min(top, down[i]),
            max(bottom, down[i]),
        )
        ranged += known[IS_RANGED, i] * seen[HAS_DISPARITY, i] * (known[TRUST, i] >= 0)
    is_spread = max(right - left, bottom - top) > MIN_SPREAD
    members, trust = np.zeros(CELLS * CELLS * LAYERS), np.zeros(CELLS * CELLS * LAYERS)
    weights = np.zeros(count)
    for i in range(count):
        if is_spread and seen[IS_KNOWN, i] and (known[IS_RANGED, i] or ranged < 2 * config.min_inliers):
            column = int(CELLS * (across[i] - left) / (right - left + 1e-6))
            row = int(CELLS * (down[i] - top) / (bottom - top + 1e-6))
            layer, bound = 0, FAR
            while known[INVERSE_DEPTH, i] > bound and layer < LAYERS - 1:
                layer, bound = layer + 1, 2 * bound
            cells[i] = (layer * CELLS + row) * CELLS + column
            weights[i] = 1.0
            members[cells[i]] += 1.0
            trust[cells[i]] += known[TRUST, i]
    total = 1e-9
    for i in range(count):
        if weights[i]:
            if known[TRUST, i] == 0.0 and trust[cells[i]] < -members[cells[i]]:
                known[TRUST, i] = -1.0
            weights[i] = (1.0 if known[TRUST, i] > 0 else NEW if known[TRUST, i] == 0 else MOVING) / members[
                cells[i]
            ]
            total += weights[i]
    for i in range(count):
        weights[i] /= total
    return weights


@compiled
def _limit(hypothesis: Hypothesis, weights: np.ndarray, sigma: float, config: OdometryConfig) -> float:
    """The gate, widened where blur makes even the best quarter of the landmarks miss."""
    ratio = quantile(hypothesis.chi_square, weights, 0.25) / 0.575
    return config.gate * max(min(ratio, (config.max_noise / sigma) ** 2), 1.0)


@compiled
def _first_fit(problem: Problem, leverage: np.ndarray, starts: np.ndarray, gate: float) -> Hypothesis:
    """The fit from the prediction, or a likelier one from one of the `starts` [K, 4, 4]."""
    best, best_evidence = Hypothesis(problem.predicted, leverage), -np.inf
    weights = normalised(leverage)
    for number in range(len(starts) + 1):
        tried = fit(problem, starts[number - 1] if number else start_of(problem), weights, 12, gate)
        if not len(starts):
            return tried
        explained = support(tried, weights, 4 * gate) + STRAY * dot(weights, np.ones(len(weights)))
        evidence = EVIDENCE * math.log(explained + 1e-9) - nis_of(problem, tried, gate) / 2
        if not evidence <= best_evidence:
            best, best_evidence = tried, evidence
    return best


@compiled
def select(problem: Problem, starts: np.ndarray, config: OdometryConfig) -> Selection:
    """No landmark is used if no motion has enough support. It may change the landmarks' trust."""
    known, count = problem.known, len(problem.slack)
    weights = weigh(known, problem.seen, config)
    background = max(quantile(known[INVERSE_DEPTH], weights, 0.3), FAR)
    leverage = np.empty(count)
    for i in range(count):
        leverage[i] = weights[i] * (background / max(known[INVERSE_DEPTH, i], background)) ** 2
    best = _first_fit(problem, leverage, starts, config.gate)
    limit = _limit(best, weights, problem.sigma, config)
    rival, ambiguity = np.zeros(6), np.zeros(6)
    was_contested = False

    # A fit with far more noise than usual may be a compromise between two motions.
    if support(best, weights, config.gate * 2) < CLEAR_SHARE:
        rest = leverage.copy()
        for i in range(count):
            rest[i] *= best.chi_square[i] > config.gate
        other = search(problem, rest, config.gate, config.gate)
        limit = min(limit, _limit(other, weights, problem.sigma, config))
        if support(best, weights, limit * TIGHT) < MIN_SHARE:
            for i in range(count):
                rest[i] = leverage[i] * (other.chi_square[i] > limit)
            best = search(problem, rest, limit, config.gate)

        # The landmarks that suit both motions say nothing about which is the scene's.
        own, others = np.zeros(count), np.zeros(count)
        for i in range(count):
            own[i] = best.chi_square[i] < limit and other.chi_square[i] > 4 * limit
            others[i] = other.chi_square[i] < limit and best.chi_square[i] > 4 * limit
        if support(other, weights, limit) >= MIN_SHARE / 2:
            stray = STRAY * dot(leverage, np.ones(count))
            margin = EVIDENCE * math.log((dot(own, leverage) + stray) / (dot(others, leverage) + stray))
            margin += (nis_of(problem, other, config.gate) - nis_of(problem, best, config.gate)) / 2
            if margin < 0 or support(best, weights, limit) < MIN_SHARE / 2:
                best, other, own, others = other, best, others, own
            losers = 0
            for i in range(count):
                losers += others[i] * weights[i] > 0 and known[TRUST, i] >= 0
            was_contested = losers >= config.min_inliers
            if was_contested and (abs(margin) < EVIDENCE / 2 or dot(own, known[TRUST]) < 0):
                rival = difference(best.pose, other.pose)
            elif not was_contested and support(other, weights, limit * TIGHT) > 2 * MIN_SHARE:
                ambiguity = difference(best.pose, other.pose)

    # While a thing creeps before a camera at rest, the fit is a compromise or its own, and passes the gate.
    tight = support(best, weights, limit * TIGHT)
    if not was_contested and tight < CLEAR_SHARE:
        still = fit(problem, identity(4), leverage, 0, config.gate)
        if support(still, weights, limit * TIGHT) > max(tight, 2 * MIN_SHARE):
            best, ambiguity = still, difference(still.pose, best.pose)

    agrees, used = np.zeros(count), np.zeros(count)
    for i in range(count):
        agrees[i] = problem.seen[IS_KNOWN, i] * (best.chi_square[i] < limit)
        used[i] = agrees[i] * (weights[i] > 0) * (known[TRUST, i] >= 0)
    if was_contested and dot(agrees, known[TRUST]) < 0:  # supposed movers have beaten the supposed scene
        for i in range(count):
            known[TRUST, i] = 0.0
            used[i] = agrees[i] * (weights[i] > 0)
    elif dot(agrees, known[TRUST]) < 0 and dot(used, known[TRUST]) < config.min_inliers:
        for i in range(count):  # only newcomers hold this motion for the scene's, and known movers share it
            known[TRUST, i] = -1.0 if used[i] else known[TRUST, i]
            used[i] = 0.0
    if dot(used, used) < config.min_inliers or dot(used, weights) < MIN_SHARE:
        used[:] = 0.0
    return Selection(best.pose, agrees, used, rival, ambiguity)

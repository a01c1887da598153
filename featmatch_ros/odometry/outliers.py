"""Decides which of the rigid motions in view is the scene's, and so which landmarks are outliers.

Each landmark has a weight: its share of a cell of the view's volume, so that texture gains an object nothing,
times its trust. What moves is in front of the scene, so near landmarks get no more leverage than far ones.
The first hypothesis is the robust fit nearest the prediction. Unless that explains most of the weight, RANSAC
looks for others among the rest, and the weight that each explains decides, together with the prediction.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.algebra import (
    add_block,
    add_gram,
    add_to,
    apply,
    block_of,
    dot,
    identity,
    quantile,
    scaled,
    solve,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import LATENTS
from featmatch_ros.odometry.landmarks import (
    HAS_DISPARITY,
    INVERSE_DEPTH,
    IS_KNOWN,
    IS_RANGED,
    LOADINGS,
    TRUST,
    VARIANCE,
    X,
    Y,
)
from featmatch_ros.odometry.lie import difference, inverse, perturbed, stretched, translation_of
from featmatch_ros.odometry.observations import FURTHER, RESIDUAL, left_rows

STUDENT = 3.0  # the degrees of freedom of the landmarks' noise
MEDIAN_CHI_SQUARE = 1.386  # of two degrees of freedom
CELLS, LAYERS = 6, 12  # along each side of the view; and in depth, an octave each
FAR = 0.02  # the inverse depth beyond which all is one layer
NEW, MOVING = 0.5, 0.1  # the weights of a new landmark and of one that has moved, where a proven one has 1
CLEAR_SHARE, MIN_SHARE = (
    0.7,
    0.25,
)  # of the weight: with more no rival is looked for, and with less none stands
LOST_ATTITUDE = 1.0  # radians, as a sigma
TIGHT = 1 / 3  # of the gate: what a true motion passes, and a compromise does not
MIN_SPREAD = 0.01  # of the view; tracks that are all in one spot locate nothing
MAX_STEP = 0.3  # radians by which a step may move the view, where the Jacobians still hold
SAMPLES, SAMPLE_SIZE = 24, 4
EVIDENCE = 6.0  # the log-likelihood of e times as much weight; a rival within half of it may be the scene


class Problem(NamedTuple):
    """A frame's left observations, and the prediction."""

    known: np.ndarray  # [LANDMARK_ROWS, N]
    seen: np.ndarray  # [OBSERVATION_ROWS, N]
    slack: np.ndarray  # [N], as for `left_rows`
    skew: np.ndarray  # [3]
    sigma: float  # pixels
    inverse_depth: float  # the scene's typical one
    predicted: np.ndarray  # [4, 4], keyframe from camera
    information: np.ndarray  # [6, 6], the prediction's


class Hypothesis(NamedTuple):
    """A motion, and how each landmark agrees with it."""

    pose: np.ndarray  # [4, 4], keyframe from camera
    chi_square: np.ndarray  # [N]


class Selection(NamedTuple):
    """The scene's motion."""

    pose: np.ndarray
    agrees: np.ndarray  # [N]: 1 or 0, whether trusted or not
    used: np.ndarray  # [N]: 1 for those that agree and may measure the pose
    rival: np.ndarray  # [6]: the way to another pose that may as well be the true one, or 0
    ambiguity: np.ndarray  # [6]: and to one that most inliers suit as well, as when a near thing creeps


@compiled
def fit(problem: Problem, start: np.ndarray, weights: np.ndarray, steps: int, gate: float) -> Hypothesis:
    """Gauss-Newton under Student's t, whose scale follows the median residual down from a distant start.

    The prediction holds what no landmark observes, and gives way where it is contradicted.
    """
    count = len(weights)
    pose, chi_square, row_weights = start, np.empty(count), np.empty(2 * count)
    places = np.arange(FURTHER)
    is_settled, scale = False, np.inf
    for step in range(steps + 1):
        rows, _ = left_rows(
            problem.known,
            problem.seen,
            inverse(pose),
            problem.skew,
            problem.known[INVERSE_DEPTH],
            problem.slack,
        )
        residuals = rows.columns[RESIDUAL]
        for i in range(count):
            row_weights[count + i] = 1.0 / problem.sigma**2
            row_weights[i] = row_weights[count + i] / (1.0 + problem.slack[i] * rows.by_depth[i] ** 2)
            chi_square[i] = (
                residuals[i] ** 2 * row_weights[i] + residuals[count + i] ** 2 * row_weights[count + i]
            )
        if is_settled or step == steps:
            break
        scale = max(quantile(chi_square, weights, 0.5) / MEDIAN_CHI_SQUARE, 1.0)
        for i in range(count):
            weight = weights[i] * (STUDENT + 2) / (STUDENT * scale + chi_square[i])
            row_weights[i] *= weight
            row_weights[count + i] *= weight
        normal = zeros(FURTHER, FURTHER)
        add_gram(normal, rows.columns, places, row_weights)
        information, gradient = block_of(normal, 1, 1, 6, 6), normal[RESIDUAL, 1:].copy()
        home = difference(pose, problem.predicted)
        pull = apply(problem.information, home)
        belief = 0.01 / (1.0 + dot(home, pull) / gate)
        add_block(information, 0, 0, problem.information, belief)
        add_to(gradient, pull, belief)
        change = solve(information, gradient)
        reach = math.sqrt(
            dot(change[:3], change[:3]) * problem.inverse_depth**2 + dot(change[3:], change[3:])
        )
        pose = perturbed(pose, scaled(change, MAX_STEP / max(reach, MAX_STEP)))
        is_settled = dot(change, gradient) < 0.3 * dot(weights, weights) ** 0.5 * count**0.5
    return Hypothesis(pose, chi_square)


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
def _support(hypothesis: Hypothesis, weights: np.ndarray, limit: float) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * max(1.0 - hypothesis.chi_square[i] / limit, 0.0)
    return total


@compiled
def _search(problem: Problem, weights: np.ndarray, limit: float, gate: float) -> Hypothesis:
    """The motion that explains most of the `weights`, by RANSAC. Its samples are evenly spread draws."""
    count = len(weights)
    known, seen = zeros(len(problem.known), SAMPLE_SIZE), zeros(len(problem.seen), SAMPLE_SIZE)
    sample = Problem(known, seen, np.zeros(SAMPLE_SIZE), *problem[3:])
    best = Hypothesis(problem.predicted, np.full(count, np.inf))
    total = dot(weights, np.ones(count))
    for attempt in range(SAMPLES):
        for member in range(SAMPLE_SIZE):
            draw = total * ((attempt + 1) * math.sqrt(member * (member + 1) + 2.0) % 1.0)
            index = 0
            while draw >= weights[index] and index < count - 1:
                draw -= weights[index]
                index += 1
            for row in range(len(known)):
                known[row, member] = problem.known[row, index]
            for row in range(len(seen)):
                seen[row, member] = problem.seen[row, index]
            sample.slack[member] = problem.slack[index]
        start = identity(4) if attempt % 2 else _start(problem)  # which may be far off
        pose = fit(sample, start, np.ones(SAMPLE_SIZE), 6, gate).pose
        tried = fit(problem, pose, weights, 0, gate)
        if _support(tried, weights, 4 * limit) > _support(best, weights, 4 * limit):
            best = tried
    followers = weights.copy()
    for i in range(count):
        followers[i] *= best.chi_square[i] < 4 * limit
    return fit(problem, best.pose, _normalised(followers), 6, gate)


@compiled
def _normalised(weights: np.ndarray) -> np.ndarray:
    """The weights as multiples of the largest."""
    largest = 1e-300
    for weight in weights:
        largest = max(largest, weight)
    result = np.zeros(len(weights))
    add_to(result, weights, 1.0 / largest)
    return result


@compiled
def _limit(hypothesis: Hypothesis, weights: np.ndarray, sigma: float, config: OdometryConfig) -> float:
    """The gate, widened where blur makes even the best quarter of the landmarks miss."""
    ratio = quantile(hypothesis.chi_square, weights, 0.25) / 0.575
    return config.gate * max(min(ratio, (config.max_noise / sigma) ** 2), 1.0)


@compiled
def _start(problem: Problem) -> np.ndarray:
    """The prediction, without a translation that is mere noise: unknown depths would follow its sign.

    One that has lost the attitude is worse than the keyframe, whose landmarks are evidently in view.
    """
    if problem.information[4, 4] < 1.0 / LOST_ATTITUDE**2:
        return identity(4)
    way = translation_of(problem.predicted)
    is_known = dot(way, apply(block_of(problem.information, 0, 0, 3, 3), way)) > 1.0
    return stretched(problem.predicted, 1.0 if is_known else 0.0)


@compiled
def select(problem: Problem, config: OdometryConfig) -> Selection:
    """No landmark is used if no motion has enough support. It may change the landmarks' trust."""
    known, count = problem.known, len(problem.slack)
    weights = weigh(known, problem.seen, config)
    background = max(quantile(known[INVERSE_DEPTH], weights, 0.3), FAR)
    leverage = np.empty(count)
    for i in range(count):
        leverage[i] = weights[i] * (background / max(known[INVERSE_DEPTH, i], background)) ** 2
    best = fit(problem, _start(problem), _normalised(leverage), 12, config.gate)
    limit = _limit(best, weights, problem.sigma, config)
    rival, ambiguity = np.zeros(6), np.zeros(6)
    was_contested = False

    # A fit with far more noise than usual may be a compromise between two motions.
    if _support(best, weights, config.gate * 2) < CLEAR_SHARE:
        rest = leverage.copy()
        for i in range(count):
            rest[i] *= best.chi_square[i] > config.gate
        other = _search(problem, rest, config.gate, config.gate)
        limit = min(limit, _limit(other, weights, problem.sigma, config))
        if _support(best, weights, limit * TIGHT) < MIN_SHARE:
            for i in range(count):
                rest[i] = leverage[i] * (other.chi_square[i] > limit)
            best = _search(problem, rest, limit, config.gate)

        # The landmarks that suit both motions say nothing about which is the scene's.
        own, others = np.zeros(count), np.zeros(count)
        for i in range(count):
            own[i] = best.chi_square[i] < limit and other.chi_square[i] > 4 * limit
            others[i] = other.chi_square[i] < limit and best.chi_square[i] > 4 * limit
        if _support(other, weights, limit) >= MIN_SHARE / 2:
            stray = 0.03 * dot(leverage, np.ones(count))  # what any motion may get by chance
            margin = EVIDENCE * math.log((dot(own, leverage) + stray) / (dot(others, leverage) + stray))
            margin += (_nis(problem, other, config.gate) - _nis(problem, best, config.gate)) / 2
            if margin < 0 or _support(best, weights, limit) < MIN_SHARE / 2:
                best, other, own, others = other, best, others, own
            losers = 0
            for i in range(count):
                losers += others[i] * weights[i] > 0 and known[TRUST, i] >= 0
            was_contested = losers >= config.min_inliers
            if was_contested and (abs(margin) < EVIDENCE / 2 or dot(own, known[TRUST]) < 0):
                rival = difference(best.pose, other.pose)
            elif not was_contested and _support(other, weights, limit * TIGHT) > 2 * MIN_SHARE:
                ambiguity = difference(best.pose, other.pose)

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


@compiled
def _nis(problem: Problem, hypothesis: Hypothesis, gate: float) -> float:
    """A hypothesis's chi-square under the prediction, which counts up to the gate."""
    error = difference(problem.predicted, hypothesis.pose)
    return min(dot(error, apply(problem.information, error)), gate)


@compiled
def slack_of(known: np.ndarray, sigma: float) -> np.ndarray:
    """Each inverse depth's whole variance [N], over that of a pixel."""
    slack = known[VARIANCE].copy()
    for i in range(len(slack)):
        for k in range(LATENTS):
            slack[i] += known[LOADINGS + k, i] ** 2
        slack[i] /= sigma**2
    return slack

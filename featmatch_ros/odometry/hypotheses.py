"""One rigid motion that a frame's left observations may show: a robust fit, and RANSAC on top of it."""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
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
from featmatch_ros.odometry.filter import LATENTS
from featmatch_ros.odometry.landmarks import (
    INVERSE_DEPTH,
    LOADINGS,
    VARIANCE,
)
from featmatch_ros.odometry.lie import difference, inverse, perturbed, stretched, translation_of
from featmatch_ros.odometry.observations import FURTHER, RESIDUAL, left_rows

STUDENT = 3.0  # the degrees of freedom of the landmarks' noise
MEDIAN_CHI_SQUARE = 1.386  # of two degrees of freedom
LOST_ATTITUDE = 1.0  # radians, as a sigma
MAX_STEP = 0.3  # radians by which a step may move the view, where the Jacobians still hold
SAMPLES, SAMPLE_SIZE = 24, 4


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
def support(hypothesis: Hypothesis, weights: np.ndarray, limit: float) -> float:
    """The weight that a hypothesis explains, each landmark's falling to 0 at the chi-square `limit`."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * max(1.0 - hypothesis.chi_square[i] / limit, 0.0)
    return total


@compiled
def search(problem: Problem, weights: np.ndarray, limit: float, gate: float) -> Hypothesis:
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
        start = identity(4) if attempt % 2 else start_of(problem)  # which may be far off
        pose = fit(sample, start, np.ones(SAMPLE_SIZE), 6, gate).pose
        tried = fit(problem, pose, weights, 0, gate)
        if support(tried, weights, 4 * limit) > support(best, weights, 4 * limit):
            best = tried
    followers = weights.copy()
    for i in range(count):
        followers[i] *= best.chi_square[i] < 4 * limit
    return fit(problem, best.pose, normalised(followers), 6, gate)


@compiled
def normalised(weights: np.ndarray) -> np.ndarray:
    """The weights as multiples of the largest."""
    largest = 1e-300
    for weight in weights:
        largest = max(largest, weight)
    result = np.zeros(len(weights))
    add_to(result, weights, 1.0 / largest)
    return result


@compiled
def start_of(problem: Problem) -> np.ndarray:
    """The prediction, without a translation that is mere noise: unknown depths would follow its sign.

    One that has lost the attitude is worse than the keyframe, whose landmarks are evidently in view.
    """
    if problem.information[4, 4] < 1.0 / LOST_ATTITUDE**2:
        return identity(4)
    way = translation_of(problem.predicted)
    is_known = dot(way, apply(block_of(problem.information, 0, 0, 3, 3), way)) > 1.0
    return stretched(problem.predicted, 1.0 if is_known else 0.0)


@compiled
def nis_of(problem: Problem, hypothesis: Hypothesis, gate: float) -> float:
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

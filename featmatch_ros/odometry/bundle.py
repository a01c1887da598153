"""Reduces a frame's observations to normal equations in the parameters of `camera_model`.

Each landmark has up to four residuals r - J dw - h drho, and a fifth from its depth's prior. The inverse
depths are eliminated by the Schur complement. One that is new, or that has disagreed, has no left residual
and next to no prior, so the same equations triangulate it.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import add_gram, add_to, dot, quantile, zeros
from featmatch_ros.odometry.camera_model import DEPTHS, PARAMETERS, POSE, RIGHT
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import LATENTS
from featmatch_ros.odometry.hypotheses import STUDENT
from featmatch_ros.odometry.landmarks import HAS_DISPARITY, HAS_RIGHT, INVERSE_DEPTH, LOADINGS, VARIANCE
from featmatch_ros.odometry.observations import RESIDUAL, Rows, left_rows, right_rows

MEDIAN_SQUARE = 0.455  # of a standard normal variable
# Across the epipolar lines lies the lens model's misfit, which is alike in all frames. At their full weight,
# those residuals would pass for a yaw of the right camera, and falsify every depth.
MISFIT = 10.0
# Where the columns of each camera's rows, and of the priors', belong. The residual comes last.
LEFT_PLACES = np.array([PARAMETERS, *range(POSE, RIGHT)])
RIGHT_PLACES = np.array([PARAMETERS, *range(RIGHT, DEPTHS), POSE + 2, POSE + 3, POSE + 4])
PRIOR_PLACES = np.array([PARAMETERS, *range(DEPTHS, PARAMETERS)])


class Bundle(NamedTuple):
    """The equations at one point."""

    normal: np.ndarray  # [PARAMETERS + 1, PARAMETERS + 1]: the information, and the gradient as its last row
    coupling: np.ndarray  # [PARAMETERS + 1, N]: drho = (its last row - the others times dw) * variances
    variances: np.ndarray  # [N], of the inverse depths for known parameters
    moved: np.ndarray  # [5, N], as from `left_rows`
    right_agrees: np.ndarray  # [N]: 1 or 0
    noise: np.ndarray  # [3] pixels in this frame, as in `Head`
    left: Rows
    left_weights: np.ndarray  # [2 N]
    right: Rows
    right_weights: np.ndarray


@compiled
def _sigma(squares: np.ndarray, weights: np.ndarray, usual: float, config: OdometryConfig) -> float:
    """What residuals' `squares` say of their noise. With too few it stays as `usual`."""
    if dot(weights, weights) < config.min_inliers:
        return usual
    return max(math.sqrt(quantile(squares, weights, 0.5) / MEDIAN_SQUARE), config.min_noise)


@compiled
def _scatter(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The squares about a robust mean. What all have in common is the right camera's pitch, and no noise."""
    squares, mean = np.empty(len(weights)), 0.0
    for step in range(3):
        for i in range(len(weights)):
            squares[i] = (residuals[i] - mean) ** 2
        if step < 2:
            scale, total, moment = 4 * quantile(squares, weights, 0.5), 1e-12, 0.0
            for i in range(len(weights)):
                weight = weights[i] / (scale + squares[i])
                total, moment = total + weight, moment + weight * residuals[i]
            mean = moment / total
    return squares


@compiled
def _add_coupling(coupling: np.ndarray, columns: np.ndarray, places: np.ndarray, factors: np.ndarray) -> None:
    for k in range(len(places)):
        place = places[k]
        for i in range(len(factors)):
            coupling[place, i] += columns[k, i] * factors[i]


@compiled
def reduce(
    known: np.ndarray,
    seen: np.ndarray,
    is_carried: np.ndarray,
    used: np.ndarray,
    depths: np.ndarray,
    camera_from_keyframe: np.ndarray,
    skew: np.ndarray,
    right_from_left: np.ndarray,
    latents: np.ndarray,
    usual: np.ndarray,
    min_disparity_noise: float,
    config: OdometryConfig,
) -> Bundle:
    """At the inverse `depths` [N]: in the keyframe where `is_carried` [N] is 1, and else in this frame.

    `latents` are the offsets from their mean, and `usual` is the head's noise.
    """
    count = len(depths)
    left, moved = left_rows(known, seen, camera_from_keyframe, skew, depths, np.zeros(count))
    for i in range(count):
        if not is_carried[i]:
            moved[0, i], moved[1, i], moved[2, i], moved[3, i], moved[4, i] = depths[i], 1.0, 0.0, 0.0, 0.0
    right = right_rows(seen, right_from_left, moved)
    priors = np.empty((1 + LATENTS, count))
    for i in range(count):
        priors[RESIDUAL, i] = known[INVERSE_DEPTH, i] - depths[i]
        for k in range(LATENTS):
            priors[RESIDUAL, i] += known[LOADINGS + k, i] * latents[k]
            priors[1 + k, i] = -known[LOADINGS + k, i]

    # The residuals across the lines show each camera's noise, whatever the depths are.
    in_left, in_right = left.columns[RESIDUAL], right.columns[RESIDUAL]
    squares, noise = np.empty(count), np.empty(3)
    for i in range(count):
        squares[i] = in_left[count + i] ** 2
    noise[0] = _sigma(squares, used, usual[0], config)
    scatter = _scatter(in_right[count:], seen[HAS_RIGHT])
    noise[2] = _sigma(scatter, seen[HAS_RIGHT], usual[2], config)

    # Each depth takes in its left observation, and the right one is judged against the result.
    left_weights, right_weights = np.empty(2 * count), np.empty(2 * count)
    prior_weights, information = np.empty(count), np.empty(count)
    innovations, spreads, checked = np.empty(count), np.empty(count), np.empty(count)
    variance = noise[0] ** 2
    for i in range(count):
        h, prior_weights[i] = left.by_depth[i], 1.0 / known[VARIANCE, i]
        innovation = in_left[i] - h * priors[RESIDUAL, i]
        chi_square = (
            innovation**2 / (variance + h * h * known[VARIANCE, i]) + in_left[count + i] ** 2 / variance
        )
        weight = is_carried[i] * (STUDENT + 2) / (STUDENT + chi_square) / variance
        left_weights[i] = left_weights[count + i] = weight
        information[i] = prior_weights[i] + weight * h * h
        change = (prior_weights[i] * priors[RESIDUAL, i] + weight * h * in_left[i]) / information[i]
        innovations[i] = (in_right[i] - right.by_depth[i] * change) ** 2
        spreads[i] = right.by_depth[i] ** 2 / information[i]
        squares[i] = innovations[i] * usual[1] ** 2 / (usual[1] ** 2 + spreads[i])
        checked[i] = used[i] * seen[HAS_DISPARITY, i]
    least = max(noise[2] * (dot(seen[HAS_RIGHT], seen[HAS_RIGHT]) > 0), min_disparity_noise)
    noise[1] = max(_sigma(squares, checked, usual[1], config), least)
    right_agrees, variances = np.empty(count), np.empty(count)
    for i in range(count):
        chi_square = innovations[i] / (noise[1] ** 2 + spreads[i])
        chi_square += seen[HAS_RIGHT, i] * scatter[i] / noise[2] ** 2
        right_agrees[i] = seen[HAS_DISPARITY, i] * (chi_square < 4 * config.gate)
        weight = right_agrees[i] * (STUDENT + 2) / (STUDENT + chi_square)
        right_weights[i] = weight / noise[1] ** 2
        right_weights[count + i] = seen[HAS_RIGHT, i] * weight / (MISFIT * noise[2]) ** 2
        variances[i] = 1.0 / (information[i] + right_weights[i] * right.by_depth[i] ** 2)

    coupling, factors = zeros(PARAMETERS + 1, count), np.empty(count)
    for i in range(count):
        factors[i] = left_weights[i] * left.by_depth[i]
    _add_coupling(coupling, left.columns, LEFT_PLACES, factors)
    for i in range(count):
        factors[i] = right_weights[i] * right.by_depth[i]
    _add_coupling(coupling, right.columns, RIGHT_PLACES, factors)
    _add_coupling(coupling, priors, PRIOR_PLACES, prior_weights)

    # A carried landmark that is not used learns its depth, and says nothing of the parameters.
    for i in range(count):
        counts = max(used[i], 1.0 - is_carried[i])
        left_weights[i] *= counts
        left_weights[count + i] *= counts
        right_weights[i] *= counts
        prior_weights[i] *= counts
        factors[i] = -variances[i] * counts
    normal = zeros(PARAMETERS + 1, PARAMETERS + 1)
    add_gram(normal, left.columns, LEFT_PLACES, left_weights)
    if dot(right_agrees, right_agrees):
        add_gram(normal, right.columns, RIGHT_PLACES, right_weights)
    add_gram(normal, priors, PRIOR_PLACES, prior_weights)
    add_gram(normal, coupling, np.arange(PARAMETERS + 1), factors)
    return Bundle(
        normal, coupling, variances, moved, right_agrees, noise, left, left_weights, right, right_weights
    )


@compiled
def depth_changes(bundle: Bundle, change: np.ndarray) -> np.ndarray:
    """What a `change` [PARAMETERS] adds to each inverse depth [N]."""
    changes = bundle.coupling[PARAMETERS].copy()
    for k in range(PARAMETERS):
        add_to(changes, bundle.coupling[k], -change[k])
    for i in range(len(changes)):
        changes[i] *= bundle.variances[i]
    return changes

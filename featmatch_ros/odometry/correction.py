"""The Kalman update by one head's normal equations.

The frame's parameters are w = J x + noise, of the covariance S. Their equations are a measurement U w = r of
unit noise. With C C^T = U S U^T + I, the gain of the state and the parameters together is

    Y = C^-1 U [J P, S]

Their correction is Y^T C^-1 r, and their covariance loses Y^T Y. Only the state's part of that is formed.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    add_product,
    add_to,
    apply,
    block_of,
    cholesky,
    forward,
    sandwich,
    scaled,
    times,
    transposed,
    whitened,
    zeros,
)
from featmatch_ros.odometry.camera_model import PARAMETERS, POSE
from featmatch_ros.odometry.filter import KEYFRAME, STEREO_ROTATION, Filter, replace_rows, row_of
from featmatch_ros.odometry.landmarks import Head

INFLATION = 1.5  # of a frame's covariance, since neighbouring tracks err alike
HOLDS = 3  # further rows of the gain, for `hold_calibration`


class Prior(NamedTuple):
    """The parameters before the frame is seen."""

    state_covariance: np.ndarray  # P [n, n]: the filter's own, or a copy that the gate has widened
    jacobian: np.ndarray  # J [PARAMETERS, n]
    noise: np.ndarray  # [PARAMETERS, PARAMETERS]
    cross: np.ndarray  # [J P, S] as [PARAMETERS, n + PARAMETERS]
    covariance: np.ndarray  # S


class Measurement(NamedTuple):
    """The parameters' offsets w from the prediction, seen as U w = r."""

    root: np.ndarray  # U [PARAMETERS, PARAMETERS]
    residual: np.ndarray  # r [PARAMETERS]


class Posterior(NamedTuple):
    """The update of the state, and after it of the parameters. The functions here change it in place."""

    gain: np.ndarray  # Y [PARAMETERS + HOLDS, n + PARAMETERS]
    correction: np.ndarray  # [n + PARAMETERS]


@compiled
def prior_of(state_covariance: np.ndarray, jacobian: np.ndarray, noise: np.ndarray) -> Prior:
    """For the `jacobian` and the `noise` of `camera_model.linearise`."""
    size = len(state_covariance)
    cross, covariance = zeros(PARAMETERS, size + PARAMETERS), noise.copy()
    add_product(cross, jacobian, state_covariance, False)
    add_product(covariance, jacobian, transposed(cross), False)
    add_block(cross, 0, size, covariance, 1.0)
    return Prior(state_covariance, jacobian, noise, cross, covariance)


@compiled
def measurement_of(normal: np.ndarray, offset: np.ndarray) -> Measurement:
    """For the `normal` equations of a bundle at an `offset` [PARAMETERS] from the prediction."""
    information = zeros(PARAMETERS, PARAMETERS)
    add_block(information, 0, 0, block_of(normal, 0, 0, PARAMETERS, PARAMETERS), 1.0 / INFLATION)
    lower = cholesky(information)
    root = transposed(lower)
    residual = forward(lower, scaled(normal[PARAMETERS][:PARAMETERS], 1.0 / INFLATION))
    add_to(residual, apply(root, offset), 1.0)
    return Measurement(root, residual)


@compiled
def innovation_of(measurement: Measurement, prior: Prior) -> Measurement:
    """C^-1 U and C^-1 r: the measurement, scaled so that its innovation has unit covariance."""
    covariance = sandwich(measurement.root, prior.covariance)
    add_diagonal(covariance, 0, 0, PARAMETERS, 1.0)
    lower = cholesky(covariance)
    return Measurement(whitened(lower, measurement.root), forward(lower, measurement.residual))


@compiled
def posterior_of(innovation: Measurement, prior: Prior) -> Posterior:
    """It leaves the filter as it is."""
    gain, correction = zeros(PARAMETERS + HOLDS, prior.cross.shape[1]), np.zeros(prior.cross.shape[1])
    add_product(gain, innovation.root, prior.cross, False)
    for k in range(PARAMETERS):
        add_to(correction, gain[k], innovation.residual[k])
    return Posterior(gain, correction)


@compiled
def variance_after(prior: Prior, posterior: Posterior, row: int) -> float:
    """That of a row of the state."""
    variance = prior.state_covariance[row, row]
    for k in range(len(posterior.gain)):
        variance -= posterior.gain[k, row] ** 2
    return float(variance)


@compiled
def parameters_covariance(prior: Prior, posterior: Posterior) -> np.ndarray:
    """S [PARAMETERS, PARAMETERS] after the update."""
    gain = block_of(posterior.gain, 0, len(prior.state_covariance), len(posterior.gain), PARAMETERS)
    covariance = prior.covariance.copy()
    add_block(covariance, 0, 0, times(transposed(gain), gain), -1.0)
    return covariance


@compiled
def unaided_covariance(measurement: Measurement, prior: Prior) -> np.ndarray:
    """The same as it would be if nothing had predicted the pose."""
    covariance = prior.covariance.copy()
    add_diagonal(covariance, POSE, POSE, 6, 1.0)
    vague = Prior(prior.state_covariance, prior.jacobian, prior.noise, prior.cross, covariance)
    gain = times(innovation_of(measurement, vague).root, covariance)
    add_block(covariance, 0, 0, times(transposed(gain), gain), -1.0)
    return covariance


@compiled
def hold_calibration(state: Filter, head: Head, prior: Prior, posterior: Posterior) -> None:
    """Keep a good calibration from being spoilt by the lenses' misfit, which every frame repeats.

    The misfit mimics a rotation of about its own size. So the prior is repeated with each frame too,
    under Cauchy's tails so that it lets go of a camera that has truly turned.
    """
    first, size = row_of(KEYFRAME + head.number) + STEREO_ROTATION, len(state.mean)
    gain, correction = posterior
    misfit, weights = (head.noise[2] / head.focal) ** 2, np.empty(HOLDS)
    for k in range(HOLDS):
        row = first + k
        information = max(1.0 / variance_after(prior, posterior, row) - 1.0 / state.covariance[row, row], 0.0)
        angle = state.mean[row] + correction[row]
        weights[k] = information * misfit / (misfit + angle**2)
    for k in range(HOLDS):  # each is a scalar update, by its row of the covariance so far
        row, own = first + k, gain[PARAMETERS + k]
        add_to(own, prior.state_covariance[row], 1.0)
        for j in range(PARAMETERS):
            own[size + j] = prior.cross[j, row]
        for j in range(PARAMETERS + k):
            add_to(own, gain[j], -gain[j, row])
        factor = math.sqrt(weights[k] / (1.0 + weights[k] * max(own[row], 0.0)))
        add_to(correction, own, -(factor**2) * (state.mean[row] + correction[row]))
        for j in range(len(own)):
            own[j] *= factor


@compiled
def redefine(prior: Prior, posterior: Posterior, first: int, combination: np.ndarray) -> None:
    """K rows of the state, from the `first` on, become a `combination` [K, n + PARAMETERS] of all errors."""
    size, count = len(prior.state_covariance), len(combination)
    of_parameters, jacobian = (
        block_of(combination, 0, size, count, PARAMETERS),
        block_of(combination, 0, 0, count, size),
    )
    add_product(jacobian, of_parameters, prior.jacobian, False)
    rows = np.arange(first, first + count)
    replace_rows(prior.state_covariance, rows, jacobian, sandwich(of_parameters, prior.noise))
    own = times(combination, transposed(posterior.gain))
    for k in range(len(posterior.gain)):
        for i in range(count):
            posterior.gain[k, np.uint64(first + i)] = own[i, k]

"""Tests a frame against the prediction, and lets the prediction give way where it is contradicted.

Each suspect is a direction G in the errors: the body has moved otherwise than predicted, or turned otherwise,
or the right camera has been knocked. With the measurement U w = r and its innovation's covariance C C^T, the
discrepancy along G is a least-squares problem in Z = C^-1 U G, and what that explains is the suspect's NIS.
"""

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    apply,
    block_of,
    dot,
    inner,
    sandwich,
    solve,
    times,
    transposed,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.correction import Measurement, Prior, innovation_of, prior_of
from featmatch_ros.odometry.filter import (
    GRAVITY,
    KEYFRAME,
    PREVIOUS,
    RATE,
    STEREO_ROTATION,
    VELOCITY,
    Filter,
    row_of,
)
from featmatch_ros.odometry.landmarks import Head
from featmatch_ros.odometry.lie import hat

TRANSLATION, ROTATION, KNOCK, SUSPECTS = range(4)
SWING = 0.2  # metres of a step that a radian may falsify


@compiled
def _suspects(state: Filter, head: int) -> np.ndarray:
    """The directions [n, 3 * SUSPECTS] in the state."""
    directions = zeros(len(state.mean), 3 * SUSPECTS)
    for pose in range(PREVIOUS, len(state.poses)):
        add_diagonal(directions, row_of(pose), 3 * TRANSLATION, 6, 1.0)
    add_block(directions, GRAVITY, 3 * ROTATION, hat(state.mean[GRAVITY : GRAVITY + 3]), 1.0)
    add_block(directions, VELOCITY, 3 * ROTATION, hat(state.mean[VELOCITY : VELOCITY + 3]), 1.0)
    add_diagonal(directions, row_of(KEYFRAME + head) + STEREO_ROTATION, 3 * KNOCK, 3, 1.0)
    return directions


@compiled
def _widened(prior: Prior, directions: np.ndarray, suspect: int, variance: float, interval: float) -> Prior:
    """A step that was wrong leaves its part of the twist unknown too, by as much over the `interval`.

    This frame must not measure it by the shutter or the right camera's delay, since over a millisecond a
    lens's misfit passes for an absurd twist. So the twist becomes their noise.
    """
    covariance = prior.state_covariance.copy()
    direction = block_of(directions, 0, 3 * suspect, len(covariance), 3)
    if suspect == ROTATION:  # it has swung the IMU's lever and gravity too
        swing = block_of(directions, 0, 3 * TRANSLATION, len(covariance), 3)
        add_block(covariance, 0, 0, times(swing, transposed(swing)), variance * SWING**2)
    if suspect != KNOCK:
        row = VELOCITY if suspect == TRANSLATION else RATE
        add_diagonal(direction, row, 0, 3, 1.0 / interval)
        add_diagonal(covariance, row, row, 3, variance / (4 * interval**2))
    add_block(covariance, 0, 0, times(direction, transposed(direction)), variance)
    jacobian, noise = prior.jacobian.copy(), prior.noise.copy()
    if suspect != KNOCK:
        by_twist = block_of(jacobian, 0, VELOCITY, len(jacobian), 6)
        add_block(jacobian, 0, VELOCITY, by_twist, -1.0)
        add_block(noise, 0, 0, sandwich(by_twist, block_of(covariance, VELOCITY, VELOCITY, 6, 6)), 1.0)
    return prior_of(covariance, jacobian, noise)


@compiled
def reconcile(
    state: Filter, head: Head, prior: Prior, measurement: Measurement, interval: float, config: OdometryConfig
) -> tuple[Prior, Measurement, np.ndarray]:
    """A prior that is wide enough to pass the gate, its innovation, and each suspect's NIS [SUSPECTS].

    Each has three degrees of freedom. A rotation within the lenses' misfit is no knock.
    """
    misfit = 3 * head.noise[2] / head.focal
    directions = _suspects(state, head.number)
    in_parameters = transposed(times(prior.jacobian, directions))
    nis, has_failed = np.zeros(SUSPECTS), np.zeros(SUSPECTS)
    while True:
        innovation = innovation_of(measurement, prior)
        measured = times(in_parameters, transposed(innovation.root))
        gradient, information = apply(measured, innovation.residual), inner(measured, measured)
        worst, square = -1, 0.0
        for suspect in range(SUSPECTS):
            if not has_failed[suspect]:
                own = block_of(information, 3 * suspect, 3 * suspect, 3, 3)
                add_diagonal(own, 0, 0, 3, 1.0 / config.stereo_rotation**2 if suspect == KNOCK else 1e-2)
                discrepancy = solve(own, gradient[3 * suspect : 3 * suspect + 3])
                nis[suspect] = dot(discrepancy, gradient[3 * suspect : 3 * suspect + 3])
                if suspect == KNOCK and dot(discrepancy, discrepancy) < misfit**2:
                    nis[suspect] = 0.0
                if nis[suspect] > (config.gate if worst < 0 else nis[worst]):
                    worst, square = suspect, dot(discrepancy, discrepancy)
        if worst < 0:
            return prior, innovation, nis
        has_failed[worst] = 1.0
        prior = _widened(prior, directions, worst, 4 * square, interval)

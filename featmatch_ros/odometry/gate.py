"""Tests a frame against the prediction, and lets the prediction give way where it is contradicted.

Each suspect is a direction G in the errors: the body has moved otherwise than predicted, or turned otherwise,
or the right camera has been knocked. With the measurement U w = r and its innovation's covariance C C^T, the
discrepancy along G is a least-squares problem in Z = C^-1 U G, and what that explains is the suspect's NIS.
"""

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.algebra import (
    add_block,
    add_diagonal,
    apply,
    block_of,
    cholesky,
    dot,
    forward,
    sandwich,
    solve,
    times,
    transposed,
    whitened,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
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
def reconcile(
    state: Filter,
    head: int,
    joint: np.ndarray,
    jacobian: np.ndarray,
    root: np.ndarray,
    residual: np.ndarray,
    interval: float,
    misfit: float,
    config: OdometryConfig,
) -> np.ndarray:
    """Widen the `joint` covariance of the state and the parameters until the measurement passes the gate.

    `jacobian` gives the parameters by the state, and `root` is U. A step that was wrong leaves its part of
    the twist unknown too, by as much over the `interval`. A rotation within the lenses' `misfit` is no knock.
    It gives each suspect's NIS [SUSPECTS], of three degrees of freedom.
    """
    size, count = len(state.mean), len(jacobian)
    in_state = _suspects(state, head)
    in_parameters = times(jacobian, in_state)
    measured = times(root, in_parameters)
    nis = np.zeros(SUSPECTS)
    has_failed = np.zeros(SUSPECTS)
    for _ in range(SUSPECTS):
        innovation = sandwich(root, block_of(joint, size, size, count, count))
        add_diagonal(innovation, 0, 0, count, 1.0)
        lower = cholesky(innovation)
        whitened_ = whitened(lower, measured)
        across = transposed(whitened_)
        gradient, information = apply(across, forward(lower, residual)), times(across, whitened_)
        worst, discrepancy = -1, np.zeros(3)
        for suspect in range(SUSPECTS):
            if not has_failed[suspect]:
                own = block_of(information, 3 * suspect, 3 * suspect, 3, 3)
                add_diagonal(own, 0, 0, 3, 1.0 / config.stereo_rotation**2 if suspect == KNOCK else 1e-2)
                found = solve(own, gradient[3 * suspect : 3 * suspect + 3])
                nis[suspect] = dot(found, gradient[3 * suspect : 3 * suspect + 3])
                if suspect == KNOCK and dot(found, found) < misfit**2:
                    nis[suspect] = 0.0
                if nis[suspect] > (config.gate if worst < 0 else nis[worst]):
                    worst, discrepancy = suspect, found
        if worst < 0:
            break
        has_failed[worst] = 1.0
        variance = 4 * dot(discrepancy, discrepancy)
        in_joint = zeros(size + count, 3 * SUSPECTS)
        add_block(in_joint, 0, 0, in_state, 1.0)
        add_block(in_joint, size, 0, in_parameters, 1.0)
        direction = block_of(in_joint, 0, 3 * worst, size + count, 3)
        if worst == ROTATION:  # it has swung the IMU's lever and gravity too
            swing = block_of(in_joint, 0, 3 * TRANSLATION, size + count, 3)
            add_block(joint, 0, 0, times(swing, transposed(swing)), variance * SWING**2)
        if worst != KNOCK:
            row = VELOCITY if worst == TRANSLATION else RATE
            add_diagonal(direction, row, 0, 3, 1.0 / interval)
            add_diagonal(joint, row, row, 3, variance / (4 * interval**2))
        add_block(joint, 0, 0, times(direction, transposed(direction)), variance)
    return nis

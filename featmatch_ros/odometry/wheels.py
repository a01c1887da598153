"""Wheel odometry, as a measurement of the step from the frame before."""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import add_column, dot
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    CURRENT,
    PREVIOUS,
    SCALE,
    Filter,
    fuse,
    motion_between,
    scale_of,
)
from featmatch_ros.odometry.lie import difference, inverse, motion_of, stretched, translation_of


@compiled
def wheel_residual(
    state: Filter, step: np.ndarray, interval: float, config: OdometryConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The residual [6] of a `step` [4, 4] in metres and its Jacobian [6, n], both over the sigmas [6].

    The filter's step, in map units, is measured as the wheels' times the scale.
    """
    motion, jacobian = motion_between(state, PREVIOUS, CURRENT)
    residual = difference(motion, stretched(step, state.mean[SCALE]))
    add_column(jacobian, 0, SCALE, translation_of(inverse(step)), 1.0)
    size, sigmas = motion_of(step), np.empty(6)
    for i in range(6):
        part = size[:3] if i < 3 else size[3:]
        sigmas[i] = math.sqrt(config.wheel_slip**2 * dot(part, part) + config.wheel_sway**2 * interval)
        sigma = sigmas[i] * (scale_of(state) if i < 3 else 1.0)
        residual[i] /= sigma
        for j in range(jacobian.shape[1]):
            jacobian[i, j] /= sigma
    return residual, jacobian, sigmas


@compiled
def fuse_wheels(state: Filter, step: np.ndarray, interval: float, config: OdometryConfig) -> bool:
    """Correct the filter by a step, if that passes the gate."""
    residual, jacobian, _ = wheel_residual(state, step, interval, config)
    return fuse(state, jacobian, residual, config.gate)

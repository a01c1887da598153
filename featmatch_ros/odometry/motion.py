"""What a model predicts of the body over an interval, and the model for when no sensor does."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    add_to,
    apply,
    assign,
    sandwich,
    scaled,
    times,
    transposed,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    GRAVITY,
    RATE,
    VELOCITY,
    Filter,
    scale_of,
    twist_of,
)
from featmatch_ros.odometry.lie import (
    exp,
    hat,
    rotation_of,
)

# The rows of a motion's errors.
STEP, NEXT_VELOCITY, NEXT_RATE, NEXT_GRAVITY, MOTION_ROWS = 0, 6, 9, 12, 15


class Motion(NamedTuple):
    """What a model predicts for an interval."""

    step: np.ndarray  # [4, 4], the body before from the body after
    values: np.ndarray  # [15]: the velocity, the rate and gravity afterwards; the step's rows are unused
    jacobian: np.ndarray  # [15, n]
    noise: np.ndarray  # [15, 15]


@compiled
def constant_twist(state: Filter, interval: float, config: OdometryConfig) -> Motion:
    """The twist is a random walk in the body's axes, so a vehicle stays on its curve."""
    twist, by_state = twist_of(state)
    step = exp(scaled(twist, interval))
    back = transposed(rotation_of(step))
    values = np.zeros(MOTION_ROWS)
    add_to(values[NEXT_VELOCITY:], state.mean[VELOCITY : RATE + 3], 1.0)
    add_to(values[NEXT_GRAVITY:], apply(back, state.mean[GRAVITY : GRAVITY + 3]), 1.0)

    # The errors by those of the twist's mean over the interval, and of its value at the end.
    spread = zeros(MOTION_ROWS, 12)
    add_diagonal(spread, STEP, 0, 6, interval)
    add_block(spread, NEXT_GRAVITY, 3, hat(values[NEXT_GRAVITY:]), interval)
    add_diagonal(spread, NEXT_VELOCITY, 6, 6, 1.0)
    twists = zeros(12, len(state.mean))
    assign(twists, by_state)
    add_diagonal(twists, 6, VELOCITY, 6, 1.0)
    jacobian = times(spread, twists)
    add_block(jacobian, NEXT_GRAVITY, GRAVITY, back, 1.0)

    walk = zeros(12, 12)
    for i in range(6):
        variance = (config.speed_walk * scale_of(state) if i < 3 else config.rate_walk) ** 2 * interval
        walk[i, i] = variance / 3
        walk[i, 6 + i] = walk[6 + i, i] = variance / 2
        walk[6 + i, 6 + i] = variance
    return Motion(step, values, jacobian, sandwich(spread, walk))

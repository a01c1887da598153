"""Moves the filter to a new frame: by the IMU as far as its samples reach, and else at a constant twist.

A model gives the body's step S, and the errors of a `Motion` by those of the state. Each clone T with the
error d then becomes

    T' = T S,    d' = Ad(S^-1) d + the step's error

Times are the cameras'. The body stays at the IMU's last sample, and the frame is a clone that is extrapolated
from there. So a sample that comes after its frame is still used, and a late camera needs no step back.
"""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    add_outer,
    add_to,
    assign,
    scaled,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    ACCEL_BIAS,
    CURRENT,
    GRAVITY,
    GYRO_BIAS,
    IMU_DELAY,
    KEYFRAME,
    PREVIOUS,
    STEREO_ROTATION,
    VELOCITY,
    Filter,
    clone_current,
    move_anchor,
    replace_rows,
    row_of,
    scale_of,
    set_clone,
    twist_of,
)
from featmatch_ros.odometry.lie import (
    adjoint,
    compose,
    exp,
    inverse,
    mixed,
    stretched,
    vector_at,
)
from featmatch_ros.odometry.motion import (
    NEXT_VELOCITY,
    STEP,
    Motion,
    constant_twist,
)
from featmatch_ros.odometry.preintegration import Inertial, inertial_motion

MAX_LAG = 0.25  # seconds for which the body waits for the IMU's samples


@compiled
def move(state: Filter, motion: Motion) -> None:
    """Take a step. It leaves CURRENT behind, which is set once the body has reached the frame."""
    clones = len(state.poses) - PREVIOUS
    count = 6 * clones + 9
    rows, sources = np.empty(count, np.int64), np.empty(count, np.int64)
    for i in range(9):
        rows[i] = VELOCITY + i if i < 6 else GRAVITY + i - 6
        sources[i] = NEXT_VELOCITY + i
        state.mean[rows[i]] = motion.values[sources[i]]
    jacobian, noise = zeros(count, len(state.mean)), zeros(count, count)
    back = adjoint(inverse(motion.step))
    for clone in range(clones):
        pose = PREVIOUS + clone
        assign(state.poses[pose], compose(state.poses[pose], motion.step))
        add_block(jacobian, 9 + 6 * clone, row_of(pose), back, 1.0)
        for i in range(6):
            rows[9 + 6 * clone + i] = row_of(pose) + i
            sources[9 + 6 * clone + i] = STEP + i
    for i in range(count):
        add_to(jacobian[i], motion.jacobian[sources[i]], 1.0)
        for j in range(count):
            noise[i, j] = motion.noise[sources[i], sources[j]]
    replace_rows(state.covariance, rows, jacobian, noise)


@compiled
def _wander(covariance: np.ndarray, row: int, size: int, sigma: float, share: float) -> None:
    """A calibration's variance creeps back to where it began, unless it is fixed."""
    for i in range(row, row + size):
        covariance[i, i] += max(sigma**2 - covariance[i, i], 0.0) * share * (covariance[i, i] > 0.0)


@compiled
def _age(state: Filter, imu: Inertial, interval: float, config: OdometryConfig) -> None:
    covariance, share = state.covariance, min(interval / config.calibration_time, 1.0)
    add_diagonal(covariance, GYRO_BIAS, GYRO_BIAS, 3, imu.gyro_walk**2 * interval)
    add_diagonal(covariance, ACCEL_BIAS, ACCEL_BIAS, 3, (imu.accel_walk * scale_of(state)) ** 2 * interval)
    _wander(covariance, IMU_DELAY, 1, config.imu_delay, share / 100)
    for pose in range(KEYFRAME, len(state.poses)):
        _wander(covariance, row_of(pose) + STEREO_ROTATION, 3, config.stereo_rotation, share / 100)


@compiled
def advance(
    state: Filter, imu: Inertial, body_time: float, is_next: bool, jitter: float, config: OdometryConfig
) -> tuple[float, bool, float]:
    """Go on to a frame. Times are seconds after its stamp.

    It gives the body's time, whether the IMU has moved it, and the m/s by which its velocity has changed.
    Unless it `is_next`, it is another head's view of the same moment, and PREVIOUS stays. `jitter` is the
    stamp's sigma.
    """
    if state.anchor[0] == PREVIOUS:
        move_anchor(state)
    if is_next or state.anchor[0] == CURRENT:
        clone_current(state, PREVIOUS)
        if state.anchor[0] == CURRENT:
            state.anchor[0] = PREVIOUS

    start, delay = body_time, state.mean[IMU_DELAY] - imu.start
    velocity = vector_at(state.mean, VELOCITY)
    by_imu = len(imu.times) > 1 and imu.times[-1] - delay > -MAX_LAG
    uncovered = min(imu.times[0] - delay, 0.0) if by_imu else 0.0
    if uncovered > body_time + (0.01 if by_imu else 0.0):
        move(state, constant_twist(state, uncovered - body_time, config))
        body_time = uncovered
    if by_imu and min(imu.times[-1] - delay, 0.0) > body_time + 1e-6:
        end = min(imu.times[-1] - delay, 0.0)
        move(state, inertial_motion(state, imu, body_time + delay, end + delay, config))
        body_time = end
    _age(state, imu, body_time - start, config)

    # The frame is exp(twist * ahead) from the body. What the twist does meanwhile is not known.
    ahead = -body_time
    twist, by_state = twist_of(state)
    jacobian, noise = zeros(6, len(state.mean)), zeros(6, 6)
    add_block(jacobian, 0, 0, by_state, -ahead)
    add_diagonal(noise, 0, 0, 3, (config.speed_walk * scale_of(state) * ahead**2) ** 2)
    add_diagonal(noise, 3, 3, 3, (config.rate_walk * ahead**2) ** 2)
    add_outer(noise, 0, 0, twist, twist, jitter**2)
    set_clone(state, CURRENT, exp(scaled(twist, -ahead)), jacobian, noise)
    x, y, z = mixed(vector_at(state.mean, VELOCITY), 1.0, velocity, -1.0)
    return body_time, by_imu, math.sqrt(x * x + y * y + z * z) / scale_of(state)


@compiled
def motion_back(state: Filter, interval: float) -> np.ndarray:
    """The body after an `interval` at the present twist, from the body now [4, 4], in metres."""
    twist, _ = twist_of(state)
    return stretched(exp(scaled(twist, -interval)), 1.0 / scale_of(state))

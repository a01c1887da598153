"""Moves the filter to a new frame: by the IMU as far as its samples reach, and else at a constant twist.

A model gives the body's step S, and the errors of a `Motion` by those of the state. Each clone T with the
error d then becomes

    T' = T S,    d' = Ad(S^-1) d + the step's error

Times are the cameras'. The body stays at the IMU's last sample, and the frame is a clone that is extrapolated
from there. So a sample that comes after its frame is still used, and a late camera needs no step back.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.algebra import (
    add_block,
    add_column,
    add_diagonal,
    add_outer,
    add_to,
    apply,
    assign,
    dot,
    identity,
    sandwich,
    scaled,
    times,
    transposed,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    ACCEL_BIAS,
    CURRENT,
    GRAVITY,
    GYRO_BIAS,
    IMU_DELAY,
    IMU_ROTATION,
    KEYFRAME,
    PREVIOUS,
    RATE,
    SCALE,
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
    hat,
    inverse,
    rigid,
    rotation_by,
    rotation_of,
    translation_of,
)

# The rows of a motion's errors.
STEP, NEXT_VELOCITY, NEXT_RATE, NEXT_GRAVITY, MOTION_ROWS = 0, 6, 9, 12, 15
BANDWIDTH = 10.0  # rad/s, of a robot's or a hand's motion
MAX_LAG = 0.25  # seconds for which the body waits for the IMU's samples


class Motion(NamedTuple):
    """What a model predicts for an interval."""

    step: np.ndarray  # [4, 4], the body before from the body after
    values: np.ndarray  # [15]: the velocity, the rate and gravity afterwards; the step's rows are unused
    jacobian: np.ndarray  # [15, n]
    noise: np.ndarray  # [15, 15]


class Inertial(NamedTuple):
    """An IMU's samples round a frame, and its noise as densities."""

    times: np.ndarray  # [K] seconds after the frame's stamp; empty without an IMU
    gyro: np.ndarray  # [K, 3], in the IMU's axes
    accel: np.ndarray
    body_from_imu: np.ndarray  # [3, 3], as calibrated
    gyro_noise: float
    accel_noise: float
    gyro_walk: float
    accel_walk: float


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


@compiled
def _reading(times_: np.ndarray, values: np.ndarray, index: int, time: float) -> np.ndarray:
    """The values [K, 3] at a time between two samples, of which `index` is the later."""
    earlier = max(index - 1, 0)
    share = min(max((time - times_[earlier]) / max(times_[index] - times_[earlier], 1e-9), 0.0), 1.0)
    reading = scaled(values[earlier], 1.0 - share)
    add_to(reading, values[index], share)
    return reading


@compiled
def _mean_reading(times_: np.ndarray, values: np.ndarray, time: float, width: float) -> np.ndarray:
    """The values [K, 3] round a time, under a Gaussian of that `width`."""
    total, mean = 1e-300, np.zeros(3)
    for k in range(np.searchsorted(times_, time - 3 * width), len(times_)):
        weight = math.exp(-0.5 * min((times_[k] - time) / width, 5.0) ** 2)
        add_to(mean, values[k], weight)
        total += weight
        if times_[k] > time + 3 * width:
            break
    return scaled(mean, 1.0 / total)


@compiled
def _by_delay(
    state: Filter,
    imu: Inertial,
    mounting: np.ndarray,
    start: float,
    end: float,
    step: np.ndarray,
    gained: np.ndarray,
) -> np.ndarray:
    """The Jacobian [9] of p, R and v by the IMU's delay, for the `step` and `gained` velocity of its forces.

    A later window starts with the rate w0 and the force a0 left out, and ends with w1 and a1 added:

        dp = v - a0 t - w0 x p,    dR = R w1 - w0,    dv = R a1 - a0 - w0 x v

    The readings are averaged over the delay's sigma, so that a vibration does not seem to measure it.
    """
    period = (imu.times[-1] - imu.times[0]) / (len(imu.times) - 1)
    width = max(math.sqrt(state.covariance[IMU_DELAY, IMU_DELAY]) / 2, period, 0.005)
    column = np.zeros(9)
    for time, sign, attitude in (
        (start, -1.0, identity(3)),
        (min(end, imu.times[-1]), 1.0, rotation_of(step)),
    ):
        rate = apply(mounting, _mean_reading(imu.times, imu.gyro, time, width))
        force = scaled(apply(mounting, _mean_reading(imu.times, imu.accel, time, width)), state.mean[SCALE])
        add_to(rate, state.mean[GYRO_BIAS : GYRO_BIAS + 3], -1.0)
        add_to(force, state.mean[ACCEL_BIAS : ACCEL_BIAS + 3], -1.0)
        add_to(column[3:], apply(attitude, rate), sign)
        add_to(column[6:], apply(attitude, force), sign)
        if sign < 0:
            add_to(column, force, start - end)
            add_to(column, gained, 1.0)
            add_to(column, apply(hat(rate), translation_of(step)), -1.0)
            add_to(column[6:], apply(hat(rate), gained), -1.0)
    return column


@compiled
def inertial_motion(state: Filter, imu: Inertial, start: float, end: float, config: OdometryConfig) -> Motion:
    """Preintegrates the samples from `start` to `end`, by the midpoint rule.

    With E the IMU's rotation in the body and s the scale, a sample gives w = E gyro - b_g and
    a = s E accel - b_a. Along the first axes, the IMU's position p, attitude R and velocity v follow

        p' = v,    R' = R [w]x,    v' = R a + g

    Their errors, with that of R on the left, follow

        dp' = dv,    dR' = R dw,    dv' = -[R a]x dR + R da + dg

    where dw = -db_g - [E gyro]x dE and da = E accel ds - db_a - s [E accel]x dE.
    """
    mean = state.mean
    scale, interval = mean[SCALE], end - start
    mounting = compose(rotation_by(mean[IMU_ROTATION : IMU_ROTATION + 3]), imu.body_from_imu)
    gyro_bias, accel_bias = mean[GYRO_BIAS : GYRO_BIAS + 3], mean[ACCEL_BIAS : ACCEL_BIAS + 3]
    gravity = mean[GRAVITY : GRAVITY + 3]

    attitude, position, gained = identity(3), np.zeros(3), np.zeros(3)
    errors = zeros(9, IMU_DELAY + 1 - GYRO_BIAS)  # p, R and v, by the state from the gyro's bias on
    by_rate, by_force = zeros(3, errors.shape[1]), zeros(3, errors.shape[1])
    index = min(int(np.searchsorted(imu.times, start, "right")), len(imu.times) - 1)
    time = start
    rough_rate = rough_force = 0.0  # variances, for what the signals may do between their samples
    while time < end:
        until = min(imu.times[index], end) if imu.times[index] > time else end
        dt = until - time
        gyro = apply(mounting, _reading(imu.times, imu.gyro, index, time + dt / 2))
        accel = apply(mounting, _reading(imu.times, imu.accel, index, time + dt / 2))
        turn, force = scaled(gyro, dt / 2), scaled(accel, scale)
        add_to(turn, gyro_bias, -dt / 2)
        add_to(force, accel_bias, -1.0)
        half = rotation_by(turn)
        middle = compose(attitude, half)
        force = apply(middle, force)

        by_rate[:], by_force[:] = 0.0, 0.0
        add_block(by_rate, 0, 0, middle, -dt)
        add_block(by_rate, 0, IMU_ROTATION - GYRO_BIAS, compose(middle, hat(gyro)), -dt)
        add_block(by_force, 0, ACCEL_BIAS - GYRO_BIAS, middle, -1.0)
        add_block(by_force, 0, IMU_ROTATION - GYRO_BIAS, compose(middle, hat(accel)), -scale)
        add_column(by_force, 0, SCALE - GYRO_BIAS, apply(middle, accel), 1.0)
        add_diagonal(by_force, 0, GRAVITY - GYRO_BIAS, 3, 1.0)
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            for column in range(errors.shape[1]):
                turned_j = errors[3 + j, column] + by_rate[j, column] / 2
                turned_k = errors[3 + k, column] + by_rate[k, column] / 2
                push = (by_force[i, column] + turned_j * force[k] - turned_k * force[j]) * dt
                errors[i, column] += (errors[6 + i, column] + push / 2) * dt
                errors[6 + i, column] += push
            position[i] += (gained[i] + force[i] * dt / 2) * dt
            gained[i] += force[i] * dt
            rough_rate += ((imu.gyro[index, i] - imu.gyro[max(index - 1, 0), i]) * dt) ** 2 / 12
            rough_force += ((imu.accel[index, i] - imu.accel[max(index - 1, 0), i]) * dt) ** 2 / 12
        add_block(errors, 3, 0, by_rate, 1.0)
        attitude = compose(middle, half)
        time = until
        if until < end:
            index = min(index + 1, len(imu.times) - 1)

    by_delay = _by_delay(state, imu, mounting, start, end, rigid(attitude, position), gained)
    add_column(errors, 0, IMU_DELAY - GYRO_BIAS, by_delay, 1.0)
    add_to(position, mean[VELOCITY : VELOCITY + 3], interval)
    add_to(position, gravity, interval**2 / 2)
    add_to(gained, gravity, interval)
    gyro = apply(mounting, _reading(imu.times, imu.gyro, index, end))
    rate = gyro.copy()
    add_to(rate, gyro_bias, -1.0)
    rotation_variance = imu.gyro_noise**2 * interval + rough_rate
    rotation_variance += (config.imu_gain * interval) ** 2 * dot(rate, rate)
    velocity_variance = (imu.accel_noise**2 * interval + rough_force) * scale_of(state) ** 2
    velocity_variance += config.imu_gain**2 * dot(gained, gained)
    curvature = (
        BANDWIDTH * state.covariance[IMU_DELAY, IMU_DELAY]
    ) ** 2  # what the delay's Jacobian leaves out
    rotation_variance += curvature * dot(by_delay[3:6], by_delay[3:6])
    velocity_variance += curvature * dot(by_delay[6:], by_delay[6:])

    # An acceleration that may be noise must not pass for a measure of the scale, which it would drag to 0.
    doubt = math.exp(-dot(gained, gained) / (config.gate * velocity_variance)) / scale_of(state)
    add_column(errors, 0, SCALE - GYRO_BIAS, gained, -doubt * interval / 2)
    add_column(errors, 6, SCALE - GYRO_BIAS, gained, -doubt)

    # Into the axes after the step, and from the IMU's place to the body's.
    back = transposed(attitude)
    values = np.zeros(MOTION_ROWS)
    add_to(gained, mean[VELOCITY : VELOCITY + 3], 1.0)
    add_to(values[NEXT_VELOCITY:], apply(back, gained), 1.0)
    add_to(values[NEXT_RATE:], rate, 1.0)
    add_to(values[NEXT_GRAVITY:], apply(back, gravity), 1.0)
    swing = state.lever.copy()
    add_to(swing, apply(attitude, state.lever), -1.0)
    add_to(position, swing, scale)
    spread = zeros(MOTION_ROWS, 9)
    add_block(spread, STEP, 0, back, 1.0)
    add_block(spread, STEP, 3, compose(hat(state.lever), back), scale)
    add_block(spread, STEP + 3, 3, back, 1.0)
    add_block(spread, NEXT_VELOCITY, 3, compose(hat(values[NEXT_VELOCITY:NEXT_RATE]), back), 1.0)
    add_block(spread, NEXT_VELOCITY, 6, back, 1.0)
    add_block(spread, NEXT_GRAVITY, 3, compose(hat(values[NEXT_GRAVITY:]), back), 1.0)

    jacobian = zeros(MOTION_ROWS, len(mean))
    add_block(jacobian, 0, GYRO_BIAS, times(spread, errors), 1.0)
    add_block(jacobian, STEP, VELOCITY, back, interval)
    add_column(jacobian, STEP, SCALE, apply(back, swing), 1.0)
    add_block(jacobian, NEXT_VELOCITY, VELOCITY, back, 1.0)
    add_diagonal(jacobian, NEXT_RATE, GYRO_BIAS, 3, -1.0)
    add_block(jacobian, NEXT_RATE, IMU_ROTATION, hat(gyro), -1.0)
    add_block(jacobian, NEXT_GRAVITY, GRAVITY, back, 1.0)

    white = zeros(9, 9)
    add_diagonal(white, 0, 0, 3, velocity_variance * interval**2 / 3)
    add_diagonal(white, 0, 6, 3, velocity_variance * interval / 2)
    add_diagonal(white, 6, 0, 3, velocity_variance * interval / 2)
    add_diagonal(white, 3, 3, 3, rotation_variance)
    add_diagonal(white, 6, 6, 3, velocity_variance)
    noise = sandwich(spread, white)
    period = (imu.times[-1] - imu.times[0]) / (len(imu.times) - 1)
    add_diagonal(noise, NEXT_RATE, NEXT_RATE, 3, rotation_variance / (interval * period))
    return Motion(rigid(attitude, position), values, jacobian, noise)


@compiled
def move(state: Filter, motion: Motion) -> None:
    """Take a step."""
    clones = len(state.poses) - CURRENT
    count = 6 * clones + 9
    rows, sources = np.empty(count, np.int64), np.empty(count, np.int64)
    for i in range(9):
        rows[i] = VELOCITY + i if i < 6 else GRAVITY + i - 6
        sources[i] = NEXT_VELOCITY + i
        state.mean[rows[i]] = motion.values[sources[i]]
    jacobian, noise = zeros(count, len(state.mean)), zeros(count, count)
    back = adjoint(inverse(motion.step))
    for clone in range(clones):
        pose = CURRENT + clone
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
) -> tuple[float, bool]:
    """Go on to a frame. Times are seconds after its stamp. Gives the body's, and whether the IMU moved it.

    Unless it `is_next`, it is another head's view of the same moment, and PREVIOUS stays. `jitter` is the
    stamp's sigma.
    """
    if state.anchor[0] == PREVIOUS:
        move_anchor(state)
    if is_next or state.anchor[0] == CURRENT:
        clone_current(state, PREVIOUS)
        if state.anchor[0] == CURRENT:
            state.anchor[0] = PREVIOUS

    start, delay = body_time, state.mean[IMU_DELAY]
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
    return body_time, by_imu

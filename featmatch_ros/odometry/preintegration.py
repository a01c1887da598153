"""The body's motion by an IMU's samples, with its Jacobian by the state."""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_column,
    add_diagonal,
    add_to,
    apply,
    dot,
    identity,
    sandwich,
    times,
    transposed,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    ACCEL_BIAS,
    GRAVITY,
    GYRO_BIAS,
    IMU_DELAY,
    IMU_ROTATION,
    SCALE,
    VELOCITY,
    Filter,
    scale_of,
)
from featmatch_ros.odometry.lie import (
    Vector,
    compose,
    cross,
    hat,
    mixed,
    rigid,
    rotated,
    rotation_by,
    turn,
    vector_at,
)
from featmatch_ros.odometry.motion import (
    MOTION_ROWS,
    NEXT_GRAVITY,
    NEXT_RATE,
    NEXT_VELOCITY,
    STEP,
    Motion,
)

BANDWIDTH = 10.0  # rad/s, of a robot's or a hand's motion


class Inertial(NamedTuple):
    """An IMU's samples round a frame, and its noise as densities."""

    times: np.ndarray  # [K] seconds after `start`; empty without an IMU
    gyro: np.ndarray  # [K, 3], in the IMU's axes
    accel: np.ndarray
    body_from_imu: np.ndarray  # [3, 3], as calibrated
    gyro_noise: float
    accel_noise: float
    gyro_walk: float
    accel_walk: float
    start: float = 0.0  # seconds after the frame's stamp


class Integral(NamedTuple):
    """What the samples of an interval add up to, along the axes at its start."""

    attitude: np.ndarray  # [3, 3]
    position: np.ndarray  # [3], without what the first velocity and gravity add
    gained: np.ndarray  # [3]: the velocity, likewise
    errors: np.ndarray  # [9, 14]: those of p, R and v, by the state from the gyro's bias on
    last_gyro: np.ndarray  # [3]: the reading at the end, along the body's axes
    rough_rate: float  # the variances for what the signals may do between their samples
    rough_force: float


@compiled
def _reading(times_: np.ndarray, values: np.ndarray, index: int, time: float) -> Vector:
    """The values [K, 3] at a time between two samples, of which `index` is the later."""
    earlier = max(index - 1, 0)
    share = min(max((time - times_[earlier]) / max(times_[index] - times_[earlier], 1e-9), 0.0), 1.0)
    return mixed(vector_at(values[earlier], 0), 1.0 - share, vector_at(values[index], 0), share)


@compiled
def _mean_readings(imu: Inertial, time: float, width: float) -> tuple[Vector, Vector]:
    """The gyro's and the accelerometer's round a time, under a Gaussian of that `width`."""
    total, gyro, accel = 1e-300, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for k in range(len(imu.times)):
        if imu.times[k] >= time - 3 * width:
            weight = math.exp(-0.5 * min((imu.times[k] - time) / width, 5.0) ** 2)
            gyro = mixed(gyro, 1.0, vector_at(imu.gyro[k], 0), weight)
            accel = mixed(accel, 1.0, vector_at(imu.accel[k], 0), weight)
            total += weight
        if imu.times[k] > time + 3 * width:
            break
    return mixed(gyro, 1.0 / total, gyro, 0.0), mixed(accel, 1.0 / total, accel, 0.0)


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
    gyro_bias, accel_bias = vector_at(state.mean, GYRO_BIAS), vector_at(state.mean, ACCEL_BIAS)
    gyro, accel = _mean_readings(imu, start, width)
    first_rate = mixed(rotated(mounting, gyro), 1.0, gyro_bias, -1.0)
    first_force = mixed(rotated(mounting, accel), state.mean[SCALE], accel_bias, -1.0)
    gyro, accel = _mean_readings(imu, min(end, imu.times[-1]), width)
    last_rate = rotated(step, mixed(rotated(mounting, gyro), 1.0, gyro_bias, -1.0))
    last_force = rotated(step, mixed(rotated(mounting, accel), state.mean[SCALE], accel_bias, -1.0))
    swept_way = cross(first_rate, (step[0, 3], step[1, 3], step[2, 3]))
    swept_velocity = cross(first_rate, vector_at(gained, 0))
    column = np.empty(9)
    for i in range(3):
        column[i] = gained[i] - first_force[i] * (end - start) - swept_way[i]
        column[3 + i] = last_rate[i] - first_rate[i]
        column[6 + i] = last_force[i] - first_force[i] - swept_velocity[i]
    return column


@compiled
def _preintegrate(state: Filter, imu: Inertial, mounting: np.ndarray, start: float, end: float) -> Integral:
    """The samples from `start` to `end`, by the midpoint rule.

    With E the IMU's rotation in the body and s the scale, a sample gives w = E gyro - b_g and
    a = s E accel - b_a. Along the first axes, the IMU's position p, attitude R and velocity v follow

        p' = v,    R' = R [w]x,    v' = R a + g

    Their errors, with that of R on the left, follow

        dp' = dv,    dR' = R dw,    dv' = -[R a]x dR + R da + dg

    where dw = -db_g - [E gyro]x dE and da = E accel ds - db_a - s [E accel]x dE.
    """
    scale = state.mean[SCALE]
    gyro_bias, accel_bias = vector_at(state.mean, GYRO_BIAS), vector_at(state.mean, ACCEL_BIAS)
    attitude, position, gained = identity(3), np.zeros(3), np.zeros(3)
    errors = zeros(9, IMU_DELAY + 1 - GYRO_BIAS)
    by_rate, by_force = zeros(3, errors.shape[1]), zeros(3, errors.shape[1])
    add_diagonal(by_force, 0, GRAVITY - GYRO_BIAS, 3, 1.0)
    index, last, time = 0, len(imu.times) - 1, start
    rough_rate = rough_force = 0.0
    while time < end:
        while imu.times[index] <= time and index < last:
            index += 1
        until = min(imu.times[index], end) if imu.times[index] > time else end
        dt = until - time
        gyro = rotated(mounting, _reading(imu.times, imu.gyro, index, time + dt / 2))
        accel = rotated(mounting, _reading(imu.times, imu.accel, index, time + dt / 2))
        half_turn = mixed(gyro, dt / 2, gyro_bias, -dt / 2)
        turn(attitude, half_turn)
        force, by_scale = rotated(attitude, mixed(accel, scale, accel_bias, -1.0)), rotated(attitude, accel)
        for i in range(3):  # a row of R [v]x is that row of R, crossed with v
            row = vector_at(attitude[i], 0)
            with_gyro, with_accel = cross(row, gyro), cross(row, accel)
            by_force[i, SCALE - GYRO_BIAS] = by_scale[i]
            for j in range(3):
                by_rate[i, j], by_force[i, ACCEL_BIAS - GYRO_BIAS + j] = -dt * row[j], -row[j]
                by_rate[i, IMU_ROTATION - GYRO_BIAS + j] = -dt * with_gyro[j]
                by_force[i, IMU_ROTATION - GYRO_BIAS + j] = -scale * with_accel[j]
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
        turn(attitude, half_turn)
        time = until
    last_gyro = np.array(rotated(mounting, _reading(imu.times, imu.gyro, index, end)))
    return Integral(attitude, position, gained, errors, last_gyro, rough_rate, rough_force)


@compiled
def inertial_motion(state: Filter, imu: Inertial, start: float, end: float, config: OdometryConfig) -> Motion:
    """The motion between two of the samples' times."""
    mean = state.mean
    scale, interval, gravity = mean[SCALE], end - start, mean[GRAVITY : GRAVITY + 3]
    mounting = compose(rotation_by(mean[IMU_ROTATION : IMU_ROTATION + 3]), imu.body_from_imu)
    attitude, position, gained, errors, gyro, rough_rate, rough_force = _preintegrate(
        state, imu, mounting, start, end
    )
    by_delay = _by_delay(state, imu, mounting, start, end, rigid(attitude, position), gained)
    add_column(errors, 0, IMU_DELAY - GYRO_BIAS, by_delay, 1.0)
    add_to(position, mean[VELOCITY : VELOCITY + 3], interval)
    add_to(position, gravity, interval**2 / 2)
    add_to(gained, gravity, interval)
    rate = gyro.copy()
    add_to(rate, mean[GYRO_BIAS:ACCEL_BIAS], -1.0)
    rotation_variance = imu.gyro_noise**2 * interval + rough_rate
    rotation_variance += (config.imu_gain * interval) ** 2 * dot(rate, rate)
    velocity_variance = (imu.accel_noise**2 * interval + rough_force) * scale_of(state) ** 2
    velocity_variance += config.imu_gain**2 * dot(gained, gained)
    curvature = (BANDWIDTH * state.covariance[IMU_DELAY, IMU_DELAY]) ** 2  # which `by_delay` leaves out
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

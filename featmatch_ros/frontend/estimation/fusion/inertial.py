"""The IMU as a motion model.

The samples of one interval T, less their biases and in the first camera's axes, are preintegrated by the
midpoint rule into a rotation R, a velocity dv and a position dp. With g gravity and r the IMU's place in the
camera, the camera's velocity v and rate w give

    u = v + w x r                                the IMU's velocity
    S = (R,  u T + g T^2 / 2 + dp + r - R r)     the step
    v' = R^T (u + g T + dv) - w' x r,    g' = R^T g,    w' = the last gyro sample

Gravity is a free vector, which keeps the model linear in it: the filter may start in motion.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from featmatch_ros.frontend.estimation.fusion.kalman import (
    ACCEL_BIAS,
    GRAVITY,
    GYRO_BIAS,
    INERTIAL,
    KINEMATICS,
    RATE,
    VELOCITY,
    Belief,
    Motion,
)
from featmatch_ros.frontend.estimation.se3 import cross_matrix, rigid
from featmatch_ros.frontend.imu import ImuSamples


@dataclass(frozen=True)
class InertialTuning:
    """The sigmas of what an IMU's data sheet leaves out."""

    gyro_bias: float = 0.1  # rad/s, at the start
    accel_bias: float = 0.2  # m/s^2
    acceleration: float = 3.0  # m/s^2 of the first samples that are not gravity
    gain: float = 0.01  # the scale and the mounting, as a share of the motion
    clock: float = 0.002  # seconds between the IMU's clock and the camera's
    gyro_curvature: float = 20.0  # rad/s^3 and
    accel_curvature: float = 100.0  # m/s^4: what the midpoint rule misses between slow samples
    rate: float = 0.05  # rad/s, of a single gyro sample


TUNING = InertialTuning()
_START_SIGMAS = np.repeat([TUNING.gyro_bias, TUNING.accel_bias, TUNING.acceleration], 3)
_EYE = np.eye(3)
_CROSS_MATRICES = np.array([cross_matrix(axis).ravel() for axis in _EYE])
# The rows of a `Motion`.
_POSITION, _ROTATION, _VELOCITY, _RATE, _GYRO_BIAS, _, _GRAVITY = (slice(n, n + 3) for n in range(0, 21, 3))
_AXES = np.arange(3)


def with_imu_started(belief: Belief, samples: ImuSamples) -> Belief:
    """The belief with unknown biases, and gravity roughly against the mean specific force."""
    gravity = -samples.calibration.camera_from_imu[:3, :3] @ samples.accel.mean(0)
    return belief.with_kinematics(INERTIAL, np.concatenate([np.zeros(6), gravity]), _START_SIGMAS)


def _attitudes(rotations: np.ndarray) -> np.ndarray:
    """The running products [K + 1, 3, 3] of small rotation vectors [K, 3], from the identity on."""
    angles = np.sqrt((rotations * rotations).sum(1) + 1e-24)[:, None, None]
    crosses = (rotations @ _CROSS_MATRICES).reshape(-1, 3, 3) / angles
    steps = _EYE + np.sin(angles) * crosses + (1 - np.cos(angles)) * (crosses @ crosses)  # Rodrigues' formula
    return np.array(list(accumulate(steps, np.ndarray.dot, initial=_EYE)))


def inertial_motion(
    kinematics: np.ndarray, samples: ImuSamples, noise_gains: np.ndarray, jitter: float
) -> Motion:
    """`noise_gains` [2] scale the accelerometer's and the gyro's variance; `jitter` is the stamps' sigma."""
    mounting = samples.calibration.camera_from_imu
    lever = mounting[:3, 3]
    lever_cross = cross_matrix(lever)
    gyro = samples.gyro @ mounting[:3, :3].T - kinematics[GYRO_BIAS]
    accel = samples.accel @ mounting[:3, :3].T - kinematics[ACCEL_BIAS]
    times = samples.stamps - samples.stamps[0]
    interval = float(times[-1])
    halves = (times[1:] - times[:-1]) / 2

    attitudes = _attitudes((gyro[1:] + gyro[:-1]) * halves[:, None])
    # Each sample's weight in the single and in the double integral of a piecewise linear signal.
    weights = np.zeros((2, len(times)))
    weights[0, 1:] = halves
    weights[0, :-1] += halves
    weights[1] = weights[0] * (interval - times)
    weights[1, 1:] += halves**2 * (2 / 3)
    weights[1, :-1] -= halves**2 * (2 / 3)
    delta_velocity, delta_position = weights @ np.einsum("kij,kj->ki", attitudes, accel)
    once, twice = (weights @ attitudes.reshape(-1, 9)).reshape(2, 3, 3)
    rotation = attitudes[-1]
    back = rotation.T

    gravity = kinematics[GRAVITY]
    velocity = kinematics[VELOCITY] - lever_cross @ kinematics[RATE]
    position = velocity * interval + gravity * (interval**2 / 2) + delta_position + lever - rotation @ lever
    velocity_after = back @ (velocity + gravity * interval + delta_velocity)
    after = kinematics.copy()
    after[VELOCITY] = velocity_after + lever_cross @ gyro[-1]
    after[RATE] = gyro[-1]
    after[GRAVITY] = back @ gravity

    # First the IMU's own position and velocity in the first camera's axes, and the rest as it is after.
    jacobian = np.eye(6 + KINEMATICS, KINEMATICS, -6)
    jacobian[_VELOCITY, RATE] = -lever_cross
    jacobian[_POSITION, :6] = jacobian[_VELOCITY, :6] * interval
    jacobian[_POSITION, GYRO_BIAS] = cross_matrix(delta_position * (interval / 3))
    jacobian[_POSITION, ACCEL_BIAS] = -twice
    jacobian[_POSITION, GRAVITY] = _EYE * (interval**2 / 2)
    jacobian[_ROTATION, GYRO_BIAS] = -back @ once
    jacobian[_VELOCITY, GYRO_BIAS] = cross_matrix(delta_velocity * (interval / 2))
    jacobian[_VELOCITY, ACCEL_BIAS] = -once
    jacobian[_VELOCITY, GRAVITY] = _EYE * interval
    jacobian[_RATE, RATE] = 0
    jacobian[_RATE, GYRO_BIAS] = -_EYE
    # Then into the axes of the camera after, whose rotation is uncertain, and along the lever.
    coupling = np.eye(6 + KINEMATICS)
    coupling[_POSITION, _POSITION] = coupling[_VELOCITY, _VELOCITY] = coupling[_GRAVITY, _GRAVITY] = back
    coupling[_POSITION, _ROTATION] = coupling[_VELOCITY, _RATE] = lever_cross
    coupling[_VELOCITY, _ROTATION] = cross_matrix(velocity_after)
    coupling[_GRAVITY, _ROTATION] = cross_matrix(after[GRAVITY])

    noise = _noise(samples, gyro, delta_velocity + gravity * interval, 2 * halves, noise_gains)
    noise = coupling @ noise @ coupling.T
    noise[:6, :6] += after[:6, None] * after[:6] * jitter**2
    return Motion(rigid(rotation, position), after, coupling @ jacobian, noise)


def _noise(
    samples: ImuSamples, gyro: np.ndarray, speed_change: np.ndarray, gaps: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """The covariance [21, 21] that one interval adds, before the coupling."""
    calibration = samples.calibration
    interval = float(gaps.sum())
    coarseness = float((gaps**6).sum()) / 144
    rate_change = gyro[-1] - gyro[0]
    rotation = gains[1] * (
        calibration.gyro_noise**2 * interval
        + TUNING.gyro_curvature**2 * coarseness
        + (TUNING.gain * interval) ** 2 * (gyro[0] @ gyro[0])
        + TUNING.clock**2 * (rate_change @ rate_change)
    )
    velocity = gains[0] * (
        calibration.accel_noise**2 * interval
        + TUNING.accel_curvature**2 * coarseness
        + TUNING.gain**2 * (speed_change @ speed_change)
    )
    position = velocity * interval**2 / 3
    walks = calibration.gyro_walk**2 * interval, calibration.accel_walk**2 * interval
    noise = np.diag(np.array([position, rotation, velocity, TUNING.rate**2, *walks, 0]).repeat(3))
    noise[_AXES, _AXES + 6] = noise[_AXES + 6, _AXES] = velocity * interval / 2
    return noise

"""The IMU as a motion model.

The samples of one interval T, less their biases and in the first camera's axes, are preintegrated by the
midpoint rule into a rotation R, a velocity dv and a position dp. With g gravity and r the IMU's place in the
camera, the camera's velocity v and rate w give

    u = v + w x r                                the IMU's velocity
    S = (R,  u T + g T^2 / 2 + dp + r - R r)     the step
    v' = R^T (u + g T + dv) - w' x r,    g' = R^T g,    w' = the last gyro sample

Gravity is a free vector, which keeps the model linear in it: the filter may start in motion.
"""

import math
from dataclasses import dataclass

import numpy as np

from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.matrices import BlockMatrix, outer
from featmatch_ros.geometry.se3 import cross_matrix, rigid
from featmatch_ros.odometry.fusion.kalman import (
    ACCEL_BIAS,
    GRAVITY,
    GYRO_BIAS,
    INERTIAL,
    RATE,
    VELOCITY,
    Belief,
    Transition,
)
from featmatch_ros.sensors.gyro import integrate
from featmatch_ros.sensors.imu import ImuSamples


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

# The errors after the interval, by those before. The IMU's own position and velocity are still along the
# first camera's axes. `Once` and `Twice` are the integrals of the attitude, and `Turned` is R^T Once.
_JACOBIAN = BlockMatrix(
    # v  w      gyro bias  accel bias  g
    "t  -[r_t]  [dp_t]     -Twice      half_t2",  # position
    ".  .       -Turned    .           .",  # rotation
    "1  -[r]    [dv_t]     -Once       t",  # velocity
    ".  .       -1         .           .",  # rate
    ".  .       1          .           .",  # gyro bias
    ".  .       .          1           .",  # accel bias
    ".  .       .          .           1",  # gravity
)
# Those errors into the axes of the camera after, whose rotation is uncertain, and along the lever.
_COUPLING = BlockMatrix(
    "Back  [r]  .     .    .  .  .",
    ".     1    .     .    .  .  .",
    ".     [v]  Back  [r]  .  .  .",
    ".     .    .     1    .  .  .",
    ".     .    .     .    1  .  .",
    ".     .    .     .    .  1  .",
    ".     [g]  .     .    .  .  Back",
)
_NOISE = BlockMatrix(
    "position  .         both      .     .          .           .",
    ".         rotation  .         .     .          .           .",
    "both      .         velocity  .     .          .           .",
    ".         .         .         rate  .          .           .",
    ".         .         .         .     gyro_walk  .           .",
    ".         .         .         .     .          accel_walk  .",
    ".         .         .         .     .          .           .",
)


def with_imu_started(belief: Belief, samples: ImuSamples) -> Belief:
    """The belief with unknown biases, and gravity roughly against the mean specific force."""
    gravity = -samples.calibration.camera_from_imu[:3, :3] @ samples.accel.mean(0)
    return belief.with_kinematics(INERTIAL, np.concatenate([np.zeros(6), gravity]), _START_SIGMAS)


def _integration_weights(times: list[float]) -> np.ndarray:
    """Each sample's weight [2, K] in the single and in the double integral of a piecewise linear signal.

    They are the area of its hat function, and that area times the time from its centroid to the end.
    """
    end = times[-1]
    hats = zip(times[:1] + times[:-1], times, times[1:] + times[-1:], strict=True)
    return np.array([((c - a) / 2, (c - a) / 2 * (end - (a + b + c) / 3)) for a, b, c in hats]).T


def inertial_motion(
    kinematics: np.ndarray, samples: ImuSamples, noise_gains: tuple[float, float], jitter: float
) -> Transition:
    """`noise_gains` scale the accelerometer's and the gyro's variance; `jitter` is the stamps' sigma."""
    mounting = samples.calibration.camera_from_imu
    imu_from_camera = mounting[:3, :3].T
    lever = mounting[:3, 3]
    lever_cross = cross_matrix(lever)
    gyro = samples.gyro.dot(imu_from_camera) - kinematics[GYRO_BIAS]
    accel = samples.accel.dot(imu_from_camera) - kinematics[ACCEL_BIAS]
    times = samples.times.tolist()
    interval = times[-1]
    gaps = samples.times[1:] - samples.times[:-1]

    rotations = integrate(samples, imu_from_camera.dot(kinematics[GYRO_BIAS]))
    weights = _integration_weights(times)
    deltas = weights.dot((rotations @ accel[:, :, None])[:, :, 0])
    integrals = weights.dot(rotations.reshape(-1, 9)).reshape(2, 3, 3)
    rotation = rotations[-1]
    back = rotation.T

    gravity = kinematics[GRAVITY]
    fall = gravity * interval
    speed_change = deltas[0] + fall
    velocity = kinematics[VELOCITY] - lever_cross.dot(kinematics[RATE])
    position = (velocity + 0.5 * fall) * interval + deltas[1] + lever - rotation.dot(lever)
    velocity_after = back.dot(velocity + speed_change)
    gravity_after = back.dot(gravity)
    after = kinematics.copy()
    after[VELOCITY] = velocity_after + lever_cross.dot(gyro[-1])
    after[RATE] = gyro[-1]
    after[GRAVITY] = gravity_after

    jacobian = _JACOBIAN(
        t=interval,
        half_t2=interval**2 / 2,
        r=lever,
        r_t=lever * interval,
        dv_t=deltas[0] * (interval / 2),
        dp_t=deltas[1] * (interval / 3),
        Once=integrals[0],
        Twice=integrals[1],
        Turned=back.dot(integrals[0]),
    )
    coupling = _COUPLING(Back=back, r=lever, v=velocity_after, g=gravity_after)
    noise = _noise(samples.calibration, gyro, speed_change, gaps.tolist(), noise_gains)
    noise = coupling.dot(noise).dot(coupling.T)
    noise[:6, :6] += outer(after[:6] * jitter)
    return Transition(rigid(rotation, position), after, coupling.dot(jacobian), noise)


def _noise(
    calibration: ImuCalibration,
    gyro: np.ndarray,
    speed_change: np.ndarray,
    gaps: list[float],
    gains: tuple[float, float],
) -> np.ndarray:
    """The covariance [21, 21] that one interval adds, before the coupling."""
    interval = sum(gaps)
    coarseness = sum(gap**6 for gap in gaps) / 144
    first_rate = gyro[0].tolist()
    rotation = gains[1] * (
        calibration.gyro_noise**2 * interval
        + TUNING.gyro_curvature**2 * coarseness
        + (TUNING.gain * interval * math.hypot(*first_rate)) ** 2
        + (TUNING.clock * math.dist(first_rate, gyro[-1].tolist())) ** 2
    )
    velocity = gains[0] * (
        calibration.accel_noise**2 * interval
        + TUNING.accel_curvature**2 * coarseness
        + (TUNING.gain * math.hypot(*speed_change.tolist())) ** 2
    )
    return _NOISE(
        position=velocity * interval**2 / 3,
        both=velocity * interval / 2,
        velocity=velocity,
        rotation=rotation,
        rate=TUNING.rate**2,
        gyro_walk=calibration.gyro_walk**2 * interval,
        accel_walk=calibration.accel_walk**2 * interval,
    )

"""Integrates a gyro between frames, and learns its bias from the rotation that the images show."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import entry, native, read_only
from featmatch_ros.geometry.se3 import angle_of, angles_of
from featmatch_ros.geometry.small import sweep, turn
from featmatch_ros.geometry.two_view_rotation import RelativeRotation
from featmatch_ros.sensors.imu import ImuSamples

_EYE = np.eye(3)
_NO_BIAS = np.zeros(3)


class Attitude(NamedTuple):
    """A camera's orientation by the gyro, since the frame at which an unbroken run of samples began."""

    origin_from_camera: np.ndarray  # [3, 3]
    origin: object  # the same for all frames of that run


def rotation_between(source: Attitude | None, target: Attitude | None) -> np.ndarray | None:
    """The target frame from the source frame [3, 3]; None unless the gyro has covered all the way."""
    if source is None or target is None or source.origin is not target.origin:
        return None
    return np.asarray(target.origin_from_camera.T.dot(source.origin_from_camera))


def angle_steps(samples: ImuSamples, bias: np.ndarray = _NO_BIAS) -> np.ndarray:
    """The rotation vector [K - 1, 3] between samples, by the trapezoid rule and in the camera's axes."""
    arrays = samples.times, samples.gyro, bias, samples.calibration.camera_from_imu
    return native(trapezoids)(*[np.ascontiguousarray(each, float) for each in arrays])


@entry(*map(read_only, (np.zeros(2), np.zeros((2, 3)), np.zeros(3), np.eye(4))))
def trapezoids(times: np.ndarray, rates: np.ndarray, bias: np.ndarray, mounting: np.ndarray) -> np.ndarray:
    """`angle_steps`, for arrays of float64."""
    steps = np.zeros((len(times) - 1, 3))
    for k in range(len(steps)):
        for own in range(3):
            angle = ((rates[k, own] + rates[k + 1, own]) / 2 - bias[own]) * (times[k + 1] - times[k])
            for axis in range(3):
                steps[k, axis] += mounting[axis, own] * angle
    return steps


def integrate(samples: ImuSamples, bias: np.ndarray) -> np.ndarray:
    """The camera at the first sample from the camera at each [K, 3, 3]. `bias` [3] is in the IMU's axes."""
    return native(attitudes)(angle_steps(samples, bias))


@entry(np.zeros((2, 3)))
def attitudes(rotations: np.ndarray) -> np.ndarray:
    """The running products [K + 1, 3, 3] of rotation vectors [K, 3], from the identity on."""
    products, transposed = np.empty((len(rotations) + 1, 3, 3)), np.zeros((3, 3))
    transposed[0, 0] = transposed[1, 1] = transposed[2, 2] = 1.0
    for k in range(len(products)):
        if k:
            turn(transposed, (-rotations[k - 1, 0], -rotations[k - 1, 1], -rotations[k - 1, 2]))
        for i in range(3):
            for j in range(3):
                products[k, i, j] = transposed[j, i]
    return products


@dataclass(frozen=True)
class BiasTuning:
    """What is expected of a gyro and its mounting."""

    initial_sigma: float = 0.1  # rad/s, of the bias at power-on
    walk: float = 1e-3  # rad/s^2/sqrt(Hz); more than a data sheet's, to follow a sensor that warms up
    relative_error: float = 0.02  # of a frame's rotation, for the errors of scale, mounting and clock
    gate: float = 7.8  # chi-squared of 3 degrees at 95%; a larger innovation counts ever less


class BiasFilter:
    """A Kalman filter on the bias b [3], in the IMU's axes.

    With G the integrated gyro, V the later camera from the earlier one as the images show it, and C the
    camera from the IMU, the innovation is log(V G) = C (b_true - b) dt + noise.
    """

    def __init__(self, tuning: BiasTuning) -> None:
        self._tuning = tuning
        self.bias = np.zeros(3)
        self._covariance = tuning.initial_sigma**2 * np.eye(3)

    def update(self, samples: ImuSamples, seen: RelativeRotation) -> None:
        """Take in one frame's samples, and the rotation that the images show for it."""
        tuning = self._tuning
        interval = samples.duration
        integrated = integrate(samples, self.bias)[-1]
        innovation = np.array(angles_of(seen.matrix.dot(integrated)))
        jacobian = np.multiply(samples.calibration.camera_from_imu[:3, :3], interval, order="C")
        systematic = tuning.relative_error * angle_of(integrated)
        noise = seen.covariance + (samples.calibration.gyro_noise**2 * interval + systematic**2) * _EYE
        walk = tuning.walk**2 * interval
        native(correct_bias)(self.bias, self._covariance, walk, innovation, jacobian, noise, tuning.gate)


@entry(np.zeros(3), np.eye(3), 0.0, np.zeros(3), np.eye(3), np.eye(3), 0.0)
def correct_bias(
    bias: np.ndarray,
    covariance: np.ndarray,
    walk: float,
    innovation: np.ndarray,
    jacobian: np.ndarray,
    noise: np.ndarray,
    gate: float,
) -> None:
    """One step of `BiasFilter`, in place. Sweeping S out of [S, H P, r] leaves the Kalman update."""
    normal = np.zeros((7, 7))
    for i in range(3):
        covariance[i, i] += walk
        normal[i, 6] = normal[6, i] = innovation[i]
    for i in range(3):
        for j in range(3):
            for k in range(3):
                normal[i, 3 + j] = normal[3 + j, i] = normal[i, 3 + j] + jacobian[i, k] * covariance[k, j]
        for j in range(3):
            normal[i, j] = noise[i, j]
            for k in range(3):
                normal[i, j] += normal[i, 3 + k] * jacobian[j, k]
    sweep(normal, 3)
    share = 1 / max(1.0, -normal[6, 6] / gate)
    for i in range(3):
        bias[i] -= share * normal[3 + i, 6]
        for j in range(3):
            covariance[i, j] += share * normal[3 + i, 3 + j]

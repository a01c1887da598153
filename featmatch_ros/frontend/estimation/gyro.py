"""Integrates a gyro between frames, and learns its bias from the rotation that the images show."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.estimation.se3 import rotation_matrix, rotation_vector
from featmatch_ros.frontend.estimation.two_view_rotation import RelativeRotation
from featmatch_ros.frontend.imu import ImuSamples

MAX_SLICES = 8  # per frame; within one, the axis of rotation is taken to be fixed


class Attitude(NamedTuple):
    """A camera's orientation by the gyro, since the frame at which an unbroken run of samples began."""

    origin_from_camera: np.ndarray  # [3, 3]
    origin: object  # the same for all frames of that run


def rotation_between(source: Attitude | None, target: Attitude | None) -> np.ndarray | None:
    """The target frame from the source frame [3, 3]; None unless the gyro has covered all the way."""
    if source is None or target is None or source.origin is not target.origin:
        return None
    return np.asarray(target.origin_from_camera.T @ source.origin_from_camera)


def angle_steps(samples: ImuSamples) -> np.ndarray:
    """The rotation vector [K - 1, 3] from each sample to the next, by the trapezoid rule."""
    return np.asarray((samples.gyro[1:] + samples.gyro[:-1]) / 2 * np.diff(samples.stamps)[:, None])


def integrate(samples: ImuSamples, bias: np.ndarray) -> np.ndarray:
    """The earlier camera from the later one [3, 3]: the product of exp((gyro - bias) dt), in its axes."""
    steps = angle_steps(samples) - np.diff(samples.stamps)[:, None] * bias
    slices = np.add.reduceat(steps, np.arange(0, len(steps), -(-len(steps) // MAX_SLICES)))
    rotation = np.eye(3)
    for step in slices @ samples.calibration.camera_from_imu[:3, :3].T:
        rotation = rotation @ rotation_matrix(step)
    return rotation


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
        interval = samples.stamps[-1] - samples.stamps[0]
        self._covariance += tuning.walk**2 * interval * np.eye(3)
        integrated = integrate(samples, self.bias)
        innovation = rotation_vector(seen.matrix @ integrated)
        jacobian = samples.calibration.camera_from_imu[:3, :3] * interval

        systematic = tuning.relative_error * np.linalg.norm(rotation_vector(integrated))
        noise = seen.covariance + (samples.calibration.gyro_noise**2 * interval + systematic**2) * np.eye(3)
        expected = jacobian @ self._covariance @ jacobian.T + noise
        surprise = innovation @ np.linalg.solve(expected, innovation)
        gain = self._covariance @ jacobian.T @ np.linalg.inv(expected * max(1, surprise / tuning.gate))
        self.bias = self.bias + gain @ innovation
        self._covariance -= gain @ jacobian @ self._covariance

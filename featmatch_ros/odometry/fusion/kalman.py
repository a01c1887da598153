"""The odometry's error-state Kalman filter.

Everything is expressed in the current camera's axes, so no initial attitude is needed and the unobservable
pose in the world enters no equation. The state is three poses of the camera, each perturbed on the right, and
the kinematic state x:

    in the world, in the keyframe, in the frame before;  velocity, angular rate, both biases, gravity

A motion model gives a step S with error e, and the next x. Each pose T with error d becomes

    T' = T S,    d' = Ad(S^-1) d + e

The landmarks measure the pose in the keyframe, and the wheels the pose in the frame before.
"""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import inverted
from featmatch_ros.geometry.se3 import adjoint, difference, inverse, perturbed

# The poses, by their index in `Belief.poses`. Pose k has the rows 6k to 6k + 5 of the covariance.
WORLD, KEYFRAME, PREVIOUS = range(3)
# The parts of the kinematic state, whose rows follow the poses'.
VELOCITY, RATE, GYRO_BIAS, ACCEL_BIAS, GRAVITY = (slice(start, start + 3) for start in range(0, 15, 3))
TWIST = slice(0, 6)
INERTIAL = slice(6, 15)
KINEMATICS = 15
_POSE_ROWS = 18
_SIZE = _POSE_ROWS + KINEMATICS
# A motion's rows in the state: its step enters all three poses.
_SPREAD = np.array([*range(6)] * 3 + [*range(6, 6 + KINEMATICS)])
_ROWS = [slice(6 * pose, 6 * pose + 6) for pose in (WORLD, KEYFRAME, PREVIOUS)]


class Transition(NamedTuple):
    """What a motion model predicts. The matrices' rows are the step's error [6] and the next x's [15]."""

    step: np.ndarray  # [4, 4], the camera before from the camera after
    kinematics: np.ndarray  # [15]
    jacobian: np.ndarray  # [21, 15], by the last x
    noise: np.ndarray  # [21, 21]


class Belief(NamedTuple):
    """The state and its covariance. No method changes it, so a prediction can be tried and dropped."""

    poses: np.ndarray  # [3, 4, 4]
    kinematics: np.ndarray  # [15]
    covariance: np.ndarray  # [33, 33]

    @classmethod
    def at_origin(cls) -> "Belief":
        """All zero, and certain of it."""
        return cls(np.tile(np.eye(4), (3, 1, 1)), np.zeros(KINEMATICS), np.zeros((_SIZE, _SIZE)))

    def covariance_of(self, pose: int) -> np.ndarray:
        """[6, 6], along the current camera's axes."""
        return self.covariance[_ROWS[pose], _ROWS[pose]]

    @property
    def twist_covariance(self) -> np.ndarray:
        """[6, 6], of the velocity and the angular rate at this instant."""
        return self.covariance[_POSE_ROWS : _POSE_ROWS + 6, _POSE_ROWS : _POSE_ROWS + 6]

    def with_pose(self, pose: int, value: np.ndarray, covariance: np.ndarray | float = 0.0) -> "Belief":
        """With one pose set anew, independent of the rest."""
        poses = self.poses.copy()
        poses[pose] = value
        return Belief(poses, self.kinematics, self._replaced(_ROWS[pose], covariance))

    def with_kinematics(self, part: slice, value: np.ndarray, sigmas: np.ndarray) -> "Belief":
        """With a part of x set anew, independent of the rest."""
        kinematics = self.kinematics.copy()
        kinematics[part] = value
        rows = slice(_POSE_ROWS + part.start, _POSE_ROWS + part.stop)
        return Belief(self.poses, kinematics, self._replaced(rows, np.diag(sigmas**2)))

    def _replaced(self, rows: slice, block: np.ndarray | float) -> np.ndarray:
        covariance = self.covariance.copy()
        covariance[rows] = 0
        covariance[:, rows] = 0
        covariance[rows, rows] = block
        return covariance

    def widened(self, step_noise: np.ndarray) -> "Belief":
        """After an unknown motion of covariance [6, 6]."""
        covariance = self.covariance.copy()
        covariance[:_POSE_ROWS, :_POSE_ROWS] += np.tile(step_noise, (3, 3))
        return self._replace(covariance=covariance)

    def displaced(self, sigma: float) -> "Belief":
        """With a further `sigma` in metres on the position in the world."""
        covariance = self.covariance.copy()
        covariance[:3, :3] += sigma**2 * np.eye(3)
        return self._replace(covariance=covariance)

    def predicted(self, motion: Transition) -> "Belief":
        """One frame later."""
        transition = np.zeros((_SIZE, _SIZE))
        back = adjoint(inverse(motion.step))
        transition[_ROWS[WORLD], _ROWS[WORLD]] = back
        transition[_ROWS[KEYFRAME], _ROWS[KEYFRAME]] = back
        transition[:, _POSE_ROWS:] = motion.jacobian.take(_SPREAD, 0)
        covariance = transition.dot(self.covariance).dot(transition.T)
        covariance += motion.noise.take(_SPREAD, 0).take(_SPREAD, 1)
        poses = self.poses @ motion.step
        poses[PREVIOUS] = motion.step
        return Belief(poses, motion.kinematics, covariance)

    def innovation(self, pose: int, measured: np.ndarray, noise: np.ndarray) -> "Innovation":
        """How a measurement [4, 4] of one pose, with covariance `noise`, differs from the belief."""
        residual = difference(self.poses[pose], measured)
        covariance = self.covariance_of(pose) + noise
        information = inverted(covariance)
        chi_square = float(residual.dot(information).dot(residual))
        return Innovation(pose, measured, residual, noise, covariance, information, chi_square)

    def corrected(self, innovation: "Innovation") -> "Belief":
        """After that measurement. Joseph's form keeps the covariance positive when a prior is very wide."""
        rows = _ROWS[innovation.pose]
        gain = self.covariance[:, rows].dot(innovation.information)
        change = gain.dot(innovation.residual)
        covariance = self.covariance - gain.dot(self.covariance[rows])
        covariance += (gain.dot(innovation.noise) - covariance[:, rows]).dot(gain.T)
        poses = np.array([perturbed(self.poses[pose], change[_ROWS[pose]]) for pose in range(3)])
        return Belief(poses, self.kinematics + change[_POSE_ROWS:], 0.5 * (covariance + covariance.T))


class Innovation(NamedTuple):
    """A measured pose less the predicted one."""

    pose: int
    measured: np.ndarray  # [4, 4]
    residual: np.ndarray  # [6]
    noise: np.ndarray  # [6, 6], the measurement's covariance
    covariance: np.ndarray  # [6, 6], the residual's
    information: np.ndarray  # its inverse
    chi_square: float  # the normalised innovation squared, with six degrees of freedom

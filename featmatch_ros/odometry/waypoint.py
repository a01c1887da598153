"""What the odometry tells a map: the way so far, from which the errors of any part of it can be had.

Errors are perturbed on the right. Those of a product's factors add up, each carried along by an adjoint.
"""

from itertools import count
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import inverted
from featmatch_ros.geometry.se3 import adjoint, difference, inverse

_runs = count()


class UncertainPose(NamedTuple):
    """A pose or a motion, with its errors along the camera's axes at its end."""

    transform: np.ndarray  # [4, 4]
    covariance: np.ndarray = np.zeros((6, 6))  # of the errors that are independent from step to step
    sensitivity: np.ndarray = np.zeros((6, 36))  # to the calibration's, as in `Drift`

    def then(self, motion: "UncertainPose") -> "UncertainPose":
        """After a further motion."""
        back = adjoint(inverse(motion.transform))
        covariance = back.dot(self.covariance).dot(back.T) + motion.covariance
        sensitivity = back.dot(self.sensitivity) + motion.sensitivity
        return UncertainPose(self.transform.dot(motion.transform), covariance, sensitivity)

    def to(self, end: "UncertainPose") -> "UncertainPose":
        """The motion to an earlier or later pose of the same path, with the errors that arose in between."""
        transform = inverse(self.transform).dot(end.transform)
        carried = self.then(UncertainPose(transform))
        variances, axes = np.linalg.eigh(end.covariance - carried.covariance)
        return UncertainPose(
            transform, (axes * np.abs(variances)).dot(axes.T), end.sensitivity - carried.sensitivity
        )

    def reversed(self) -> "UncertainPose":
        """The same motion, from its end to its start."""
        back = adjoint(self.transform)
        return UncertainPose(
            inverse(self.transform), back @ self.covariance @ back.T, -back @ self.sensitivity
        )

    @property
    def total_covariance(self) -> np.ndarray:
        """Both kinds of error together [6, 6]."""
        return np.asarray(self.covariance + self.sensitivity.dot(self.sensitivity.T))

    @property
    def position_variance(self) -> float:
        """The sum over the three axes."""
        return float(self.total_covariance[:3, :3].trace())

    def chi_square(self, other: "UncertainPose", rows: slice = slice(6)) -> float:
        """Of the difference from an independent estimate of the same."""
        residual = difference(self.transform, other.transform)[rows]
        sensitivity = self.sensitivity - other.sensitivity
        covariance = self.covariance + other.covariance + sensitivity @ sensitivity.T
        return float(residual @ inverted(covariance[rows, rows]) @ residual)


class Waypoint(NamedTuple):
    """The odometry at its last pose, for one head."""

    stamp_ns: int
    transform: np.ndarray  # [4, 4], as in `Pose`
    travel: UncertainPose  # the same, as if no pose had ever been declared
    run: int  # the travel of different runs is unrelated
    segment: int  # of the run. The motion between two segments was not measured, and is a guess
    is_tracking: bool = True  # and not coasting
    body_from_camera: np.ndarray = np.eye(4)  # the head's mounting
    stereo_rotation: np.ndarray = np.zeros(3)  # of its right camera, as has been measured
    covariance_scale: float = 1.0
    blinks: int = 0  # poses so far that were coasted, or came after a long wait

    def leads_to(self, other: "Waypoint") -> bool:
        """Whether all the motion between the two was measured."""
        return (self.run, self.segment) == (other.run, other.segment)


class Travel:
    """One run's way, which goes on unbroken when a pose is declared."""

    def __init__(self) -> None:
        self.run = next(_runs)
        self.segment = 0
        self.blinks = 0
        self._declared: tuple[UncertainPose, UncertainPose] | None = None  # the travel then, and the pose

    def at(self, pose: UncertainPose) -> UncertainPose:
        """The way to a pose of the odometry."""
        if self._declared is None:
            return pose
        travel, declared = self._declared
        return travel.then(declared.to(pose))

    def declare(self, old: UncertainPose, new: UncertainPose) -> None:
        """The odometry's pose jumps, and the rig does not."""
        self._declared = self.at(old), new

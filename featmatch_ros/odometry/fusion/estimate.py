"""The pose and the twist as they are reported, with all of their errors."""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import outer
from featmatch_ros.geometry.se3 import log, quaternion, rigid
from featmatch_ros.odometry.fusion.drift import Drift, Sight
from featmatch_ros.odometry.fusion.kalman import PREVIOUS, TWIST, WORLD, Belief

UNKNOWN = 1e6  # the variance of what has not been measured
CONFINED = 1e-6  # and of what is fixed; a filter cannot take 0


class Estimate(NamedTuple):
    """The fields are those of `Pose`."""

    transform: np.ndarray
    twist: np.ndarray
    covariance: np.ndarray
    twist_covariance: np.ndarray

    @classmethod
    def first(cls, belief: Belief, drift: Drift) -> "Estimate":
        """Of a stream's first frame, which has no twist."""
        covariance = belief.covariance_of(WORLD) + drift.covariance
        return cls(belief.poses[WORLD], np.zeros(6), covariance, UNKNOWN * np.eye(6))

    def instantaneous(self, belief: Belief, drift: Drift) -> "Estimate":
        """With the filter's own twist, in place of the mean over a step."""
        covariance = belief.twist_covariance + drift.twist_covariance
        return self._replace(twist=belief.kinematics[TWIST], twist_covariance=covariance)

    def confined(self, up: np.ndarray, height: float) -> "Estimate":
        """On the plane at `height` along the unit normal `up`, and turned about that alone."""
        *axis, scalar = quaternion(self.transform[:3, :3])
        yaw = 2 * math.atan2(up @ axis, scalar)
        position = self.transform[:3, 3]
        transform = rigid(yaw * up, position + (height - up @ position) * up)
        keep = np.zeros((6, 6))  # projects on the translations along the plane and the rotation about `up`
        keep[3:, 3:] = np.outer(up, up)
        keep[:3, :3] = np.eye(3) - keep[3:, 3:]
        covariances = (keep @ each @ keep + CONFINED * (np.eye(6) - keep) for each in self[2:])
        return Estimate(transform, keep @ self.twist, *covariances)


def after_step(
    belief: Belief, drift: Drift, sight: Sight, interval: float, jitter: float
) -> tuple[Estimate, Drift]:
    """The estimate and the drift after the belief's last step. `jitter` is the interval's sigma."""
    step = belief.poses[PREVIOUS]
    twist = log(step) / interval
    drift = drift.after(step, twist, interval, sight)
    covariance = belief.covariance_of(WORLD) + drift.covariance
    step_covariance = belief.covariance_of(PREVIOUS) + drift.twist_covariance * interval**2
    twist_covariance = (step_covariance + outer(twist * jitter)) / interval**2
    return Estimate(belief.poses[WORLD], twist, covariance, twist_covariance), drift

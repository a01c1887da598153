"""`Tie`: a belief of where the rig is, as its pose from one place, which the odometry carries on."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import inverted
from featmatch_ros.geometry.se3 import difference, inverse, perturbed
from featmatch_ros.odometry.waypoint import UncertainPose, Waypoint
from featmatch_ros.places.graph import PoseGraph
from featmatch_ros.places.spacing import steps_of
from featmatch_ros.sensors.clock import SECOND

GATE = 16.8  # the chi-square of a pose's six errors, at 99%
REACH = 3.0  # sigmas of a guess, within which the rig may have got anywhere
CLOSE = 0.4  # steps. Look-alikes are further apart, or they would be one view
UNSEEN = 1.0, 0.5  # a sigma in metres and radians, for a loss and for each second that it lasts


def are_related(first: Waypoint, second: Waypoint) -> bool:
    """Whether the odometry says anything of the motion from one to the other."""
    return first.run == second.run and (first.segment == second.segment or first.stamp_ns < second.stamp_ns)


class Tie(NamedTuple):
    """It holds however the graph's poses move."""

    node: int
    motion: UncertainPose  # from the place's camera to the rig's first one
    waypoint: Waypoint
    is_guessed: bool = False  # a loss lies in the motion

    def carried(self, waypoint: Waypoint) -> "Tie":
        """At another waypoint, which must be related."""
        motion = self.motion.then(self.waypoint.travel.to(waypoint.travel))
        if waypoint.segment == self.waypoint.segment:
            return Tie(self.node, motion, waypoint, self.is_guessed)
        sigmas = np.repeat(UNSEEN, 3) * (1 + (waypoint.stamp_ns - self.waypoint.stamp_ns) / SECOND)
        sigmas[3:] = sigmas[3:].clip(max=np.pi)
        return Tie(
            self.node, motion._replace(covariance=motion.covariance + np.diag(sigmas**2)), waypoint, True
        )

    def seen_from(self, node: int, graph: PoseGraph) -> "Tie":
        """The same belief, from another place."""
        way, has_guess = graph.between(node, self.node)
        return Tie(node, way.then(self.motion), self.waypoint, self.is_guessed or has_guess)

    def pose(self, graph: PoseGraph) -> np.ndarray:
        """The rig's first camera in the map [4, 4]."""
        return np.asarray(graph.pose(self.node) @ self.motion.transform)

    def is_close(self, other: "Tie", graph: PoseGraph, depth: float) -> bool:
        """Whether both put the rig at one spot, in a scene of this depth."""
        return steps_of(inverse(self.pose(graph)) @ other.pose(graph), depth) < CLOSE

    def allows(self, other: "Tie") -> bool:
        """Whether the errors explain the difference from another belief from the same place."""
        if not (self.is_guessed or other.is_guessed):
            return self.motion.chi_square(other.motion) < GATE
        offset = difference(self.motion.transform, other.motion.transform)[:3]
        variance = (self.motion.position_variance + other.motion.position_variance) / 3
        return bool(offset @ offset < REACH**2 * variance)

    def fused(self, measured: "Tie") -> "Tie":
        """The Kalman update by a measurement from the same place."""
        if self.is_guessed:
            return measured
        prior, noise = self.motion, measured.motion.total_covariance
        gain = prior.total_covariance @ inverted(prior.total_covariance + noise)
        keep = np.eye(6) - gain
        # It starts from the measurement, to which the result is the nearer.
        step = keep @ difference(measured.motion.transform, prior.transform)
        covariance = keep @ prior.covariance @ keep.T + gain @ noise @ gain.T
        motion = UncertainPose(
            perturbed(measured.motion.transform, step), covariance, keep @ prior.sensitivity
        )
        return measured._replace(motion=motion)

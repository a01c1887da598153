"""The path so far, in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np

from featmatch_ros.odometry.status import State

MAX_POSES = 1000
FIRST_SPACING = 0.005  # metres


@dataclass(frozen=True, eq=False)
class Waypoint:
    """One pose of the path."""

    stamp_ns: int
    pose: np.ndarray  # odom_from_base
    state: State  # LOST marks the last pose before a loss


class Trail:
    """Ends with the newest pose. When it is full, every second pose goes, so that its start stays."""

    def __init__(self) -> None:
        self.waypoints: list[Waypoint] = []
        self._spacing = FIRST_SPACING

    def add(self, waypoint: Waypoint) -> None:
        """The newest pose replaces the one before, if that had neither moved on nor changed state."""
        if len(self.waypoints) >= 2:
            kept, last = self.waypoints[-2:]
            moved = np.linalg.norm(last.pose[:3, 3] - kept.pose[:3, 3])
            if moved < self._spacing and last.state == kept.state:
                self.waypoints.pop()
        if len(self.waypoints) >= MAX_POSES:
            self.waypoints = self.waypoints[::2]
            positions = np.array([each.pose[:3, 3] for each in self.waypoints])
            steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
            self._spacing = max(self._spacing, float(np.median(steps)))
        self.waypoints.append(waypoint)

    def mark_loss(self) -> None:
        """The odometry was lost after the newest pose."""
        if self.waypoints:
            self.waypoints[-1] = replace(self.waypoints[-1], state=State.LOST)

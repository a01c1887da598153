"""`Schedule`: which of a head's frames the map looks at. It needs no network, only the odometry."""

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.geometry.two_view import MIN_POINTS, median
from featmatch_ros.odometry.waypoint import Waypoint
from featmatch_ros.places.spacing import steps_of
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.tracks import Tracks

FIRST_FRAMES = 3  # of a segment, which are all tried while the rig is not located
RETRY = SECOND // 2  # and then one in so long
LINGER = SECOND  # after which a rig that has slowed or stopped, as at a dock, looks again,
STIR = 0.05  # if it has moved by so many steps
USUAL_DEPTH = 4.0  # metres, until any is measured


class Schedule:
    """`depth` is that of the scene in the last frame that was taken."""

    def __init__(self) -> None:
        self.depth = USUAL_DEPTH
        self._last: Waypoint | None = None
        self._taken = 0  # in this segment

    def is_due(self, waypoint: Waypoint, is_searching: bool) -> bool:
        """After a step of motion, and sooner where that may tell where the rig is."""
        last = self._last
        if last is None or not last.leads_to(waypoint) or last.blinks != waypoint.blinks:
            return True
        waited = waypoint.stamp_ns - last.stamp_ns
        if is_searching and (self._taken < FIRST_FRAMES or waited >= RETRY):
            return True
        before = last.travel.transform.dot(last.body_from_camera)
        motion = inverse(before).dot(waypoint.travel.transform).dot(waypoint.body_from_camera)
        return steps_of(motion, self.depth) >= (STIR if waited >= LINGER else 1.0)

    def take(self, waypoint: Waypoint, tracks: Tracks) -> None:
        """This frame is looked at."""
        self._taken = self._taken + 1 if self._last and self._last.leads_to(waypoint) else 1
        self._last = waypoint
        self.measure(tracks.depths)

    def measure(self, depths: np.ndarray) -> None:
        """Take the scene's depth from its points' [N], which are 0 where unknown."""
        if np.count_nonzero(depths) >= MIN_POINTS:
            self.depth = float(median(depths[depths > 0]))

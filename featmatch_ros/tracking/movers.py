"""Remembers where objects move through the scene, so that they get no new tracks for a while."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.cpu.follow import Followed
from featmatch_ros.tracking.cpu.locate import inside
from featmatch_ros.tracking.cpu.spacing import close_pairs
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame, TrackState


@dataclass(frozen=True)
class MoverTuning:
    """Rejected tracks are an object, and not mistakes, where several near one another move alike."""

    reach: float = 0.12  # of the image's diagonal
    companions: int = 3
    alike: float = 1.0  # pixels a frame by which their flows may differ
    memory: int = 6  # frames; an object that has stopped is scene again after these


def moving_together(
    followed: Followed, frame: TrackedFrame, interval: float, tuning: MoverTuning
) -> TrackState:
    """Those of the rejected tracks that belong to an object. They have moved for `interval` seconds."""
    rejected = followed.rejected
    if rejected.size <= tuning.companions or followed.tracks.size < MIN_POINTS:  # or the scene is unknown
        return NO_TRACKS
    first, second = close_pairs(rejected.points, tuning.reach * np.hypot(*frame.grey.shape))
    alike = np.hypot(*(rejected.velocities[first] - rejected.velocities[second]).T) * interval < tuning.alike
    companions = np.bincount(np.concatenate([first[alike], second[alike]]), minlength=rejected.size)
    return rejected.select(companions >= tuning.companions)


class Movers(NamedTuple):
    """Points of moving objects, a row each."""

    points: np.ndarray
    velocities: np.ndarray
    ages: np.ndarray

    def carried_into(self, frame: TrackedFrame, interval: float, tuning: MoverTuning) -> "Movers":
        """Those that are still remembered and in view, after `interval` seconds at their last velocity."""
        if not len(self.points):
            return self
        points = self.points + self.velocities * interval
        ages = self.ages + 1
        kept = inside(points, frame.grey) & (ages < tuning.memory)
        return Movers(points[kept], self.velocities[kept], ages[kept])

    def joined(self, tracks: TrackState) -> "Movers":
        """These, and then the points of the tracks."""
        return Movers(
            np.vstack([self.points, tracks.points]),
            np.vstack([self.velocities, tracks.velocities]),
            np.concatenate([self.ages, np.zeros(tracks.size, int)]),
        )


NO_MOVERS = Movers(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0, int))

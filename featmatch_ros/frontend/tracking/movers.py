"""Remembers where objects move through the scene, so that they get no new tracks for a while."""

from dataclasses import dataclass

import numpy as np

from featmatch_ros.frontend.estimation.two_view import MIN_POINTS
from featmatch_ros.frontend.tracking.follow import Followed
from featmatch_ros.frontend.tracking.locate import inside
from featmatch_ros.frontend.tracking.spacing import close_pairs
from featmatch_ros.frontend.tracking.state import TrackedFrame


@dataclass(frozen=True)
class MoverTuning:
    """Rejected tracks are an object, and not mistakes, where several near one another move alike."""

    reach: float = 0.12  # of the image's diagonal
    companions: int = 3
    alike: float = 1.0  # pixels a frame by which their flows may differ
    memory: int = 6  # frames; an object that has stopped is scene again after these


class Movers:
    """Points of moving objects, carried on at their last velocity."""

    def __init__(self, tuning: MoverTuning) -> None:
        self._tuning = tuning
        self.points = np.zeros((0, 2))
        self._velocities = np.zeros((0, 2))
        self._ages = np.zeros(0, int)

    def update(self, followed: Followed, frame: TrackedFrame, interval: float) -> np.ndarray:
        """Move on by `interval` seconds, and take in the tracks that the frame has rejected.

        Returns the ids of those that belong to an object.
        """
        tuning, rejected = self._tuning, followed.rejected
        if not len(self.points) and rejected.size <= tuning.companions:
            return rejected.ids[:0]
        first, second = close_pairs(rejected.points, tuning.reach * np.hypot(*frame.grey.shape))
        alike = (
            np.hypot(*(rejected.velocities[first] - rejected.velocities[second]).T) * interval < tuning.alike
        )
        companions = np.bincount(np.concatenate([first[alike], second[alike]]), minlength=rejected.size)
        scene_is_known = followed.tracks.size >= MIN_POINTS
        moving = (companions >= tuning.companions) & scene_is_known

        points = np.vstack([self.points + self._velocities * interval, rejected.points[moving]])
        velocities = np.vstack([self._velocities, rejected.velocities[moving]])
        ages = np.concatenate([self._ages + 1, np.zeros(moving.sum(), int)])
        kept = inside(points, frame.grey) & (ages < tuning.memory)
        self.points = points[kept]
        self._velocities = velocities[kept]
        self._ages = ages[kept]
        return np.asarray(rejected.ids[moving])

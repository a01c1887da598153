"""The tracker's arithmetic behind one interface. The NumPy version is the oracle of the CUDA one."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.cpu.align import AlignTuning
from featmatch_ros.tracking.cpu.locate import Guide, Located, locate
from featmatch_ros.tracking.cpu.predict import PredictTuning
from featmatch_ros.tracking.cpu.reject import RejectTuning, reject
from featmatch_ros.tracking.cpu.seed import Seeds, SeedTuning, seed
from featmatch_ros.tracking.state import Motion, Picture, TrackedFrame


class Steps(Protocol):
    """Functions of their arguments alone. The file of each one's name defines it."""

    def locate(
        self, before: Picture, after: Picture, points: np.ndarray, guide: Guide, check_edges: bool
    ) -> Located:
        """Where points of one image are in another. There is at least one."""

    def reject(self, motion: Motion, camera: Camera | None, threshold: float) -> np.ndarray:
        """Which tracks move with the scene."""

    def seed(self, frame: TrackedFrame, matches: Matches, movers: np.ndarray, budget: int) -> Seeds:
        """Which of the frame's tracks stay, and where new ones start."""


@dataclass(frozen=True)
class NumpySteps(Steps):
    """The steps on the host, each with its tuning."""

    predicting: PredictTuning = field(default_factory=PredictTuning)
    aligning: AlignTuning = field(default_factory=AlignTuning)
    rejecting: RejectTuning = field(default_factory=RejectTuning)
    seeding: SeedTuning = field(default_factory=SeedTuning)

    def locate(
        self, before: Picture, after: Picture, points: np.ndarray, guide: Guide, check_edges: bool
    ) -> Located:
        return locate(before.grey, after.grey, points, guide, check_edges, self.predicting, self.aligning)

    def reject(self, motion: Motion, camera: Camera | None, threshold: float) -> np.ndarray:
        return reject(motion, camera, threshold, self.rejecting)

    def seed(self, frame: TrackedFrame, matches: Matches, movers: np.ndarray, budget: int) -> Seeds:
        return seed(frame, matches, movers, budget, self.seeding)

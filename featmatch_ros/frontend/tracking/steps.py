"""The tracker's arithmetic behind one interface. The NumPy version is the oracle of any other."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.results import Matches
from featmatch_ros.frontend.tracking import align, predict, reject, seed
from featmatch_ros.frontend.tracking.align import Alignment, AlignTuning
from featmatch_ros.frontend.tracking.predict import Prediction, PredictTuning
from featmatch_ros.frontend.tracking.reject import RejectTuning
from featmatch_ros.frontend.tracking.seed import SeedTuning
from featmatch_ros.frontend.tracking.state import Motion, TrackedFrame


class Steps(Protocol):
    """Functions of their arguments alone. The file of each one's name defines it."""

    def predict(self, points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Prediction:
        """Where the points go, judging by the matches `starts` -> `ends`."""

    def align(
        self,
        before: np.ndarray,
        after: np.ndarray,
        points: np.ndarray,
        prediction: Prediction,
        check_edges: bool = False,
    ) -> Alignment:
        """Where they are, judging by the two grey images."""

    def reject(self, motion: Motion, camera: Camera | None, threshold: float) -> np.ndarray:
        """Which tracks move with the scene."""

    def thin(self, points: np.ndarray, size: tuple[int, int], budget: int) -> np.ndarray:
        """Indices of the tracks that are not crowded out."""

    def seed(self, frame: TrackedFrame, matches: Matches, movers: np.ndarray, budget: int) -> np.ndarray:
        """Where new tracks start."""


@dataclass(frozen=True)
class NumpySteps(Steps):
    """The steps on the host, each with its tuning."""

    predicting: PredictTuning = field(default_factory=PredictTuning)
    aligning: AlignTuning = field(default_factory=AlignTuning)
    rejecting: RejectTuning = field(default_factory=RejectTuning)
    seeding: SeedTuning = field(default_factory=SeedTuning)

    def predict(self, points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Prediction:
        return predict.predict(points, starts, ends, self.predicting)

    def align(
        self,
        before: np.ndarray,
        after: np.ndarray,
        points: np.ndarray,
        prediction: Prediction,
        check_edges: bool = False,
    ) -> Alignment:
        return align.align(before, after, points, prediction, check_edges, self.aligning)

    def reject(self, motion: Motion, camera: Camera | None, threshold: float) -> np.ndarray:
        return reject.reject(motion, camera, threshold, self.rejecting)

    def thin(self, points: np.ndarray, size: tuple[int, int], budget: int) -> np.ndarray:
        return seed.thin(points, size, budget, self.seeding)

    def seed(self, frame: TrackedFrame, matches: Matches, movers: np.ndarray, budget: int) -> np.ndarray:
        return seed.seed(frame, matches, movers, budget, self.seeding)

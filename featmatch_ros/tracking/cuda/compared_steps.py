"""Runs the tracker's steps twice, to see whether its kernels agree with their NumPy oracle."""

from collections import defaultdict

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.matching.matches import Matches
from featmatch_ros.runtime.self_check import agreement
from featmatch_ros.tracking.cpu.locate import Guide, Located
from featmatch_ros.tracking.cpu.seed import Seeds
from featmatch_ros.tracking.cpu.steps import NumpySteps, Steps
from featmatch_ros.tracking.state import Motion, Picture, TrackedFrame

SAME_PLACE = 0.1  # pixels


class ComparedSteps(Steps):
    """Gives the results of `steps`. `shares` has, by step and call, how much of them the oracle gives too."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.shares: defaultdict[str, list[float]] = defaultdict(list)
        self._oracle = NumpySteps()

    def locate(
        self, before: Picture, after: Picture, points: np.ndarray, guide: Guide, check_edges: bool
    ) -> Located:
        ours = self.steps.locate(before, after, points, guide, check_edges)
        exact = self._oracle.locate(before, after, points, guide, check_edges)
        is_close = np.linalg.norm(ours.points - exact.points, axis=1) < SAME_PLACE
        self.shares["locate"].append(float(np.mean((ours.found == exact.found) & (is_close | ~exact.found))))
        return ours

    def reject(self, motion: Motion, camera: Camera | None, threshold: float) -> np.ndarray:
        ours = self.steps.reject(motion, camera, threshold)
        if len(ours):
            self.shares["reject"].append(
                float(np.mean(ours == self._oracle.reject(motion, camera, threshold)))
            )
        return ours

    def seed(self, frame: TrackedFrame, matches: Matches, movers: np.ndarray, budget: int) -> Seeds:
        ours = self.steps.seed(frame, matches, movers, budget)
        exact = self._oracle.seed(frame, matches, movers, budget)
        found, expected = (np.vstack([frame.tracks.points[kept], new]) for kept, new in (ours, exact))
        self.shares["seed"].append(agreement(found, expected, SAME_PLACE))
        return ours

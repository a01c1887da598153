"""The errors of estimated poses against true ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import difference, inverse, rigid
from featmatch_ros.geometry.two_view_rotation import best_orthogonal

GATE_95 = 12.592  # of a chi-square with six degrees of freedom
MIN_PATH = 0.5  # metres; a shorter path has no drift worth stating
SEGMENT_SHARE = 0.25  # of the path, over which drift is measured
# A Gaussian error lies within twice the root of its covariance's trace 95 to 99% of the time, by its shape.
SIGMA_BOUND = 2


def nees(error: np.ndarray, covariance: np.ndarray) -> float:
    """The normalised estimation error squared of an error [6] with its covariance [6, 6]."""
    return float(error @ np.linalg.solve(covariance, error))


def motion(poses: np.ndarray, first: int, last: int) -> np.ndarray:
    """One of the poses [N, 4, 4] in the frame of another."""
    return np.asarray(inverse(poses[first]) @ poses[last])


class PosePairs(NamedTuple):
    """The estimated and the true poses [N, 4, 4] of the same frames, each in a world of its own."""

    estimated: np.ndarray
    true: np.ndarray

    @classmethod
    def of(cls, estimated: Sequence[np.ndarray], true: Sequence[np.ndarray]) -> "PosePairs":
        """Those of two lists of poses [4, 4]."""
        return cls(np.array(estimated), np.array(true))

    def centred(self) -> tuple[np.ndarray, np.ndarray]:
        """The estimated and the true positions [N, 3], each about its mean."""
        estimated, true = (poses[:, :3, 3] - poses[:, :3, 3].mean(0) for poses in self)
        return estimated, true

    def alignment(self) -> np.ndarray:
        """The transform [4, 4] that brings the estimated positions nearest to the true ones."""
        rotation = best_orthogonal(*self.centred())
        return rigid(rotation, self.true[:, :3, 3].mean(0) - rotation @ self.estimated[:, :3, 3].mean(0))

    def aligned_errors(self) -> np.ndarray:
        """The distances [N] from the true positions after that fit, in metres."""
        estimated, true = self.centred()
        return np.asarray(np.linalg.norm(estimated @ best_orthogonal(estimated, true).T - true, axis=1))

    def ate(self) -> float:
        """The absolute trajectory error: the RMS of `aligned_errors`."""
        return float(np.sqrt(np.mean(self.aligned_errors() ** 2)))

    def scale(self) -> float:
        """The estimated path's size over the true one's, each as the RMS distance from its mean."""
        estimated, true = map(np.linalg.norm, self.centred())
        return float(estimated / true) if true else np.nan

    def distances(self) -> np.ndarray:
        """The true path's length [N] up to each pose."""
        return np.append(0, np.linalg.norm(np.diff(self.true[:, :3, 3], axis=0), axis=1).cumsum())

    def error_between(self, first: int, last: int) -> tuple[float, float]:
        """Metres and degrees by which the motion between two poses is wrong."""
        error = difference(*(motion(poses, first, last) for poses in self))
        return float(np.linalg.norm(error[:3])), float(np.degrees(np.linalg.norm(error[3:])))

    def errors_since_start(self) -> np.ndarray:
        """Metres and degrees [N, 2] by which each pose is wrong if the first is right."""
        return np.array([self.error_between(0, index) for index in range(len(self.true))])

    def drift(self) -> tuple[float, float] | None:
        """The mean error per metre, in metres and degrees, of all segments of a quarter of the path."""
        along = self.distances()
        if along[-1] <= MIN_PATH:
            return None
        segments = enumerate(np.searchsorted(along, along + SEGMENT_SHARE * along[-1]).tolist())
        errors = [
            np.divide(self.error_between(first, last), along[last] - along[first])
            for first, last in segments
            if last < len(along)
        ]
        metres, degrees = np.mean(errors, 0).tolist()
        return metres, degrees

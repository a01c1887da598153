"""The matches of two images. Positions are source pixels, (0, 0) being the first pixel's centre."""

from dataclasses import dataclass, replace

import numpy as np

from featmatch_ros.matching.features import Features


@dataclass(frozen=True, eq=False)
class Matches:
    """`matches` [M, 2] index the keypoints of image 0, the reference, and image 1, the current one."""

    features0: Features | None  # None for the first frame of a stream
    features1: Features
    matches: np.ndarray
    scores: np.ndarray
    layers: int  # matcher layers that ran
    refined: np.ndarray | None = None  # [M, 2]: `points1`, if `refine_matches` has aligned them

    @classmethod
    def none(cls, features: Features) -> "Matches":
        """Those of an image that has no reference."""
        return cls(None, features, np.zeros((0, 2), np.int32), np.zeros(0, np.float32), 0)

    def __len__(self) -> int:
        return len(self.matches)

    def select(self, which: np.ndarray) -> "Matches":
        """The matches that a mask [M] names."""
        refined = None if self.refined is None else self.refined[which]
        return replace(
            self, matches=self.matches.compress(which, 0), scores=self.scores[which], refined=refined
        )

    @property
    def has_reference(self) -> bool:
        """False for the first frame of a stream."""
        return self.features0 is not None

    @property
    def keypoints0(self) -> np.ndarray:
        """All keypoints [N, 2] of image 0."""
        return np.zeros((0, 2), np.float32) if self.features0 is None else self.features0.keypoints

    @property
    def keypoints1(self) -> np.ndarray:
        """All keypoints [N, 2] of image 1."""
        return self.features1.keypoints

    @property
    def points0(self) -> np.ndarray:
        """The matched keypoints [M, 2] of image 0."""
        return np.asarray(self.keypoints0.take(self.matches[:, 0], axis=0))

    @property
    def points1(self) -> np.ndarray:
        """The matched points [M, 2] of image 1: refined where they could be, and else its keypoints."""
        if self.refined is not None:
            return self.refined.copy()
        return np.asarray(self.keypoints1.take(self.matches[:, 1], axis=0))

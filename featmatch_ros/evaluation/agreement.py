"""Whether a truth moves like a run at all, and along the same axes.

A poor run drifts, jumps or has the wrong scale, but over a second it still turns as the camera did. How those
turns vary marks a recording: even on a straight road a car pitches and sways as on no other. So the tests
compare short motions, and limit what any one of them counts for.
"""

import math

import numpy as np

from featmatch_ros.evaluation.accuracy import MIN_PATH, PosePairs
from featmatch_ros.geometry.se3 import angle_of, difference
from featmatch_ros.geometry.two_view_rotation import best_orthogonal

MIN_POSES = 8  # fewer show nothing
MAX_MOTIONS = 500
STILL = 0.02  # metres and radians; a motion of this size may be all noise
MAX_SCALE_ERROR = 1.25
# Shares of a motion or a path that are left after the best fit.
UNLIKE = 0.5
ALIKE = 0.25
SAME = 0.1
MAX_AXES_ANGLE = math.radians(15)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def _share_left(estimated: np.ndarray, true: np.ndarray) -> float:
    """The median share of vectors [N, 3] that is left by the rotation which fits most of them best."""
    sizes = np.maximum(_lengths(estimated), _lengths(true))
    sizes = sizes.clip(max(np.median(sizes), 1e-12))[:, None]
    estimated, true = estimated / sizes, true / sizes
    left = np.zeros(len(sizes))
    for _ in range(2):
        kept = left <= np.percentile(left, 75)
        left = _lengths(estimated @ best_orthogonal(estimated[kept], true[kept]).T - true)
    return float(np.median(left))


def is_of_other_size(pairs: PosePairs) -> bool:
    """Whether the true path is long enough to show a scale, and the run has another."""
    return pairs.distances()[-1] > MIN_PATH and not 1 / MAX_SCALE_ERROR < pairs.scale() < MAX_SCALE_ERROR


class Agreement:
    """The motions of a run and of a truth over `lag` poses, each on the axes of its own camera.

    `frames` [N] are the poses' frames. A motion across missing ones is used only if there are few others.
    """

    def __init__(self, pairs: PosePairs, frames: np.ndarray, lag: int) -> None:
        self._pairs = pairs
        lag = max(1, min(lag, len(frames) // 8))
        starts = np.flatnonzero(frames[lag:] - frames[:-lag] == lag)
        if len(starts) < len(frames) / 4:
            starts = np.arange(len(frames) - lag)
        starts = starts[:: 1 + len(starts) // MAX_MOTIONS]
        motions = [[difference(poses[start], poses[start + lag]) for start in starts] for poses in pairs]
        self._steps, self._turns = np.split(np.array(motions), 2, axis=2)  # [2, M, 3], the run's first

    def _comparable(self) -> np.ndarray:
        """The steps and the turns [2, 2, M, 3] of the run and of the truth, each kind near a size of 1."""
        steps = self._steps / (np.median(_lengths(self._steps), axis=1) + STILL)[:, None, None]
        turns = self._turns / (np.median(_lengths(self._turns)) + STILL)
        return np.stack([steps, turns], axis=1)

    def misfit(self, rotation: np.ndarray | None = None) -> float:
        """Near 0 if the motions are the same but for their scale, and about 1 if they are unrelated."""
        estimated, true = self._comparable()
        turned = estimated if rotation is None else estimated @ rotation.T
        return float(np.median(_lengths(turned - true), axis=1).mean())

    def axes_angle(self) -> float:
        """The radians between the truth's axes and the camera's, if the motions clearly show any. Else 0."""
        rotation = best_orthogonal(*self._comparable().reshape(2, -1, 3))
        is_clear = self.misfit() > ALIKE / 2 and self.misfit(rotation) < self.misfit() / 2
        return angle_of(rotation) if is_clear and angle_of(rotation) > MAX_AXES_ANGLE else 0.0

    def lacks_orientations(self) -> bool:
        """Whether the truth's orientation is a placeholder: as the camera moves and turns, it never does."""
        is_constant = _lengths(self._turns[1]).max() < 1e-9 and self._steps[1].any()
        return bool(is_constant and np.percentile(_lengths(self._turns[0]), 75) > STILL)

    def has_other_scale(self) -> bool:
        """Whether the steps account for most of a path's other size. A loss or a drift changes that too."""
        if not is_of_other_size(self._pairs):
            return False
        estimated, true = _lengths(self._steps).sum(1)
        scale = self._pairs.scale()
        halfway = true * math.sqrt(scale)
        return bool(estimated > halfway if scale > 1 else estimated < halfway)

    def _turns_vary_alike(self, limit: float) -> bool:
        """Whether at some mounting the turns differ from later ones in the same way. A drift cancels."""
        estimated, true = self._turns - np.roll(self._turns, self._turns.shape[1] // 3, axis=1)
        return _share_left(estimated, true) < limit

    def _has_same_steps(self) -> bool:
        """As a run has whose heading drifts."""
        estimated, true = self._steps
        return bool(np.median(_lengths(estimated - true)) < SAME * np.median(_lengths(true)))

    def turns_otherwise(self) -> bool:
        """Whether the truth's turns clearly vary, and neither they nor its steps are the run's."""
        is_clear = np.linalg.norm(self._turns[1].std(0)) > STILL
        return is_clear and not (self._turns_vary_alike(UNLIKE) or self._has_same_steps())

    def is_unrelated(self) -> bool:
        """Whether nothing shows that both are of one recording: not the turns, the steps or the path."""
        if self._turns_vary_alike(ALIKE):
            return False
        size = np.median(_lengths(self._pairs.centred()[1]))
        share = ALIKE if self.lacks_orientations() else SAME
        noise = 0 if self.turns_otherwise() else STILL  # a camera that only turns has no path to tell by
        has_same_path = np.median(self._pairs.aligned_errors()) < max(noise, share * size)
        return is_of_other_size(self._pairs) or not (has_same_path or self._has_same_steps())

"""Whether a truth moves like a run at all, and along the same axes.

A poor run drifts, jumps or has the wrong scale, but over a second it still turns or moves as the camera did.
So the tests compare short motions, limit what any one of them counts for, and allow for any scale.
"""

import math

import numpy as np

from featmatch_ros.evaluation.accuracy import PosePairs, best_rotation
from featmatch_ros.geometry.se3 import angle_of, difference

MIN_POSES = 8  # fewer show nothing
MAX_MOTIONS = 500
STILL = 0.02  # metres and radians; a motion of this size may be all noise
CLEAR_TURN = math.radians(3)  # over one motion
CLEAR_PATH = 0.2  # metres from the positions' mean
# Shares of a motion or a path that are left after the best fit.
OTHER_SHAPE = 0.6
OTHER_TURNS = 0.5
ALIKE = 0.25
SAME = 0.05
MAX_AXES_ANGLE = math.radians(15)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(vectors, axis=-1))


def _share_left(estimated: np.ndarray, true: np.ndarray, shortest: float) -> float:
    """The mean share of vectors [N, 3] that remains after the best rotation. None counts for more than 1."""
    sizes = np.maximum(_lengths(estimated), _lengths(true)).clip(shortest)[:, None]
    estimated, true = estimated / sizes, true / sizes
    return float(_lengths(estimated @ best_rotation(estimated, true).T - true).clip(max=1).mean())


def _shape_left(estimated: np.ndarray, true: np.ndarray) -> float:
    """`_share_left` at the best scale too."""
    estimated, true = (each / max(np.median(_lengths(each)), 1e-12) for each in (estimated, true))
    return _share_left(estimated, true, 1)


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
        rotation = best_rotation(*self._comparable().reshape(2, -1, 3))
        is_clear = self.misfit() > ALIKE / 2 and self.misfit(rotation) < self.misfit() / 2
        return angle_of(rotation) if is_clear and angle_of(rotation) > MAX_AXES_ANGLE else 0.0

    def lacks_orientations(self) -> bool:
        """Whether the truth's orientation is a placeholder: as the camera moves and turns, it never does."""
        is_constant = _lengths(self._turns[1]).max() < 1e-9 and self._steps[1].any()
        return bool(is_constant and np.percentile(_lengths(self._turns[0]), 75) > STILL)

    def _turns_left(self) -> float | None:
        """The share of the clear turns that no mounting explains. None if there are too few to tell."""
        is_clear = _lengths(self._turns).max(0) > CLEAR_TURN
        if is_clear.mean() < 1 / 3 or self.lacks_orientations():
            return None
        estimated, true = self._turns[:, is_clear]
        return _share_left(estimated, true, CLEAR_TURN)

    def turns_otherwise(self) -> bool:
        """Whether there are clear turns, and they are not the same ones."""
        return (self._turns_left() or 0) > OTHER_TURNS

    def _is_of_like_size(self) -> bool:
        return 0.5 < self._pairs.scale() < 2

    def _moves_the_same(self) -> bool:
        """Whether the whole path fits closely, or the steps fit as they are, as under a drift in heading."""
        estimated, true = self._steps
        steps_left = _lengths(estimated - true).mean() / max(_lengths(true).mean(), 1e-12)
        has_same_steps = steps_left < 2 * SAME and _lengths(true).mean() > STILL
        return bool(has_same_steps) or (
            _shape_left(*self._pairs.centred()) < SAME and self._is_of_like_size()
        )

    def _moves_otherwise(self) -> bool:
        """Whether both clearly move, and neither their paths nor their steps have one shape."""
        positions = self._pairs.centred()
        sizes = [np.median(_lengths(each)) for each in positions]
        if min(sizes) < STILL or max(sizes) < CLEAR_PATH:
            return False
        left = min(_shape_left(*positions), _shape_left(*self._steps))
        return left > (OTHER_SHAPE if self._is_of_like_size() else ALIKE)

    def is_unrelated(self) -> bool:
        """Turns that are clearly the same or clearly others decide. Else the paths do."""
        if self.turns_otherwise():
            return not self._moves_the_same()
        turns_left = self._turns_left()
        return (turns_left is None or turns_left > ALIKE) and self._moves_otherwise()

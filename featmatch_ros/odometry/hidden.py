"""Keeps the landmarks that a sudden occlusion has hidden, since the tracker may bring their tracks back."""

import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.landmarks import INVERSE_DEPTH, LOADINGS, RAY_X, RAY_Y, TRUST, VARIANCE, Head
from featmatch_ros.odometry.observations import MIN_DEPTH_RATIO

SUDDEN_LOSS = 0.4  # of a keyframe's landmarks
REPLACES = 0.8  # of the proven landmarks; an occlusion that grows must not replace the keyframe that saw all
MAX_KEYFRAMES = 30  # for which they are kept


class Hidden:
    """An earlier keyframe's landmarks. They lack the errors of the steps since, so they are a last resort."""

    def __init__(self, head: Head) -> None:
        self._ids, self._landmarks = head.ids, head.landmarks
        self._pose = np.eye(4)  # the present keyframe's, in theirs
        self._age = 0

    def __len__(self) -> int:
        """How many there are; none once they are too old."""
        return len(self._ids) * (self._age <= MAX_KEYFRAMES)

    def is_better_than(self, head: Head) -> bool:
        """Whether these are to be kept in place of a later keyframe's."""
        later, own = (np.count_nonzero(table[TRUST] > 0) for table in (head.landmarks, self._landmarks))
        return bool(later < REPLACES * own)

    def follow(self, step: np.ndarray) -> None:
        """Go on by a `step` [4, 4] to the next keyframe."""
        self._pose = self._pose.dot(step)
        self._age += 1

    def restored_to(self, head: Head, ids: np.ndarray) -> Head:
        """A head that also has those landmarks whose tracks are among the `ids`."""
        is_back = np.isin(self._ids, ids) & ~np.isin(self._ids, head.ids)
        table, back = self._landmarks[:, is_back], inverse(self._pose)
        moved = back[:3, :3] @ rays(table[[RAY_X, RAY_Y]].T).T + back[:3, 3:] * table[INVERSE_DEPTH]
        shrink = 1.0 / np.maximum(moved[2], MIN_DEPTH_RATIO)
        table[[RAY_X, RAY_Y]] = moved[:2] * shrink
        table[INVERSE_DEPTH] *= shrink
        table[VARIANCE] = (table[VARIANCE] + np.square(table[LOADINGS:]).sum(0)) * shrink**4
        table[LOADINGS:] = 0.0
        joined = np.concatenate([head.ids, self._ids[is_back]])
        order = np.argsort(joined)
        return head._replace(ids=joined[order], landmarks=np.hstack([head.landmarks, table]).take(order, 1))

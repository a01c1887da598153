"""Tells a frozen camera from a simulated one that stands still. Both repeat their image exactly.

A camera that has shown sensor noise never repeats itself. Otherwise the IMU or the wheels decide, and without
them the way in which the image came to rest.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from featmatch_ros.geometry.two_view import median
from featmatch_ros.tracking.tracks import Tracks


@dataclass(frozen=True)
class RepeatTuning:
    """Flows are the tracks' median pixels a frame."""

    min_tracks: int = 8
    rest_px: float = 0.3
    braking: float = 0.6  # a flow that has fallen to this share of the one before may be 0 in the next frame
    noisy_after: int = 4  # frames in a row of jitter at rest


TUNING = RepeatTuning()


class Liveness(enum.Enum):
    """What a frame's image is."""

    LIVE = enum.auto()  # new, or the same because nothing has moved
    UNSURE = enum.auto()  # the same after a sudden stop, which is likelier than a freeze
    FROZEN = enum.auto()


class RepeatWatch:
    """Follows one stream of tracks."""

    def __init__(self) -> None:
        self._ids = np.zeros(0, np.uint32)
        self._velocities = np.zeros((0, 2))
        self._flows = 0.0, 0.0  # of the last two frames that were new
        self._jitters = 0
        self._has_noise = False
        self._has_stood = False  # an exact repeat has been taken for standing still
        self._liveness = Liveness.LIVE

    def remember(self, tracks: Tracks) -> None:
        """Keep a frame to compare the next one with."""
        self._ids = tracks.ids.copy()
        self._velocities = tracks.velocities.copy()

    def judge(self, tracks: Tracks, interval: float, aid_says_still: Callable[[], bool | None]) -> Liveness:
        """`aid_says_still` gives the verdict of the IMU or the wheels, if there is one."""
        if tracks.is_repeat and np.count_nonzero(tracks.ages) >= TUNING.min_tracks:
            self._liveness = self._explain(aid_says_still())
            self._has_stood |= self._liveness is Liveness.LIVE
            return self._liveness
        speeds = np.hypot(tracks.velocities[:, 0], tracks.velocities[:, 1])[tracks.ages > 0]
        flow = float(median(speeds)) * interval if len(speeds) >= TUNING.min_tracks else math.inf
        if flow < TUNING.rest_px:
            _, before, now = np.intersect1d(self._ids, tracks.ids, assume_unique=True, return_indices=True)
            # Noise moves a track back and forth, and a creeping camera moves it one way.
            reversed_steps = (tracks.velocities[now] * self._velocities[before]).sum(1) < 0
            self._jitters = self._jitters + 1 if 2 * np.count_nonzero(reversed_steps) > len(now) else 0
            self._has_noise |= self._jitters >= TUNING.noisy_after
        self.remember(tracks)
        self._flows = self._flows[1], flow if math.isfinite(flow) else 0.0
        self._liveness = Liveness.LIVE
        return self._liveness

    def _explain(self, aid_says_still: bool | None) -> Liveness:
        if self._has_noise or self._liveness is Liveness.FROZEN:
            return Liveness.FROZEN
        if aid_says_still is not None:
            return Liveness.LIVE if aid_says_still else Liveness.FROZEN
        earlier, last = self._flows
        if last < TUNING.rest_px or self._liveness is Liveness.UNSURE:
            self._flows = 0.0, 0.0
            return Liveness.LIVE
        return Liveness.UNSURE if self._has_stood or last < TUNING.braking * earlier else Liveness.FROZEN

"""Tells a frozen camera from a simulated one that stands still. Both repeat their image exactly.

A camera that has shown sensor noise never repeats itself. Otherwise the IMU or the wheels decide, and without
them the way in which the image came to rest.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from featmatch_ros.tracking.tracks import Tracks


@dataclass(frozen=True)
class RepeatTuning:
    """Flows are the tracks' median pixels a frame."""

    min_tracks: int = 8
    samples: int = 16  # tracks that the median is taken of
    rest_px: float = 0.3
    braking: float = 0.6  # a flow that has fallen to this share of the one before may be 0 in the next frame
    noisy_after: int = 4  # frames in a row of jitter at rest


TUNING = RepeatTuning()
_Frame = tuple[np.ndarray, np.ndarray, float]  # its tracks' velocities [N, 2] and ages [N], and its interval


def _flow(frame: _Frame | None, unknown: float) -> float:
    """It is `unknown` with too few tracks."""
    if frame is None:
        return unknown
    velocities, ages, interval = frame
    every = len(ages) // TUNING.samples + 1
    sample = zip(velocities[::every].tolist(), ages[::every].tolist(), strict=True)
    speeds = sorted([math.hypot(*velocity) for velocity, age in sample if age])
    return speeds[len(speeds) // 2] * interval if len(speeds) * every >= TUNING.min_tracks else unknown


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
        self._frames: tuple[_Frame | None, _Frame | None] = None, None  # the last two that were new
        self._jitters = 0
        self._has_noise = False
        self._has_stood = False  # an exact repeat has been taken for standing still
        self._liveness = Liveness.LIVE

    def judge(
        self, tracks: Tracks, interval: float, was_moving: bool, aid_says_still: Callable[[], bool | None]
    ) -> Liveness:
        """`aid_says_still` gives the verdict of the IMU or the wheels, if there is one."""
        if tracks.is_repeat and np.count_nonzero(tracks.ages) >= TUNING.min_tracks:
            self._liveness = self._explain(aid_says_still())
            self._has_stood |= self._liveness is Liveness.LIVE
            return self._liveness
        self._frames = self._frames[1], (tracks.velocities, tracks.ages, interval)
        if not (was_moving or self._has_noise) and _flow(self._frames[1], math.inf) < TUNING.rest_px:
            _, before, now = np.intersect1d(self._ids, tracks.ids, assume_unique=True, return_indices=True)
            # Noise moves a track back and forth, and a creeping camera moves it one way.
            reversed_steps = (tracks.velocities[now] * self._velocities[before]).sum(1) < 0
            self._jitters = self._jitters + 1 if 2 * np.count_nonzero(reversed_steps) > len(now) else 0
            self._has_noise |= self._jitters >= TUNING.noisy_after
            self._ids, self._velocities = tracks.ids.copy(), tracks.velocities.copy()
        self._liveness = Liveness.LIVE
        return self._liveness

    def _explain(self, aid_says_still: bool | None) -> Liveness:
        if self._has_noise or self._liveness is Liveness.FROZEN:
            return Liveness.FROZEN
        if aid_says_still is not None:
            return Liveness.LIVE if aid_says_still else Liveness.FROZEN
        earlier, last = (_flow(frame, 0.0) for frame in self._frames)
        if last < TUNING.rest_px or self._liveness is Liveness.UNSURE:
            self._frames = None, None
            return Liveness.LIVE
        return Liveness.UNSURE if self._has_stood or last < TUNING.braking * earlier else Liveness.FROZEN

"""Finds the tracks that lag behind their surroundings, since a pattern on the camera holds them.

Dots, dirt and hot pixels are fine detail, which a median filter takes out. What it leaves is the scene. That
shows a motion of under a pixel, whether the tracks rest or are only dragged, and however few of them are.
A track beside the edge of a near thing lags too, but what it is on is seldom such a spot.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.config import LagTuning
from featmatch_ros.tracking.layers import SIDE, Layers
from featmatch_ros.tracking.squares import explain
from featmatch_ros.tracking.state import NO_TRACKS, Picture, TrackedFrame, TrackState

ROUNDING = 0.3  # grey levels, RMS, that no residual is below


class LagCheck:
    """Follows one stream. A look takes time, so it looks at a sample of the frames."""

    def __init__(self, tuning: LagTuning) -> None:
        self._tuning = tuning
        # An anchor often comes again. A picture that is held would keep its buffer on a GPU.
        self._known: WeakKeyDictionary[Picture, Layers] = WeakKeyDictionary()
        self._frames = 0
        self._looked_ns = -math.inf
        self._proven_ns = -math.inf  # when enough tracks on spots last lagged

    def lagging(self, anchor: TrackedFrame, frame: TrackedFrame, is_urgent: bool) -> TrackState:
        """The frame's tracks that have lagged since the anchor, if only a pattern explains so many."""
        tuning = self._tuning
        self._frames += 1
        is_due = frame.stamp_ns - self._looked_ns >= tuning.period * SECOND
        if not (is_due or is_urgent or self._frames <= tuning.first_frames):
            return NO_TRACKS
        shared, slow, _ = anchor.tracks.count_near(frame.tracks, "points", tuning.reach, min_age=0)
        if slow < max(2 * MIN_POINTS, shared / 2):
            return NO_TRACKS
        self._looked_ns = frame.stamp_ns
        then, now = anchor.tracks.shared_with(frame.tracks)
        before, after = self._layers(anchor.picture), self._layers(frame.picture)
        on_spots = before.has_spots(then.points, tuning)
        lags, _ = compare(before, after, then.points[on_spots], now.points[on_spots], tuning)
        is_proof = np.count_nonzero(lags) > tuning.share * now.size
        if not is_proof and frame.stamp_ns - self._proven_ns >= tuning.memory * SECOND:
            return NO_TRACKS
        lags, rests = compare(before, after, then.points, now.points, tuning)
        # What passes through a standing projector's light lags too, but more of the view stays.
        if lags.mean() <= max(tuning.share, rests.mean()):
            return NO_TRACKS
        if is_proof:
            self._proven_ns = frame.stamp_ns
        return now.select(lags)

    def _layers(self, picture: Picture) -> Layers:
        if picture not in self._known:
            self._known[picture] = Layers.of(picture.grey, self._tuning)
        return self._known[picture]


def compare(
    before: Layers, after: Layers, starts: np.ndarray, ends: np.ndarray, tuning: LagTuning
) -> tuple[np.ndarray, np.ndarray]:
    """Which points have gone less far than the scene around them [N], and where that rests [N].

    One step of Lucas-Kanade, from each point's own way, gives the lead of its surroundings.
    """
    first, second = before.surroundings(starts), after.surroundings(ends)
    mean = (first + second) / 2
    leads, explained, residuals = explain(first[:, 0] - second[:, 0], mean[:, 0], mean[:, 1:], SIDE)
    is_sure = explained > tuning.sigmas**2 * (residuals**2 + ROUNDING**2)
    own, theirs = np.hypot(*(ends - starts).T), np.hypot(*(ends - starts + leads).T)
    is_behind = theirs - own > np.maximum(tuning.least, tuning.parallax * theirs)
    return is_sure & is_behind, theirs < tuning.least

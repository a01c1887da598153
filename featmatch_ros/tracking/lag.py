"""Finds the tracks that lag behind their surroundings, since a pattern on the camera holds them.

Dots, dirt and hot pixels are fine detail, which a median filter takes out. What it leaves is the scene. That
shows a motion of under a pixel, whether the tracks rest or are only dragged, and however few of them are.
A track beside the edge of a near thing lags too, but what it is on is seldom such a spot.
"""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.config import LagTuning
from featmatch_ros.tracking.squares import explain, sampled
from featmatch_ros.tracking.state import NO_TRACKS, Picture, TrackedFrame, TrackState

BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16
MEDIAN = 5  # pixels at half the size; two passes take out spots of up to nine full ones
GREY, BLACK = 128, 16  # the level to which the light is evened out, and that below which it is noise
ROUNDING = 0.3  # grey levels, RMS, that no residual is below
CORE = 7  # pixels at half the size: what a track is on
GRAIN = 50  # the detail that noise leaves there


class Layers(NamedTuple):
    """An image at half the size, as float32."""

    spots: np.ndarray
    rest: np.ndarray
    scene: np.ndarray  # the rest, smoothed, and without soft shadows and flicker, which move too

    @classmethod
    def of(cls, picture: Picture, tuning: LagTuning) -> "Layers":
        """The picture's. `pyrDown` would wake OpenCV's threads, which takes longer than a GPU's frame."""
        half = cv2.sepFilter2D(picture.grey, -1, BINOMIAL, BINOMIAL)[::2, ::2].copy()
        rest = cv2.medianBlur(cv2.medianBlur(half, MEDIAN), MEDIAN).astype(np.float32)
        smooth = cv2.sepFilter2D(rest, -1, BINOMIAL, BINOMIAL, delta=BLACK)
        return cls(half - rest, rest, cv2.divide(smooth, cv2.blur(smooth, (tuning.light,) * 2), scale=GREY))

    def has_spots(self, points: np.ndarray, tuning: LagTuning) -> np.ndarray:
        """Whether those are nearly all of the detail at each of the `points` [N, 2] of the full image."""
        return _detail(self.spots, points) > tuning.spot * (_detail(self.rest, points) + GRAIN)


class LagCheck:
    """Follows one stream. A look takes time, so it looks at a sample of the frames, and of their tracks."""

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
        is_proven = frame.stamp_ns - self._proven_ns < tuning.memory * SECOND
        sample = slice(None, None, -(-now.size // tuning.samples))
        lags, _ = compare(before, after, then.points[sample], now.points[sample], tuning)
        if lags.any() and not is_proven:
            lags &= before.has_spots(then.points[sample], tuning)
        if lags.mean() < tuning.share / 2:
            return NO_TRACKS
        lags, rests = compare(before, after, then.points, now.points, tuning)
        # What passes through a standing projector's light lags too, but more of the view stays.
        if lags.mean() <= max(tuning.share, rests.mean()):
            return NO_TRACKS
        if np.mean(lags & before.has_spots(then.points, tuning)) > tuning.share:
            self._proven_ns = frame.stamp_ns
        return now.select(lags) if is_proven or self._proven_ns == frame.stamp_ns else NO_TRACKS

    def _layers(self, picture: Picture) -> Layers:
        if picture not in self._known:
            self._known[picture] = Layers.of(picture, self._tuning)
        return self._known[picture]


def _around(image: np.ndarray, points: np.ndarray, side: int) -> np.ndarray:
    """The squares [N, side, side] of a layer, around `points` [N, 2] of the full image."""
    centres = (points / 2).tolist()
    return np.stack([cv2.getRectSubPix(image, (side, side), each) for each in centres])


def _detail(layer: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The sum of its squared slopes at each point [N]."""
    cores = _around(layer, points, CORE)
    return np.asarray(sum(np.square(np.diff(cores, axis=axis)).sum((1, 2)) for axis in (1, 2)))


def compare(
    before: Layers, after: Layers, starts: np.ndarray, ends: np.ndarray, tuning: LagTuning
) -> tuple[np.ndarray, np.ndarray]:
    """Which points have gone less far than the scene around them [N], and where that rests [N].

    One step of Lucas-Kanade, from each point's own way, gives the lead of its surroundings.
    """
    first, second = _around(before.scene, starts, tuning.square), _around(after.scene, ends, tuning.square)
    mean = (first + second) / 2
    # A central difference spans four pixels of the full image.
    slopes = [(sampled(mean, x, y) - sampled(mean, -x, -y)) / 4 for x, y in ((1, 0), (0, 1))]
    leads, explained, residuals = explain(sampled(first) - sampled(second), mean, slopes)
    is_sure = explained > tuning.sigmas**2 * (residuals**2 + ROUNDING**2)
    own, theirs = np.hypot(*(ends - starts).T), np.hypot(*(ends - starts + leads).T)
    is_behind = theirs - own > np.maximum(tuning.least, tuning.parallax * theirs)
    return is_sure & is_behind, theirs < tuning.least

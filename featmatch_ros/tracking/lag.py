"""Finds the tracks that lag behind their surroundings, since a pattern on the camera holds them.

Dots, dirt and hot pixels are fine detail, which a median filter takes out. What it leaves is the scene. That
shows a motion of under a pixel, whether the tracks rest or are only dragged, and however few of them are.
"""

import math

import cv2
import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.config import LagTuning
from featmatch_ros.tracking.squares import explain, sampled
from featmatch_ros.tracking.state import NO_TRACKS, Picture, TrackedFrame, TrackState

MEDIAN = 5  # pixels at half the size, which takes out spots of up to eight full ones
GREY, BLACK = 128, 16  # the level to which the light is evened out, and that below which it is noise
ROUNDING = 0.3  # grey levels, RMS, that no residual is below


class LagCheck:
    """Follows one stream. A look takes time, so it looks at a sample of the frames, and of their tracks."""

    def __init__(self, tuning: LagTuning) -> None:
        self._tuning = tuning
        self._frames = 0
        self._looked_ns = -math.inf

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
        images = coarse(anchor.picture, tuning), coarse(frame.picture, tuning)
        stride = -(-now.size // tuning.samples)
        lags, _ = compare(*images, then.points[::stride], now.points[::stride], tuning)
        if lags.mean() < tuning.share / 2:
            return NO_TRACKS
        lags, rests = compare(*images, then.points, now.points, tuning)
        # What passes before a standing camera has such tracks along its edges, but more of the view stays.
        return now.select(lags) if lags.mean() > max(tuning.share, rests.mean()) else NO_TRACKS


def coarse(picture: Picture, tuning: LagTuning) -> np.ndarray:
    """Its image at half the size, without spots, and without soft shadows and flicker, which move too."""
    smooth = cv2.GaussianBlur(np.add(cv2.medianBlur(picture.shrunk(1), MEDIAN), BLACK, dtype="f4"), (5, 5), 0)
    return cv2.divide(smooth, cv2.blur(smooth, (tuning.light, tuning.light)), scale=GREY)


def _around(image: np.ndarray, points: np.ndarray, side: int) -> np.ndarray:
    """The squares [N, side, side] of a `coarse` image around `points` [N, 2] of the full one."""
    centres = (points / 2).tolist()
    return np.stack([cv2.getRectSubPix(image, (side, side), each) for each in centres])


def compare(
    before: np.ndarray, after: np.ndarray, starts: np.ndarray, ends: np.ndarray, tuning: LagTuning
) -> tuple[np.ndarray, np.ndarray]:
    """Which points have gone less far than the `coarse` image around them [N], and where that rests [N].

    One step of Lucas-Kanade, from each point's own way, gives the lead of its surroundings.
    """
    first, second = _around(before, starts, tuning.square), _around(after, ends, tuning.square)
    mean = (first + second) / 2
    slopes = [
        (sampled(mean, x, y) - sampled(mean, -x, -y)) / 4 for x, y in ((1, 0), (0, 1))
    ]  # per full pixel
    leads, spreads, residuals = explain(sampled(first) - sampled(second), mean, slopes)
    squared = (leads[:, None] @ np.linalg.solve(spreads, leads[:, :, None])).ravel()
    is_sure = squared > tuning.sigmas**2 * (residuals**2 + ROUNDING**2)
    own, theirs = np.hypot(*(ends - starts).T), np.hypot(*(ends - starts + leads).T)
    is_behind = theirs - own > np.maximum(tuning.least, tuning.parallax * theirs)
    return is_sure & is_behind, theirs < tuning.least

"""Evidence that the camera has moved between two frames, although their tracks rest in the image.

A camera that stands gives none: its gyro reads a bias, its depths stay, and what passes by leaves the
surroundings of most tracks alone. But where there is nothing besides dots, no image can show that it stands.
"""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.matrices import product
from featmatch_ros.geometry.se3 import angle_of
from featmatch_ros.geometry.two_view import MIN_POINTS, median
from featmatch_ros.tracking.config import FixedTuning
from featmatch_ros.tracking.squares import STEP, explain, shading
from featmatch_ros.tracking.state import TrackState

SIGMA_PER_MAD = 1.48  # of a normal distribution
SMOOTHED_NOISE = 0.45  # the sigma of white noise after a binomial 3x3 filter, per that of what it removes


def _is_missed(flow: float, then: TrackState, now: TrackState, tuning: FixedTuning) -> bool:
    """Whether the tracks show next to nothing of a flow of so many pixels."""
    seen = float(median(np.hypot(*(now.points - then.points).T)))
    return flow > max(tuning.resting, seen / tuning.seen_share)


def has_turned(
    then: TrackState, now: TrackState, rotation: np.ndarray, seconds: float, focal: float, tuning: FixedTuning
) -> bool:
    """Whether the gyro's `rotation` [3, 3], less a bias, would have moved the tracks."""
    angle, bias = angle_of(rotation), tuning.gyro_bias * seconds
    if angle <= bias:
        return False
    before = rays(then.normalised)
    before = before / np.linalg.norm(before, axis=1, keepdims=True)
    flow = focal * float(median(np.linalg.norm(before @ rotation.T - before, axis=1)))
    return _is_missed(flow * (1 - bias / angle), then, now, tuning)


def depths_have_changed(then: TrackState, now: TrackState, tuning: FixedTuning) -> bool:
    """Whether a depth camera's readings have changed so that the tracks would have spread or closed up."""
    known = (then.depths > 0) & (now.depths > 0)
    if np.count_nonzero(known) < MIN_POINTS:
        return False
    changes = np.log(now.depths[known] / then.depths[known])
    change = float(median(changes))
    error = SIGMA_PER_MAD * float(median(np.abs(changes - change))) / math.sqrt(len(changes))
    radius = float(median(np.hypot(*(then.points - then.points.mean(0)).T)))
    return _is_missed((abs(change) - tuning.sigmas * error) * radius, then, now, tuning)


def disparities_have_changed(then: TrackState, now: TrackState, tuning: FixedTuning) -> bool:
    """Whether tracks that rest in the left camera have moved in the right one, where these are."""
    if then.size < MIN_POINTS:
        return False
    return bool(median(np.hypot(*(now.points - then.points).T)) > tuning.resting)


def _squares(grey: np.ndarray, corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The squares [N, side, side] with these top left corners [N, 2], as they are and smoothed."""
    raw = sliding_window_view(grey, (side, side))[corners[:, 1], corners[:, 0]].astype(np.float32)
    return raw, cv2.GaussianBlur(raw.reshape(-1, side), (3, 3), 0).reshape(raw.shape)


def _sampled(squares: np.ndarray, x: int = 0, y: int = 0) -> np.ndarray:
    """The grid [N, samples] of squares [N, side, side], shifted by up to two pixels."""
    count, side, _ = squares.shape
    return squares[:, 2 + y : side - 2 + y : STEP, 2 + x : side - 2 + x : STEP].reshape(count, -1)


def _unexplained(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The RMS of each square's change [N] that no change of light, small shift or blur accounts for."""
    middle = _sampled(before)
    neighbours = [_sampled(before, x, y) - middle for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    return explain(_sampled(after) - middle, middle, np.stack(neighbours, 1), before.shape[1]).residuals


def passed_under(
    before: np.ndarray, after: np.ndarray, points: np.ndarray, tuning: FixedTuning
) -> tuple[float, float]:
    """The share of resting `points` [N, 2] around which the grey image has changed on most sides, and
    their spread: the sigma of their places per that of all, along the axis where that is less.

    The scene does that as it moves behind a fixed pattern. An object that passes by changes one side.
    """
    side = tuning.square
    corners = np.rint(points).astype(int) - side
    corners = corners[((corners >= 0) & (corners + 2 * side <= before.shape[::-1])).all(1)]
    if len(corners) < MIN_POINTS:
        return 0.0, 0.0
    places = corners[:: -(-len(corners) // tuning.samples)]
    corners = (places[:, None] + side * np.array([(0, 0), (1, 0), (0, 1), (1, 1)])).reshape(-1, 2)
    (raw_before, smooth_before), (raw_after, smooth_after) = (
        _squares(each, corners, side) for each in (before, after)
    )
    removed = ((raw_after - smooth_after) - (raw_before - smooth_before))[:, 1:-1:4, 1:-1:4]
    noise = SMOOTHED_NOISE * SIGMA_PER_MAD * float(median(np.abs(removed).ravel()))
    changes = _unexplained(smooth_before, smooth_after)
    # A codec changes all squares a little, and the scene's edges some of them much.
    artefacts = min(tuning.codec_margin * float(np.sort(changes)[len(changes) // 4]), tuning.max_artefacts)
    has_changed = changes > max(math.hypot(tuning.change, tuning.noise_margin * noise), artefacts)
    passed = places[has_changed.reshape(-1, 4).sum(1) >= 3]
    spread = (passed.std(0) / places.std(0).clip(1)).min() if len(passed) else 0.0
    return len(passed) / len(places), float(spread)


def are_on_dots(grey: np.ndarray, points: np.ndarray, tuning: FixedTuning) -> bool:
    """Whether most `points` [N, 2] are on spots that are brighter than all of a square around them."""
    radius = tuning.dot_radius
    corners = (np.rint(points).astype(int) - radius).clip(0, np.array(grey.shape[::-1]) - 2 * radius - 1)
    _, squares = _squares(grey, corners, 2 * radius + 1)
    rims = np.hstack([squares[:, 1], squares[:, -2], squares[:, :, 1], squares[:, :, -2]])
    return bool(median(squares[:, 2:-2, 2:-2].max((1, 2)) - rims.max(1)) > tuning.dot_height)


def is_bare(before: np.ndarray, after: np.ndarray, points: np.ndarray, tuning: FixedTuning) -> bool:
    """Whether the `points` [N, 2] are on dots, with too little else in view to show a motion."""
    side, width = tuning.square, 2 * tuning.dot_radius + 1
    if min(after.shape) < side or not are_on_dots(after, points, tuning):
        return False
    rest = cv2.morphologyEx(cv2.blur(after, (3, 3)), cv2.MORPH_OPEN, np.ones((width, width), np.uint8))
    squares = sliding_window_view(rest, (side, side))[::side, ::side, 2:-2:STEP, 2:-2:STEP]
    light = shading(side)
    samples = squares.reshape(-1, light.shape[1]).astype(np.float32)
    contrasts = (samples - product(product(samples, np.linalg.pinv(light)), light)).std(1)
    noise = SMOOTHED_NOISE * SIGMA_PER_MAD * float(median(cv2.absdiff(before, after)[::8, ::8].ravel()))
    return bool(np.mean(contrasts > math.hypot(tuning.change, noise)) < tuning.overlaid_share)


def scene_has_passed(
    before: np.ndarray,
    after: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    tuning: FixedTuning,
    is_moving: bool = False,
) -> bool:
    """Whether it has done so under enough of those points that rest, from `starts` to `ends` [N, 2].

    A fixed pattern rests exactly. Where a turn cancels a step, the scene's points only come near to that.
    It takes less if the camera `is_moving` for sure, so that it only remains to tell a pattern from an
    opaque body, or if it has done so all over a view of dots. A passer-by carries only some of those.
    """
    flows = np.hypot(*(ends - starts).T)
    rests = flows < tuning.exactly
    share, spread = passed_under(before, after, starts[rests], tuning)
    if share < tuning.overlaid_share:
        return False
    is_exact = np.count_nonzero(rests) >= tuning.exact_share * np.count_nonzero(flows < tuning.resting)
    is_plain = is_exact and share >= tuning.changed_share
    is_all_over = spread >= tuning.spread
    return bool(is_plain or is_moving or (is_all_over and are_on_dots(before, starts[rests], tuning)))

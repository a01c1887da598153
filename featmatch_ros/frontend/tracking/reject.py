"""Rejects the tracks that do not move with the scene."""

from dataclasses import dataclass

import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.two_view import moves_with_scene


@dataclass(frozen=True)
class RejectTuning:
    """How the outlier threshold is widened."""

    drift: float = 1.8  # thresholds allowed over the whole history
    unknown_lens: float = 0.05  # of a point's motion, by which an uncalibrated lens may bend its path


def _rigid(
    before: np.ndarray, after: np.ndarray, camera: Camera | None, threshold: float, tuning: RejectTuning
) -> np.ndarray:
    """Which ideal pixels move with the scene. Those that have no `before` pass."""
    known = ~np.isnan(before[:, 0])
    before, after = before[known], after[known]
    if camera:
        slack = camera.magnification(after / camera.focal_length)
    else:
        slack = 1 + tuning.unknown_lens * np.hypot(*(after - before).T)
    passed = ~known
    passed[known] = moves_with_scene(before, after, threshold, slack)
    return passed


def reject(
    history: np.ndarray, now: np.ndarray, camera: Camera | None, threshold: float, tuning: RejectTuning
) -> np.ndarray:
    """Which tracks pass, given their ideal pixels `now` [N, 2] and their `history` [N, HISTORY, 2].

    They must follow one rigid motion since the last frame, and one since the oldest frame of the
    history, where a slow drift has had time to show.
    """
    passed = _rigid(history[:, 0], now, camera, threshold, tuning)
    passed[passed] = _rigid(history[passed, -1], now[passed], camera, tuning.drift * threshold, tuning)
    return passed

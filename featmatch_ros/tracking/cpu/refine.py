"""Aligns the second point of each match to its first, as a track would be."""

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.align import align
from featmatch_ros.tracking.cpu.predict import Prediction, predict
from featmatch_ros.tracking.spacing import inside


def refine(
    before: np.ndarray,
    after: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    reach: float,
    config: TrackerConfig,
) -> np.ndarray:
    """The `ends` [M, 2] of matches between two grey images. One that does not align within `reach` stays.

    The keypoints give only a rough warp, so all are aligned a second time, each in its own light and with the
    warp that its aligned neighbours show. Those also predict a match that has failed the first time.
    """
    size = after.shape[1], after.shape[0]
    by_keypoints = predict(starts, starts, ends, config.predicting)
    points, trusted, gain = align(before, after, starts, by_keypoints, False, config.aligning)
    trusted &= inside(by_keypoints.points, size)
    if trusted.sum() >= MIN_POINTS:
        predicted, warps = predict(starts, starts[trusted], points[trusted], config.predicting)
        prediction = Prediction(np.where(trusted[:, None], points, predicted), warps)
        second = align(before, after, starts, prediction, False, config.aligning, gain)
        points[second.trusted] = second.points[second.trusted]
        trusted |= second.trusted
    trusted &= inside(points, size) & (np.hypot(*(points - ends).T) < reach)
    return np.where(trusted[:, None], points, ends)

"""Finds points of one image in another: predicts and aligns them, in up to three tries."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.cpu.align import AlignTuning, align
from featmatch_ros.tracking.cpu.predict import Prediction, PredictTuning, predict


class Guide(NamedTuple):
    """What predicts N points: a known rotation, and then M matches for the rest of their motion."""

    origins: np.ndarray  # [N, 2]: where the rotation takes the points
    warps: np.ndarray  # [N, 2, 2], or [1, 2, 2] for all: how it warps their surroundings
    starts: np.ndarray  # [M, 2]: where it takes the matches' starts
    ends: np.ndarray  # [M, 2]


class Located(NamedTuple):
    """Points in another image. One that was not found has its predicted position."""

    points: np.ndarray
    found: np.ndarray
    in_view: np.ndarray  # it should be in the image, whether it was found or not


def inside(points: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Which points lie at least a pixel inside the image."""
    x, y = points.T
    height, width = image.shape
    return np.asarray((x >= 1) & (y >= 1) & (x <= width - 2) & (y <= height - 2))


def locate(
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    guide: Guide,
    check_edges: bool,
    predicting: PredictTuning,
    aligning: AlignTuning,
) -> Located:
    """Where `points` [N, 2] of the grey image `before` are in `after`.

    The first try is the guide's. The second is predicted by the points that were found, which are more
    exact than any match. The third aligns at half size first, which mends a guide that is twice as far off.
    The first corrects for the whole image's exposure, and the others for the point's own light.
    """
    predicted, warps = predict(guide.origins, guide.starts, guide.ends, predicting)
    warps = warps @ guide.warps
    expected = inside(predicted, after)
    aligned, trusted, gain = align(before, after, points, Prediction(predicted, warps), check_edges, aligning)
    trusted &= expected
    align_again = partial(align, tuning=aligning, image_gain=gain)

    missing = expected & ~trusted
    if missing.any() and trusted.sum() >= MIN_POINTS:
        by_tracks = predict(points[missing], points[trusted], aligned[trusted], predicting)
        second = align_again(before, after, points[missing], by_tracks, check_edges)
        aligned[missing] = second.points
        trusted[missing] = second.trusted

    missing = expected & ~trusted
    if missing.any():
        halved = Prediction(predicted[missing] / 2, warps[missing])
        coarse = align_again(cv2.pyrDown(before), cv2.pyrDown(after), points[missing] / 2, halved, False)
        refined = Prediction(2 * coarse.points, warps[missing])
        fine = align_again(before, after, points[missing], refined, check_edges)
        aligned[missing] = fine.points
        trusted[missing] = coarse.trusted & fine.trusted

    moved = np.where(trusted[:, None], aligned, predicted)
    in_view = expected & inside(moved, after)
    return Located(moved, in_view & trusted, in_view)

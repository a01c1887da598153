"""Finds points of one image in another: predicts and aligns them, in up to three tries."""

from functools import partial
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.cpu.align import align
from featmatch_ros.tracking.cpu.predict import Prediction, predict
from featmatch_ros.tracking.guide import Hints
from featmatch_ros.tracking.spacing import inside
from featmatch_ros.tracking.state import Picture


class Located(NamedTuple):
    """Points in another image. One that was not found has its predicted position."""

    points: np.ndarray
    found: np.ndarray
    in_view: np.ndarray  # it should be in the image, whether it was found or not

    @classmethod
    def in_place(cls, points: np.ndarray, found: bool) -> "Located":
        """Points that were not looked for, and all of which count as `found` or none."""
        return cls(points, np.full(len(points), found), np.ones(len(points), bool))


def locate(
    before: Picture,
    after: Picture,
    points: np.ndarray,
    hints: Hints,
    check_edges: bool,
    config: TrackerConfig,
) -> Located:
    """Where `points` [N, 2] of `before` are in `after`.

    The first try is the guide's. The second is predicted by the points that were found, which are more
    exact than any match. The third aligns at half size first, which mends a guide that is twice as far off.
    The first corrects for the whole image's exposure, and the others for the point's own light.
    """
    predicting, aligning, size = config.predicting, config.aligning, after.size
    images = before.grey, after.grey
    predicted, warps = predict(hints.origins, hints.starts, hints.ends, predicting)
    warps = warps @ hints.warps
    expected = inside(predicted, size)
    aligned, trusted, gain = align(*images, points, Prediction(predicted, warps), check_edges, aligning)
    trusted &= expected
    align_again = partial(align, tuning=aligning, image_gain=gain)

    missing = expected & ~trusted
    if missing.any() and trusted.sum() >= MIN_POINTS:
        by_tracks = predict(points[missing], points[trusted], aligned[trusted], predicting)
        second = align_again(*images, points[missing], by_tracks, check_edges)
        aligned[missing] = second.points
        trusted[missing] = second.trusted & inside(second.points, size)

    missing = expected & ~trusted
    if missing.any():
        halved = Prediction(predicted[missing] / 2, warps[missing])
        coarse = align_again(before.shrunk(1), after.shrunk(1), points[missing] / 2, halved, False)
        refined = Prediction(2 * coarse.points, warps[missing])
        fine = align_again(*images, points[missing], refined, check_edges)
        aligned[missing] = fine.points
        trusted[missing] = coarse.trusted & fine.trusted & inside(fine.points, size)

    moved = np.where(trusted[:, None], aligned, predicted)
    in_view = expected & inside(moved, size)
    return Located(moved, in_view & trusted, in_view)

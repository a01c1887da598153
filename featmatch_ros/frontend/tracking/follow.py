"""Carries a frame's tracks into another image: predict, align, reject."""

from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.gyro import rotation_between
from featmatch_ros.frontend.estimation.two_view import MIN_POINTS
from featmatch_ros.frontend.results import Matches
from featmatch_ros.frontend.tracking.align import Alignment
from featmatch_ros.frontend.tracking.predict import Prediction
from featmatch_ros.frontend.tracking.rotation import PixelMap, pixel_map, predict_rotated
from featmatch_ros.frontend.tracking.state import Motion, TrackedFrame, TrackState, ideal_pixels, normalise
from featmatch_ros.frontend.tracking.steps import Steps


class Located(NamedTuple):
    """Points in another image. One that was not found has its predicted position."""

    points: np.ndarray
    found: np.ndarray
    in_view: np.ndarray  # it should be in the image, whether it was found or not


class Followed(NamedTuple):
    """What became of a frame's tracks."""

    tracks: TrackState  # those that were found, and move with the scene
    in_view: int  # how many should have been found
    rejected: TrackState  # those that were found, but move otherwise


def inside(points: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Which points lie at least a pixel inside the image."""
    x, y = points.T
    height, width = image.shape
    return np.asarray((x >= 1) & (y >= 1) & (x <= width - 2) & (y <= height - 2))


def _align_from_tracks(
    steps: Steps,
    images: tuple[np.ndarray, np.ndarray],
    points: np.ndarray,
    known: Alignment,
    which: np.ndarray,
    check_edges: bool,
) -> Alignment:
    """Aligns `which` points, predicted by those that are `known`: they are more exact than any match."""
    prediction = steps.predict(points[which], points[known.trusted], known.points[known.trusted])
    return steps.align(*images, points[which], prediction, check_edges)


def _align_coarse_to_fine(
    steps: Steps,
    images: tuple[np.ndarray, np.ndarray],
    points: np.ndarray,
    prediction: Prediction,
    check_edges: bool,
) -> Alignment:
    """Aligns at half size first, which mends a prediction that is twice as far off."""
    before, after = map(cv2.pyrDown, images)
    coarse = steps.align(before, after, points / 2, Prediction(prediction.points / 2, prediction.warps))
    fine = steps.align(*images, points, Prediction(2 * coarse.points, prediction.warps), check_edges)
    return Alignment(fine.points, fine.trusted & coarse.trusted)


def locate(
    steps: Steps,
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    matches: Matches,
    rotate: PixelMap | None = None,
    check_edges: bool = False,
) -> Located:
    """Where `points` [N, 2] of one grey image are in another, which `matches` and `rotate` lead to.

    A point that does not align where they predict gets two more tries.
    """
    if not len(points) or not len(matches.keypoints1):
        return Located(points, np.zeros(len(points), bool), np.ones(len(points), bool))
    images = before, after
    prediction = predict_rotated(steps, points, matches, rotate)
    expected = inside(prediction.points, after)
    aligned, trusted = alignment = steps.align(*images, points, prediction, check_edges)
    trusted &= expected
    if (missing := expected & ~trusted).any() and trusted.sum() >= MIN_POINTS:
        aligned[missing], trusted[missing] = _align_from_tracks(
            steps, images, points, alignment, missing, check_edges
        )
    if (missing := expected & ~trusted).any():
        first_guess = Prediction(prediction.points[missing], prediction.warps[missing])
        aligned[missing], trusted[missing] = _align_coarse_to_fine(
            steps, images, points[missing], first_guess, check_edges
        )
    moved = np.where(trusted[:, None], aligned, prediction.points)
    in_view = expected & inside(moved, after)
    return Located(moved, in_view & trusted, in_view)


def follow(
    steps: Steps,
    source: TrackedFrame,
    target: TrackedFrame,
    matches: Matches,
    camera: Camera | None,
    threshold: float,
) -> Followed:
    """The source's tracks in the target. `threshold` is the option `outlier_threshold`."""
    tracks = source.tracks
    rotation = rotation_between(source.attitude, target.attitude)
    rotate = pixel_map(camera, camera, rotation) if camera and rotation is not None else None
    if np.array_equal(source.grey, target.grey):  # a repeated image, whose tracks must not creep
        points, found, in_view = tracks.points, *np.ones((2, tracks.size), bool)
    else:
        points, found, in_view = locate(steps, source.grey, target.grey, tracks.points, matches, rotate)
    if target.view.mask is not None:
        x, y = np.rint(points[found]).astype(int).T
        found[found] = target.view.mask[y, x]
    normalised = normalise(camera, points)
    found &= np.isfinite(normalised[:, 0])
    ideal = ideal_pixels(camera, points, normalised)
    passed = found.copy()
    motion = Motion(ideal[found], tracks.history[found], tracks.ages[found], tracks.depths[found], rotation)
    passed[found] = steps.reject(motion, camera, threshold)

    interval = target.stamp - source.stamp
    moved = TrackState(
        ids=tracks.ids,
        ages=tracks.ages + 1,
        points=points,
        velocities=(points - tracks.points) / interval,
        normalised=normalised,
        normalised_velocities=(normalised - tracks.normalised) / interval,
        history=np.concatenate([ideal[:, None], tracks.history[:, :-1]], 1),
        depths=np.zeros(tracks.size),
    )
    return Followed(moved.select(passed), int(in_view.sum()), moved.select(found & ~passed))

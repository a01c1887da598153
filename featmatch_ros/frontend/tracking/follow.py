"""Carries a frame's tracks into another image: predict, align, reject."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.results import Matches
from featmatch_ros.frontend.tracking.state import TrackedFrame, TrackState, ideal_pixels, normalise
from featmatch_ros.frontend.tracking.steps import Steps


class Located(NamedTuple):
    """Points in another image. One that was not found has its predicted position."""

    points: np.ndarray
    found: np.ndarray
    in_view: np.ndarray  # it should be in the image, whether it was found or not


class Followed(NamedTuple):
    """The tracks that were found, and how many should have been."""

    tracks: TrackState
    in_view: int


def inside(points: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Which points lie at least a pixel inside the image."""
    x, y = points.T
    height, width = image.shape
    return np.asarray((x >= 1) & (y >= 1) & (x <= width - 2) & (y <= height - 2))


def locate(
    steps: Steps,
    before: np.ndarray,
    after: np.ndarray,
    points: np.ndarray,
    matches: Matches,
    check_edges: bool = False,
) -> Located:
    """Where `points` [N, 2] of one grey image are in another, which `matches` lead to."""
    if not len(points) or not len(matches.keypoints1):
        return Located(points, np.zeros(len(points), bool), np.ones(len(points), bool))
    prediction = steps.predict(points, matches.points0, matches.points1)
    aligned, trusted = steps.align(before, after, points, prediction, check_edges)
    moved = np.where(trusted[:, None], aligned, prediction.points)
    in_view = inside(prediction.points, after) & inside(moved, after)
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
    points, found, in_view = locate(steps, source.grey, target.grey, tracks.points, matches)
    if target.view.mask is not None:
        x, y = np.rint(points[found]).astype(int).T
        found[found] = target.view.mask[y, x]
    normalised = normalise(camera, points)
    found &= np.isfinite(normalised[:, 0])
    ideal = ideal_pixels(camera, points, normalised)
    found[found] = steps.reject(tracks.history[found], ideal[found], camera, threshold)

    interval = target.stamp - source.stamp
    moved = TrackState(
        ids=tracks.ids,
        ages=tracks.ages + 1,
        points=points,
        velocities=(points - tracks.points) / interval,
        normalised=normalised,
        normalised_velocities=(normalised - tracks.normalised) / interval,
        history=np.concatenate([ideal[:, None], tracks.history[:, :-1]], 1),
    )
    return Followed(moved.select(found), int(in_view.sum()))

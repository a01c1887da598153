"""Finds a frame's tracks in the right camera, and triangulates them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.two_view import epipolar_distance, inverse_depth
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.cpu.follow import find
from featmatch_ros.tracking.cpu.steps import Steps
from featmatch_ros.tracking.rotation import is_rolled, match_unrolled, pixel_map
from featmatch_ros.tracking.state import Picture, TrackedFrame, TrackState

MIN_DISPARITY = 0.5  # pixels; under this a point is matched, but too far for a depth


class StereoMatches(NamedTuple):
    """All but `matches` have a row per track of the left camera."""

    right: TrackState
    found: np.ndarray
    depths: np.ndarray  # metres; 0 where unknown
    matches: Matches  # of the keypoints, which guided them
    candidates: np.ndarray


def match_stereo(
    steps: Steps,
    frame: TrackedFrame,
    right: Picture,
    match: Callable[[np.ndarray], Matches],
    cameras: tuple[Camera | None, Camera | None],
    left_from_right: np.ndarray | None,
    threshold: float,
) -> StereoMatches:
    """The frame's tracks in the image `right`. `match` gives the matches from the frame to an image.

    With a calibration, they must lie within `threshold` pixels of their epipolar lines, and in front.
    """
    left, camera = cameras
    rotate = None
    if left and camera and left_from_right is not None and is_rolled(rotation := left_from_right[:3, :3].T):
        matches = match_unrolled(right.grey, rotation, match)
        right = Picture(right.grey)  # its slot has the unrolled image
        rotate = pixel_map(left, camera, rotation)
    else:
        matches = match(right.grey)
    points, found, _ = find(
        steps, frame.picture, right, frame.tracks.points, matches, rotate, check_edges=True
    )
    seen = frame.tracks.seen_at(points, camera)
    found &= np.isfinite(seen.normalised[:, 0])
    candidates = np.where(found[:, None], seen.normalised, np.nan).astype(np.float32)
    depths = np.zeros(len(points))
    if camera and left_from_right is not None:
        views = frame.tracks.normalised, seen.normalised, np.linalg.inv(left_from_right)
        off_line = (
            np.abs(epipolar_distance(*views)) * camera.focal_length / camera.magnification(seen.normalised)
        )
        inverse_depths = inverse_depth(*views)
        disparities = inverse_depths * np.linalg.norm(left_from_right[:3, 3]) * camera.focal_length
        found &= (off_line <= threshold) & (disparities > -threshold)
        np.divide(1, inverse_depths, out=depths, where=found & (disparities > MIN_DISPARITY))
    return StereoMatches(seen, found, depths, matches, candidates)


def with_velocities(seen: TrackState, frame: TrackedFrame, previous: TrackedFrame | None) -> TrackState:
    """The right camera's tracks, with velocities for those that it also saw in the previous frame."""
    if previous is None:
        return seen
    _, before, now = np.intersect1d(previous.right.ids, seen.ids, assume_unique=True, return_indices=True)
    pixels, normalised = np.zeros((2, seen.size, 2))
    pixels[now] = seen.points[now] - previous.right.points[before]
    normalised[now] = seen.normalised[now] - previous.right.normalised[before]
    interval = frame.seconds_since(previous)
    return seen._replace(velocities=pixels / interval, normalised_velocities=normalised / interval)

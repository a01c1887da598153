"""Carries a frame's tracks into another image: locates them, and rejects outliers."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.cpu.locate import Located
from featmatch_ros.tracking.cpu.steps import Steps
from featmatch_ros.tracking.rotation import PixelMap, guide_for, pixel_map
from featmatch_ros.tracking.state import Motion, Picture, TrackedFrame, TrackState, ideal_pixels, normalise

CHANCE = 0.15  # of the tracks, which may align with a covered or dark image
ENOUGH = 0.7  # of the tracks; when the matches lead to fewer, the gyro predicts them
GAIN = 0.05  # of the tracks, which it must find beyond those


class Followed(NamedTuple):
    """What became of a frame's tracks."""

    tracks: TrackState  # those that were found, and move with the scene
    in_view: int  # how many should have been found
    rejected: TrackState  # those that were found, but move otherwise


def find(
    steps: Steps,
    before: Picture,
    after: Picture,
    points: np.ndarray,
    matches: Matches,
    rotate: PixelMap | None = None,
    check_edges: bool = False,
) -> Located:
    """Where `points` [N, 2] of one image are in another, which `matches` and `rotate` lead to."""
    if not len(points) or not len(matches.keypoints1):
        return Located(points, np.zeros(len(points), bool), np.ones(len(points), bool))
    return steps.locate(before, after, points, guide_for(points, matches, rotate), check_edges)


def _find_with_gyro(
    steps: Steps,
    source: TrackedFrame,
    target: TrackedFrame,
    matches: Matches,
    camera: Camera | None,
    rotation: np.ndarray | None,
) -> Located:
    """By the matches, or by the rotation too if that finds clearly more. A wrong gyro finds fewer."""
    tracks = source.tracks
    located = find(steps, source.picture, target.picture, tracks.points, matches)
    count = np.count_nonzero(located.found)
    if camera is None or rotation is None or count >= ENOUGH * tracks.size:
        return located
    rotate = pixel_map(camera, camera, rotation)
    rotated = find(steps, source.picture, target.picture, tracks.points, matches, rotate)
    return rotated if np.count_nonzero(rotated.found) > count + GAIN * tracks.size else located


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
    if is_same(source.grey, target.grey):  # a repeated image, whose tracks must not creep
        points, normalised = tracks.points, tracks.normalised
        found, in_view = np.ones((2, tracks.size), bool)
    else:
        points, found, in_view = _find_with_gyro(steps, source, target, matches, camera, rotation)
        normalised = normalise(camera, points)
    if target.view.mask is not None:
        x, y = np.rint(points[found]).astype(int).T
        found[found] = target.view.mask[y, x]
    found &= np.isfinite(normalised[:, 0])
    ideal = ideal_pixels(camera, points, normalised)
    if np.count_nonzero(found) < min(MIN_POINTS, CHANCE * np.count_nonzero(in_view)):
        found[:] = False  # too few to check one another, and no more than align by chance
    passed = found.copy()
    motion = Motion(ideal[found], tracks.history[found], tracks.ages[found], tracks.depths[found], rotation)
    passed[found] = steps.reject(motion, camera, threshold)

    interval = target.seconds_since(source)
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

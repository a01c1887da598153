"""Finds a frame's tracks in the right camera, and triangulates them."""

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.geometry.two_view import epipolar_distance, inverse_depth
from featmatch_ros.tracking.backend import RightImage, Stereo
from featmatch_ros.tracking.cpu.follow import find
from featmatch_ros.tracking.rows import shared_rows
from featmatch_ros.tracking.state import TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream


def match_stereo(
    stream: Stream, frame: TrackedFrame, tracks: TrackState, right: RightImage
) -> tuple[TrackState, Stereo]:
    """The frame's `tracks` with their depths, and where the right camera sees them.

    With a calibration, they must lie within `epipolar_threshold` of their epipolar lines, and in front.
    """
    camera, rig = stream.right_camera, stream.left_from_right
    threshold = stream.settings.epipolar_threshold
    guesses = _last_offsets(tracks, frame, stream.previous)
    points, found, _ = find(
        frame.picture, right.picture, tracks, right.guide, guesses, stream.config, check_edges=True
    )
    seen = tracks.seen_at(points, camera)
    found &= np.isfinite(seen.normalised[:, 0])
    candidates = np.where(found[:, None], seen.normalised, np.nan).astype(np.float32)
    depths = np.zeros(len(points))
    if camera and rig is not None:
        right_from_left = inverse(rig)
        views = tracks.normalised, seen.normalised, right_from_left
        off_line = (
            np.abs(epipolar_distance(*views)) * camera.focal_length / camera.magnification(seen.normalised)
        )
        inverse_depths = inverse_depth(*views)
        disparities = inverse_depths * np.linalg.norm(right_from_left[:3, 3]) * camera.focal_length
        found &= (off_line <= threshold) & (disparities > -threshold)
        has_depth = found & (disparities > stream.config.stereo.min_disparity)
        np.divide(1, inverse_depths, out=depths, where=has_depth)
    seen = _with_velocities(seen.select(found), frame, stream.previous)
    return tracks._replace(depths=depths), Stereo(found, seen, candidates)


def _last_offsets(tracks: TrackState, frame: TrackedFrame, previous: TrackedFrame | None) -> np.ndarray:
    """From each track's left point to its right one [N, 2] in the previous frame; NaN where it had none."""
    offsets = np.full((tracks.size, 2), np.nan, np.float32)
    if previous:
        before, now = shared_rows(previous.right.ids, tracks.ids)
        earlier = tracks.points[now] - tracks.velocities[now] * frame.seconds_since(previous)
        offsets[now] = previous.right.points[before] - earlier
    return offsets


def _with_velocities(seen: TrackState, frame: TrackedFrame, previous: TrackedFrame | None) -> TrackState:
    """The right camera's tracks, with velocities for those that it also saw in the previous frame."""
    if previous is None:
        return seen
    before, now = shared_rows(previous.right.ids, seen.ids)
    pixels, normalised = np.zeros((2, seen.size, 2))
    pixels[now] = seen.points[now] - previous.right.points[before]
    normalised[now] = seen.normalised[now] - previous.right.normalised[before]
    interval = frame.seconds_since(previous)
    return seen._replace(velocities=pixels / interval, normalised_velocities=normalised / interval)

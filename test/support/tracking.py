"""Inputs for the tracker's steps, with exact truth and without the networks."""

import cv2
import numpy as np

from featmatch_ros import Settings
from featmatch_ros.demo import scene
from featmatch_ros.matching.networks import View
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.tracking import guide
from featmatch_ros.tracking.config import ChoiceTuning, TrackerConfig
from featmatch_ros.tracking.launches import Launches
from featmatch_ros.tracking.state import Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream
from support.rigs import PINHOLE, image, pose

NETWORKS_ONLY = TrackerConfig(choosing=ChoiceTuning(enough=2.0, as_many=2.0))


def corners(grey, count=150, margin=16):
    allowed = np.zeros_like(grey)
    allowed[margin:-margin, margin:-margin] = 1
    return cv2.goodFeaturesToTrack(grey, count, 0.02, 8, mask=allowed).reshape(-1, 2)


def matches_between(starts, ends, size=(320, 240)):
    return guide.matches_between(np.asarray(starts), np.asarray(ends), size)


def true_matches(first, second):
    """Between two frames of the walk through the room, a pixel off as a detector's are."""
    starts = corners(image(first), 300, 4)
    ends = scene.transfer(starts, PINHOLE, pose(first), pose(second))
    ends += np.random.default_rng(first).normal(0, 0.7, ends.shape)
    seen = ((ends > 2) & (ends < (317, 237))).all(1)
    return matches_between(starts[seen], ends[seen])


def tracked_frame(grey, stamp=0.0, points=(), camera=PINHOLE):
    tracks = TrackState.new(0, np.float32(points).reshape(-1, 2), camera)
    view = View(None, None, grey.shape[::-1])
    return TrackedFrame(view, Picture(grey), nanoseconds(stamp), tracks)


def launches_into(backend, target, cameras=(PINHOLE, None), previous=None, **more):
    stream = Stream(TrackerConfig(), Settings(max_tracks=200, outlier_threshold=1.0, epipolar_threshold=1.5))
    stream.calibrate(*cameras)
    stream.previous = previous
    return Launches(backend, stream, target, **more)


def follow(backend, source, target, matches, predict=None):
    return launches_into(backend, target, previous=source, predict=predict).follow(source, matches).followed


def distances(a, b):
    return np.linalg.norm(a - b, axis=1)


def assert_same_tracks(tracks, expected):
    for name in ("ids", "ages", "points", "velocities", "depths", "has_right", "stamp_ns", "reset_count"):
        assert np.array_equal(getattr(tracks, name), getattr(expected, name)), name
    assert np.array_equal(tracks.right.velocities, expected.right.velocities)
    assert np.array_equal(tracks.matches.matches, expected.matches.matches)

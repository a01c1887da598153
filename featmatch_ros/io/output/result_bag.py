"""A rosbag2 of the messages that the nodes would publish. It is written without ROS."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from rosbags.typesys import Stores, get_typestore

from featmatch_ros.errors import InputError
from featmatch_ros.io import cdr
from featmatch_ros.io.definitions import own_types
from featmatch_ros.io.output.growing_bag import GrowingBag
from featmatch_ros.io.output.result_files import state_of
from featmatch_ros.matching.matches import Matches
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Observations, Tracks

Seen = TypeVar("Seen", bound=Observations)

ODOM_FRAME = "camera_odom"  # the first optical frame, which is not ROS's level `odom`
COMMIT_INTERVAL = 0.1  # seconds of work that a killed run may lose
TRACKER_TOPICS = {
    "/tracks": "featmatch_ros/msg/Tracks",
    "/features": "featmatch_ros/msg/Features",
    "/matches": "featmatch_ros/msg/Matches",
}
ODOMETRY_TOPICS = {
    "/odom/status": "featmatch_ros/msg/OdometryStatus",
    "/camera_pose": "geometry_msgs/msg/PoseStamped",
}
TOPICS = TRACKER_TOPICS | ODOMETRY_TOPICS


def _at_rest(seen: Seen) -> Seen:
    zeros = np.zeros_like(seen.velocities)
    return replace(seen, velocities=zeros, undistorted_velocities=zeros)


class ResultBag:
    """A new bag in `folder`. Each message is recorded at its own stamp.

    Without `has_rate` the velocities are 0, which is how the messages give what is unknown.
    """

    def __init__(
        self, folder: Path, frame_id: str, tracker: Tracker, with_odometry: bool, has_rate: bool
    ) -> None:
        self._frame_id = frame_id
        self._feature_kind = tracker.model, tracker.descriptor_size
        self._against_keyframe = tracker.settings.reference == "keyframe"
        self._with_odometry = with_odometry
        self._has_rate = has_rate
        self._reference_ns = 0
        self._next_commit = 0.0
        store = get_typestore(Stores.ROS2_HUMBLE)
        store.register(own_types())
        self._bag = GrowingBag(folder, TOPICS if with_odometry else TRACKER_TOPICS, store)

    def _add_tracks(self, stamp_ns: int, tracks: Tracks, matches: Matches) -> None:
        header = cdr.Header(stamp_ns, self._frame_id)
        features = replace(matches.features1, descriptors=None)
        if not self._has_rate:
            tracks = replace(_at_rest(tracks), right=_at_rest(tracks.right))
        write = self._bag.write
        write("/tracks", stamp_ns, cdr.serialised_tracks(header, tracks, (features.width, features.height)))
        write("/features", stamp_ns, cdr.serialised_features(header, features, *self._feature_kind))
        write("/matches", stamp_ns, cdr.serialised_matches(header, matches, self._reference_ns))
        if tracks.is_keyframe or not self._against_keyframe:
            self._reference_ns = stamp_ns

    def _add_odometry(self, stamp_ns: int, pose: Pose | None, reason: str) -> None:
        header = cdr.Header(stamp_ns, ODOM_FRAME)
        status = cdr.serialised_status(header, state_of(pose), pose.inliers if pose else 0, reason)
        self._bag.write("/odom/status", stamp_ns, status)
        if pose:
            self._bag.write("/camera_pose", stamp_ns, cdr.serialised_pose(header, pose.transform))

    def add(self, stamp_ns: int, tracks: Tracks | None, pose: Pose | None, reason: str) -> None:
        """One frame's messages. `tracks` is None if its image is missing, and `reason` is the odometry's."""
        if not 0 <= stamp_ns < 2**31 * SECOND:
            raise InputError(f"a bag cannot hold the time {stamp_ns / SECOND:g} s. Give --fps")
        if tracks is not None and tracks.matches is not None:
            self._add_tracks(stamp_ns, tracks, tracks.matches)
        if self._with_odometry:
            self._add_odometry(stamp_ns, pose, reason)
        if time.monotonic() >= self._next_commit:
            self._bag.commit()
            self._next_commit = time.monotonic() + COMMIT_INTERVAL

    def close(self) -> None:
        """Commit the last frames."""
        self._bag.close()

"""A rosbag2 of the messages that the nodes would publish. It is written without ROS."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import quaternion
from featmatch_ros.io.output.growing_bag import GrowingBag
from featmatch_ros.io.output.result_files import state_of
from featmatch_ros.matching.matches import Matches
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.tracking.tracker import Tracker
from featmatch_ros.tracking.tracks import Observations, Tracks

Message = Any  # rosbags generates the classes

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
OBSERVED = "x y vx vy undistorted_x undistorted_y undistorted_vx undistorted_vy".split()
# The fields of msg/*.msg, which pip does not install.
DEFINITIONS = {
    "Features": [
        *("std_msgs/Header header", "uint32 width", "uint32 height", "string model"),
        *("float32[] x", "float32[] y", "float32[] score", "uint32 descriptor_size", "float32[] descriptors"),
    ],
    "Matches": [
        *("std_msgs/Header header", "bool has_reference", "builtin_interfaces/Time reference_stamp"),
        *("uint32 width", "uint32 height", "uint32[] index0", "uint32[] index1"),
        *("float32[] x0", "float32[] y0", "float32[] x1", "float32[] y1", "float32[] score"),
    ],
    "Tracks": [
        *("std_msgs/Header header", "uint32 width", "uint32 height", "bool is_keyframe"),
        *("uint32 reset_count", "bool calibrated", "uint32[] id", "uint32[] age"),
        *(f"float32[] {name}" for name in OBSERVED),
        "bool[] has_right",
        *(f"float32[] right_{name}" for name in OBSERVED),
        *("bool[] has_depth", "float32[] depth", "float32 focal_length", "bool stereo"),
        "geometry_msgs/Transform left_from_right",
    ],
    "OdometryStatus": [
        *("string TRACKING=tracking", "string COASTING=coasting", "string LOST=lost"),
        *("std_msgs/Header header", "string state", "uint32 inliers", "string reason"),
    ],
}


def _columns(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    return np.ascontiguousarray(values.T, dtype)


class ResultBag:
    """A new bag in `folder`. Each message is recorded at its own stamp.

    Without `has_rate` the velocities are 0, which is how the messages give what is unknown.
    """

    def __init__(
        self, folder: Path, frame_id: str, tracker: Tracker, with_odometry: bool, has_rate: bool
    ) -> None:
        self._frame_id = frame_id
        self._model = tracker.model
        self._descriptor_size = tracker.descriptor_size
        self._against_keyframe = tracker.settings.reference == "keyframe"
        self._with_odometry = with_odometry
        self._has_rate = has_rate
        self._reference_ns = 0
        self._next_commit = 0.0
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        for name, fields in DEFINITIONS.items():
            self._store.register(get_types_from_msg("\n".join(fields), f"featmatch_ros/msg/{name}"))
        self._bag = GrowingBag(folder, TOPICS if with_odometry else TRACKER_TOPICS, self._store)

    def _new(self, type_name: str, /, *values: Any, **named: Any) -> Message:
        return self._store.types[type_name.replace("/", "/msg/")](*values, **named)

    def _time(self, stamp_ns: int) -> Message:
        if not 0 <= stamp_ns < 2**31 * 10**9:
            raise InputError(f"a bag cannot hold the time {stamp_ns / 1e9:g} s. Give --fps")
        return self._new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))

    def _rotation(self, transform: np.ndarray) -> Message:
        return self._new("geometry_msgs/Quaternion", *quaternion(transform[:3, :3]))

    def _write(self, topic: str, stamp_ns: int, frame_id: str, /, **fields: object) -> None:
        header = self._new("std_msgs/Header", self._time(stamp_ns), frame_id)
        message: Message = self._store.types[TOPICS[topic]]
        data = self._store.serialize_cdr(message(header=header, **fields), TOPICS[topic])
        self._bag.write(topic, stamp_ns, bytes(data))

    def _observed(self, seen: Observations, prefix: str = "") -> dict[str, np.ndarray]:
        values = np.hstack([seen.points, seen.velocities, seen.undistorted, seen.undistorted_velocities])
        return {
            prefix + name: column
            if self._has_rate or name[-2:] not in ("vx", "vy")
            else np.zeros_like(column)
            for name, column in zip(OBSERVED, _columns(values), strict=True)
        }

    def _features_fields(self, matches: Matches) -> dict[str, object]:
        x, y = _columns(matches.keypoints1)
        return {
            "model": self._model,
            "x": x,
            "y": y,
            "score": _columns(matches.features1.scores),
            "descriptor_size": self._descriptor_size,
            "descriptors": np.zeros(0, np.float32),
        }

    def _matches_fields(self, matches: Matches) -> dict[str, object]:
        points = _columns(np.hstack([matches.points0, matches.points1]))
        return {
            "has_reference": matches.has_reference,
            "reference_stamp": self._time(self._reference_ns if matches.has_reference else 0),
            **dict(zip(("index0", "index1"), _columns(matches.matches, np.uint32), strict=True)),
            **dict(zip(("x0", "y0", "x1", "y1"), points, strict=True)),
            "score": _columns(matches.scores),
        }

    def _tracks_fields(self, tracks: Tracks) -> dict[str, object]:
        left_from_right = np.eye(4) if tracks.left_from_right is None else tracks.left_from_right
        translation = self._new("geometry_msgs/Vector3", *left_from_right[:3, 3])
        return {
            "is_keyframe": tracks.is_keyframe,
            "reset_count": tracks.reset_count,
            "calibrated": tracks.calibrated,
            "id": tracks.ids,
            "age": tracks.ages,
            **self._observed(tracks),
            "has_right": _columns(tracks.has_right, bool),
            **self._observed(tracks.right, "right_"),
            "has_depth": tracks.has_depth,
            "depth": tracks.depths,
            "focal_length": tracks.focal_length,
            "stereo": tracks.left_from_right is not None,
            "left_from_right": self._new(
                "geometry_msgs/Transform", translation, self._rotation(left_from_right)
            ),
        }

    def _add_tracks(self, stamp_ns: int, size: tuple[int, int], tracks: Tracks) -> None:
        messages = {"/tracks": self._tracks_fields(tracks)}
        if tracks.matches is not None:
            messages["/features"] = self._features_fields(tracks.matches)
            messages["/matches"] = self._matches_fields(tracks.matches)
        for topic, fields in messages.items():
            self._write(topic, stamp_ns, self._frame_id, width=size[0], height=size[1], **fields)
        if tracks.is_keyframe or not self._against_keyframe:
            self._reference_ns = stamp_ns

    def _add_odometry(self, stamp_ns: int, pose: Pose | None, reason: str) -> None:
        status = {"state": state_of(pose), "inliers": pose.inliers if pose else 0, "reason": reason}
        self._write("/odom/status", stamp_ns, ODOM_FRAME, **status)
        if pose:
            position = self._new("geometry_msgs/Point", *pose.transform[:3, 3])
            placed = self._new("geometry_msgs/Pose", position, self._rotation(pose.transform))
            self._write("/camera_pose", stamp_ns, ODOM_FRAME, pose=placed)

    def add(self, stamp_ns: int, tracks: Tracks | None, pose: Pose | None, reason: str) -> None:
        """One frame's messages. `tracks` is None if its image is missing, and `reason` is the odometry's."""
        if tracks is not None and tracks.matches is not None:
            features = tracks.matches.features1
            self._add_tracks(stamp_ns, (features.width, features.height), tracks)
        if self._with_odometry:
            self._add_odometry(stamp_ns, pose, reason)
        if time.monotonic() >= self._next_commit:
            self._bag.commit()
            self._next_commit = time.monotonic() + COMMIT_INTERVAL

    def close(self) -> None:
        """Commit the last frames."""
        self._bag.close()

"""A rosbag2 of the messages that the nodes would publish. It is written without ROS."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import Writer, WriterError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.estimation.se3 import quaternion
from featmatch_ros.frontend.odometry import Pose
from featmatch_ros.frontend.results import Matches, Observations, Tracks
from featmatch_ros.io.output.result_files import state_of

Message = Any  # rosbags generates the classes

ODOM_FRAME = "camera_odom"  # the first optical frame, which is not ROS's level `odom`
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


def _observed(seen: Observations, prefix: str = "") -> dict[str, np.ndarray]:
    values = np.hstack([seen.points, seen.velocities, seen.undistorted, seen.undistorted_velocities])
    return {prefix + name: column for name, column in zip(OBSERVED, _columns(values), strict=True)}


class ResultBag:
    """Replaces the bag in `folder`. Each message is recorded at its own stamp.

    With `against_keyframe`, the tracker's matches refer to the last keyframe and not to the last frame.
    """

    def __init__(
        self, folder: Path, frame_id: str, model: str, descriptor_size: int, against_keyframe: bool
    ) -> None:
        self._folder = folder
        self._frame_id = frame_id
        self._model = model
        self._descriptor_size = descriptor_size
        self._against_keyframe = against_keyframe
        self._reference_ns = 0
        self._connections: dict[str, Connection] = {}
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        for name, fields in DEFINITIONS.items():
            self._store.register(get_types_from_msg("\n".join(fields), f"featmatch_ros/msg/{name}"))
        with self._writing():
            for name in ("metadata.yaml", f"{folder.name}.db3", f"{folder.name}.db3-journal"):
                (folder / name).unlink(missing_ok=True)
            if folder.exists():
                folder.rmdir()
            self._writer = Writer(folder, version=8)
            self._writer.open()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, WriterError) as error:
            raise InputError(f"cannot write {self._folder}: {error}") from error

    def _new(self, type_name: str, /, *values: Any, **named: Any) -> Message:
        return self._store.types[type_name.replace("/", "/msg/")](*values, **named)

    def _time(self, stamp_ns: int) -> Message:
        if not 0 <= stamp_ns < 2**31 * 10**9:
            raise InputError(f"a bag cannot hold the time {stamp_ns / 1e9:g} s. Give --fps")
        return self._new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))

    def _rotation(self, transform: np.ndarray) -> Message:
        return self._new("geometry_msgs/Quaternion", *quaternion(transform[:3, :3]))

    def _write(self, topic: str, stamp_ns: int, frame_id: str, type_name: str, /, **fields: object) -> None:
        header = self._new("std_msgs/Header", self._time(stamp_ns), frame_id)
        message = self._new(type_name, header=header, **fields)
        full_name = message.__msgtype__
        with self._writing():
            if topic not in self._connections:
                self._connections[topic] = self._writer.add_connection(
                    topic, full_name, typestore=self._store
                )
            self._writer.write(
                self._connections[topic], stamp_ns, self._store.serialize_cdr(message, full_name)
            )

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
            **_observed(tracks),
            "has_right": _columns(tracks.has_right, bool),
            **_observed(tracks.right, "right_"),
            "has_depth": tracks.has_depth,
            "depth": tracks.depths,
            "focal_length": tracks.focal_length,
            "stereo": tracks.left_from_right is not None,
            "left_from_right": self._new(
                "geometry_msgs/Transform", translation, self._rotation(left_from_right)
            ),
        }

    def add(self, stamp_ns: int, size: tuple[int, int], tracks: Tracks) -> None:
        """One frame's /tracks, /features and /matches. `size` is the image's width and height."""
        messages = {"Tracks": self._tracks_fields(tracks)}
        if tracks.matches is not None:
            messages["Features"] = self._features_fields(tracks.matches)
            messages["Matches"] = self._matches_fields(tracks.matches)
        for name, fields in messages.items():
            fields.update(width=size[0], height=size[1])
            self._write(f"/{name.lower()}", stamp_ns, self._frame_id, f"featmatch_ros/{name}", **fields)
        if tracks.is_keyframe or not self._against_keyframe:
            self._reference_ns = stamp_ns

    def add_odometry(self, stamp_ns: int, pose: Pose | None, reason: str) -> None:
        """One frame's /odom/status, and its /camera_pose unless it is lost."""
        status = {"state": state_of(pose), "inliers": pose.inliers if pose else 0, "reason": reason}
        self._write("/odom/status", stamp_ns, ODOM_FRAME, "featmatch_ros/OdometryStatus", **status)
        if pose:
            position = self._new("geometry_msgs/Point", *pose.transform[:3, 3])
            placed = self._new("geometry_msgs/Pose", position, self._rotation(pose.transform))
            self._write("/camera_pose", stamp_ns, ODOM_FRAME, "geometry_msgs/PoseStamped", pose=placed)

    def close(self) -> None:
        """Only now does the bag become readable."""
        with self._writing():
            self._writer.close()

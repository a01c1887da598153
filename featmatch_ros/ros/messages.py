"""Results <-> messages. Arrays go in as `array.array`, the one form that rclpy takes quickly."""

import array
import struct
from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, Vector3
from sensor_msgs.msg import Image

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.frontend.estimation.se3 import quaternion, rigid, rotation_of
from featmatch_ros.frontend.grey import to_grey
from featmatch_ros.frontend.results import Features, Matches, Observations, Tracks
from featmatch_ros.io.encodings import UnknownEncodingError, decode_grey, stamp_ns

LITTLE_ENDIAN_CDR = b"\0\1\0\0"
LEFT_FIELDS = {
    "points": "{}",
    "velocities": "v{}",
    "undistorted": "undistorted_{}",
    "undistorted_velocities": "undistorted_v{}",
}
RIGHT_FIELDS = {name: f"right_{pattern}" for name, pattern in LEFT_FIELDS.items()}


def packed(values: np.ndarray, code: str = "f") -> Any:
    return array.array(code, values.astype(code, copy=False).tobytes())


def grey_of(image: Any) -> np.ndarray:
    """Our own decoder, and cv_bridge for the encodings that it lacks."""
    try:
        return decode_grey(image)
    except UnknownEncodingError as unknown:
        try:
            from cv_bridge import CvBridge

            pixels = CvBridge().imgmsg_to_cv2(image)  # it converts only colour encodings, which we know
            return to_grey(
                pixels.astype(int).clip(0, 65535).astype(np.uint16) if pixels.dtype.kind == "i" else pixels
            )
        except Exception as error:  # it may be missing, or built for another NumPy
            raise InputError(f"{unknown}, and cv_bridge could not help ({error})") from error


def image_message(header: Any, pixels: np.ndarray) -> Any:
    """Grey, BGR, or depth in metres."""
    encoding = "32FC1" if pixels.dtype == np.float32 else "bgr8" if pixels.ndim == 3 else "mono8"
    message = Image(
        header=header, height=len(pixels), width=pixels.shape[1], encoding=encoding, step=pixels[0].nbytes
    )
    message.data = array.array("B", pixels.tobytes())
    return message


def serialised_matches(header: Any, reference_stamp: Any, matches: Matches) -> bytes:
    """A `Matches` message as CDR. Every frame waits for it, and rclpy's own way takes twice as long."""
    stamp, frame, features = header.stamp, header.frame_id.encode(), matches.features1
    start = struct.pack(
        f"<iII{len(frame)}sx?", stamp.sec, stamp.nanosec, len(frame) + 1, frame, matches.has_reference
    )
    then = (reference_stamp.sec, reference_stamp.nanosec) if matches.has_reference else (0, 0)
    middle = struct.pack(f"<{-len(start) % 4}xiIII", *then, features.width, features.height)
    arrays = np.empty((7, 1 + len(matches)), "<u4")  # each is its length, and then its entries
    arrays[:, 0], arrays[:2, 1:], reals = len(matches), matches.matches.T, arrays.view("<f4")[2:, 1:]
    reals[:2], reals[2:4], reals[4] = matches.points0.T, matches.points1.T, matches.scores
    return b"".join((LITTLE_ENDIAN_CDR, start, middle, arrays.data))


def features_message(header: Any, model: str, features: Features, descriptor_size: int) -> Any:
    message = msg.Features(header=header, width=features.width, height=features.height, model=model)
    message.x, message.y = map(packed, features.keypoints.T)
    message.score, message.descriptor_size = packed(features.scores), descriptor_size
    if features.descriptors is not None:
        message.descriptors = packed(features.descriptors)
    return message


def transform_message(transform: np.ndarray) -> Any:
    translation, rotation = transform[:3, 3].tolist(), quaternion(transform[:3, :3]).tolist()
    return Transform(
        translation=Vector3(**dict(zip("xyz", translation, strict=True))),
        rotation=Quaternion(**dict(zip("xyzw", rotation, strict=True))),
    )


def transform_of(message: Any) -> np.ndarray:
    q, t = message.rotation, message.translation
    return rigid(rotation_of(q.x, q.y, q.z, q.w), np.array([t.x, t.y, t.z]))


def tracks_message(header: Any, size: tuple[int, int], tracks: Tracks) -> Any:
    message = msg.Tracks(header=header, width=size[0], height=size[1], is_keyframe=tracks.is_keyframe)
    message.reset_count, message.calibrated = tracks.reset_count, tracks.calibrated
    message.id, message.age = packed(tracks.ids, "I"), packed(tracks.ages, "I")
    for seen, names in ((tracks, LEFT_FIELDS), (tracks.right, RIGHT_FIELDS)):
        for name, pattern in names.items():
            for axis, column in zip("xy", getattr(seen, name).T, strict=True):
                setattr(message, pattern.format(axis), packed(column))
    message.has_right, message.has_depth = tracks.has_right.tolist(), tracks.has_depth.tolist()
    message.depth, message.focal_length = packed(tracks.depths), float(tracks.focal_length)
    if tracks.left_from_right is not None:
        message.stereo, message.left_from_right = True, transform_message(tracks.left_from_right)
    return message


def tracks_of(message: Any) -> Tracks:
    def column(name: str, dtype: Any = np.float32) -> np.ndarray:
        values = np.array(getattr(message, name), dtype)
        if len(values) != len(message.id) or not np.isfinite(values).all():
            raise InputError(f"{name} has {len(values)} entries for {len(message.id)} tracks, or holds NaN")
        return values

    def seen(names: dict[str, str]) -> dict[str, np.ndarray]:
        return {
            name: np.stack([column(pattern.format(axis)) for axis in "xy"], 1)
            for name, pattern in names.items()
        }

    return Tracks(
        **seen(LEFT_FIELDS),
        ids=column("id", np.uint32),
        ages=column("age", np.uint32),
        has_right=column("has_right", bool),
        right=Observations(**seen(RIGHT_FIELDS)),
        has_depth=column("has_depth", bool),
        depths=column("depth"),
        stamp=stamp_ns(message.header.stamp) / 1e9,
        is_keyframe=message.is_keyframe,
        reset_count=message.reset_count,
        focal_length=message.focal_length,
        left_from_right=transform_of(message.left_from_right) if message.stereo else None,
        matches=None,
        imu=None,
    )

"""The messages of every frame as bytes, which a publisher takes and a bag holds.

They are serialised by hand, because every frame waits for them.
With 835 matches on an AMD EPYC, and the caches as cold as they are after a frame, this takes 0.17 ms.
Filling in rclpy's message and serialising that takes 0.37 ms. With warm caches: 0.018 against 0.064 ms.

CDR holds the fields in the order of the .msg file, each aligned to its own size, counted from the end of the
first four bytes. A string is its length, its bytes and a NUL; an array is its length and its entries.
"""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import angles_of, quaternion
from featmatch_ros.matching.features import Features
from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.tracks import Observations, Tracks

LITTLE_ENDIAN_CDR = b"\0\1\0\0"
IDENTITY = 0, 0, 0, 0, 0, 0, 1  # as a translation and a quaternion


class Header(NamedTuple):
    """A std_msgs/Header."""

    stamp_ns: int
    frame_id: str


class Link(NamedTuple):
    """One transform of a TF message."""

    parent: str
    child: str
    parent_from_child: np.ndarray  # [4, 4]


def _time(stamp_ns: int) -> bytes:
    return struct.pack("<iI", *divmod(stamp_ns, SECOND))


def _string(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("<I", len(data)) + data


def _header(header: Header) -> bytes:
    return _time(header.stamp_ns) + _string(header.frame_id)


def _aligned(fields: bytes, size: int = 4) -> bytes:
    return fields + bytes(-len(fields) % size)


def _arrays(number: int, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block whose rows are arrays of four-byte entries, and its entries as integers and as floats."""
    block = np.empty((number, 1 + length), "<u4")
    block[:, 0] = length
    return block, block[:, 1:], block.view("<f4")[:, 1:]


def _booleans(values: np.ndarray) -> bytes:
    return _aligned(struct.pack("<I", len(values)) + values.astype(bool, copy=False).tobytes())


def _put_observations(rows: np.ndarray, seen: Observations) -> None:
    rows[0:2] = seen.points.T
    rows[2:4] = seen.velocities.T
    rows[4:6] = seen.undistorted.T
    rows[6:8] = seen.undistorted_velocities.T


def serialised_features(header: Header, features: Features, model: str, descriptor_size: int) -> bytes:
    """One image's keypoints, with their descriptors if `features` has them."""
    fields = _aligned(_header(header)) + struct.pack("<II", features.width, features.height) + _string(model)
    block, _, floats = _arrays(3, len(features))
    floats[0:2] = features.keypoints.T
    floats[2] = features.scores
    descriptors = np.asarray(() if features.descriptors is None else features.descriptors, "<f4")
    sizes = struct.pack("<II", descriptor_size, descriptors.size)
    return b"".join((LITTLE_ENDIAN_CDR, _aligned(fields), block.data, sizes, descriptors.tobytes()))


def serialised_matches(header: Header, matches: Matches, reference_ns: int) -> bytes:
    """`reference_ns` is the stamp of the image that was matched against, if there is one."""
    fields = _aligned(_header(header) + struct.pack("?", matches.has_reference))
    fields += _time(reference_ns if matches.has_reference else 0)
    fields += struct.pack("<II", matches.features1.width, matches.features1.height)
    block, integers, floats = _arrays(7, len(matches))
    integers[0:2] = matches.matches.T  # index0, index1
    floats[2:4] = matches.points0.T  # x0, y0
    floats[4:6] = matches.points1.T  # x1, y1
    floats[6] = matches.scores
    return b"".join((LITTLE_ENDIAN_CDR, fields, block.data))


def serialised_tracks(header: Header, tracks: Tracks, size: tuple[int, int]) -> bytes:
    """The tracks of an image whose width and height are `size`."""
    fields = _aligned(_header(header))
    fields += struct.pack("<II?3xI?3x", *size, tracks.is_keyframe, tracks.reset_count, tracks.calibrated)
    block, integers, floats = _arrays(19, len(tracks))
    integers[0] = tracks.ids
    integers[1] = tracks.ages
    _put_observations(floats[2:10], tracks)
    _put_observations(floats[10:18], tracks.right)
    floats[18] = tracks.depths
    pose = tracks.left_from_right
    fields = b"".join(
        (
            fields,
            block[:10].data,
            _booleans(tracks.has_right),
            block[10:18].data,
            _booleans(tracks.has_depth),
            block[18].data,
            struct.pack("<f?", tracks.focal_length, pose is not None),
        )
    )
    transform = IDENTITY if pose is None else (*pose[:3, 3], *quaternion(pose[:3, :3]))
    return b"".join((LITTLE_ENDIAN_CDR, _aligned(fields, 8), struct.pack("<7d", *transform)))


def _pose(transform: np.ndarray) -> bytes:
    """A position and a quaternion. `quaternion` would take most of a message's time."""
    x, y, z = angles_of(transform)
    angle = math.hypot(x, y, z)
    scale = math.sin(angle / 2) / angle if angle else 0.0
    return struct.pack(
        "<7d", *transform[:3, 3].tolist(), scale * x, scale * y, scale * z, math.cos(angle / 2)
    )


def _doubles(values: np.ndarray) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def serialised_odometry(
    header: Header,
    child: str,
    transform: np.ndarray,
    covariance: np.ndarray,
    twist: np.ndarray,
    twist_covariance: np.ndarray,
) -> bytes:
    """A nav_msgs/Odometry of a pose [4, 4], a twist [6] and their covariances [6, 6]."""
    names = _aligned(_aligned(_header(header)) + _string(child), 8)
    numbers = map(_doubles, (covariance, twist, twist_covariance))
    return b"".join((LITTLE_ENDIAN_CDR, names, _pose(transform), *numbers))


def serialised_status(header: Header, state: str, inliers: int, reason: str) -> bytes:
    """An OdometryStatus."""
    fields = _aligned(_aligned(_header(header)) + _string(state))
    return LITTLE_ENDIAN_CDR + _aligned(fields + struct.pack("<I", inliers) + _string(reason))


def serialised_transforms(stamp_ns: int, links: Sequence[Link]) -> bytes:
    """A tf2_msgs/TFMessage."""
    fields = struct.pack("<I", len(links))
    for parent, child, transform in links:
        fields = _aligned(_aligned(fields + _header(Header(stamp_ns, parent))) + _string(child), 8)
        fields += _pose(transform)
    return LITTLE_ENDIAN_CDR + fields


def serialised_pose(header: Header, transform: np.ndarray, covariance: np.ndarray | None = None) -> bytes:
    """A geometry_msgs/PoseWithCovarianceStamped, or without a covariance a PoseStamped."""
    spread = b"" if covariance is None else _doubles(covariance)
    return b"".join((LITTLE_ENDIAN_CDR, _aligned(_header(header), 8), _pose(transform), spread))


def serialised_path(header: Header, poses: Sequence[tuple[int, np.ndarray]]) -> bytes:
    """A nav_msgs/Path of stamps and transforms [4, 4]."""
    fields = bytearray(_aligned(_header(header)) + struct.pack("<I", len(poses)))
    for stamp_ns, transform in poses:
        fields += _header(Header(stamp_ns, header.frame_id))
        fields += bytes(-len(fields) % 8) + _pose(transform)
    return LITTLE_ENDIAN_CDR + fields

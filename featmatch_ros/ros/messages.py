"""Results <-> messages. Arrays go in as `array.array`, the one form that rclpy takes quickly."""

import array
from typing import TypeAlias

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseWithCovariance, Quaternion, Transform, Vector3
from numpy.typing import DTypeLike
from sensor_msgs.msg import CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.geometry.se3 import quaternion, rigid, rotation_of
from featmatch_ros.io.encodings import UnknownEncodingError, decode_image, stamp_ns
from featmatch_ros.sensors.grey import to_one_channel
from featmatch_ros.tracking.tracks import Observations, Tracks

ImageMessage: TypeAlias = Image | CompressedImage


def seconds_of(stamp: Time) -> float:
    """A stamp as the library takes it."""
    return stamp_ns(stamp) / 1e9


def time_message(nanoseconds: int) -> Time:
    """The inverse of `stamp_ns`."""
    seconds, fraction = divmod(nanoseconds, 10**9)
    return Time(sec=seconds, nanosec=fraction)


def packed(values: np.ndarray, code: str = "f") -> "array.array[float]":
    """The values, flattened, for an array field of the type that `code` names."""
    return array.array(code, values.astype(code, copy=False).tobytes())


def pixels_of(image: ImageMessage) -> np.ndarray:
    """An image message -> grey or BGR at its own depth. cv_bridge reads the encodings that we lack."""
    try:
        return decode_image(image)
    except UnknownEncodingError as unknown:
        try:
            from cv_bridge import CvBridge

            pixels = CvBridge().imgmsg_to_cv2(image)  # it converts only colour encodings, which we know
            if pixels.dtype.kind == "i":
                pixels = pixels.astype(int).clip(0, 65535).astype(np.uint16)
            return to_one_channel(pixels)
        except Exception as error:  # it may be missing, or built for another NumPy
            raise InputError(f"{unknown}, and cv_bridge could not help ({error})") from error


def image_message(header: Header, pixels: np.ndarray) -> Image:
    """Grey, BGR, or depth in metres."""
    if pixels.dtype == np.float32:
        encoding = "32FC1"
    elif pixels.ndim == 3:
        encoding = "bgr8"
    else:
        encoding = "mono8"
    message = Image(
        header=header, height=len(pixels), width=pixels.shape[1], encoding=encoding, step=pixels[0].nbytes
    )
    message.data = array.array("B", pixels.tobytes())
    return message


def cloud_message(header: Header, points: np.ndarray, colours: list[int] | None = None) -> PointCloud2:
    """Points [N, 3]. By PCL's convention, a colour's bytes travel in a field that claims to be a float."""
    names = ["x", "y", "z"]
    rows = points.astype("<f4")
    if colours is not None:
        names.append("rgb")
        rows = np.column_stack([rows, np.array(colours, "<u4").view("<f4")])
    message = PointCloud2(header=header, height=1, width=len(rows), is_dense=True)
    message.fields = [
        PointField(name=name, offset=4 * n, datatype=PointField.FLOAT32, count=1)
        for n, name in enumerate(names)
    ]
    message.point_step = 4 * len(names)
    message.row_step = rows.nbytes
    message.data = array.array("B", rows.tobytes())
    return message


def transform_message(transform: np.ndarray) -> Transform:
    """[4, 4] -> a translation and a quaternion."""
    x, y, z = transform[:3, 3].tolist()
    qx, qy, qz, qw = quaternion(transform[:3, :3]).tolist()
    return Transform(translation=Vector3(x=x, y=y, z=z), rotation=Quaternion(x=qx, y=qy, z=qz, w=qw))


def transform_of(message: Transform) -> np.ndarray:
    """A translation and a quaternion -> [4, 4]."""
    q, t = message.rotation, message.translation
    return rigid(rotation_of(q.x, q.y, q.z, q.w), np.array([t.x, t.y, t.z]))


def tracks_of(message: msg.Tracks) -> Tracks:
    """The inverse of `cdr.serialised_tracks`. The message carries neither matches nor IMU samples."""

    def column(name: str, dtype: DTypeLike = np.float32) -> np.ndarray:
        values = np.array(getattr(message, name), dtype)
        if len(values) != len(message.id) or not np.isfinite(values).all():
            raise InputError(f"{name} has {len(values)} entries for {len(message.id)} tracks, or holds NaN")
        return values

    def seen(side: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The fields of `Observations`."""

        def pair(name: str) -> np.ndarray:
            return np.stack([column(f"{side}{name}{axis}") for axis in "xy"], 1)

        return pair(""), pair("v"), pair("undistorted_"), pair("undistorted_v")

    return Tracks(
        *seen(""),
        ids=column("id", np.uint32),
        ages=column("age", np.uint32),
        has_right=column("has_right", bool),
        right=Observations(*seen("right_")),
        has_depth=column("has_depth", bool),
        depths=column("depth"),
        stamp_ns=stamp_ns(message.header.stamp),
        is_keyframe=message.is_keyframe,
        reset_count=message.reset_count,
        focal_length=message.focal_length,
        left_from_right=transform_of(message.left_from_right) if message.stereo else None,
        matches=None,
    )


def pose_message(transform: np.ndarray) -> Pose:
    """[4, 4] -> a position and a quaternion."""
    parts = transform_message(transform)
    position = Point(x=parts.translation.x, y=parts.translation.y, z=parts.translation.z)
    return Pose(position=position, orientation=parts.rotation)


def pose_of(message: PoseWithCovariance) -> tuple[np.ndarray, np.ndarray]:
    """The pose [4, 4] and its covariance [6, 6], or an error that says what is wrong with them."""
    position = message.pose.position
    q = message.pose.orientation
    translation = np.array([position.x, position.y, position.z])
    covariance = np.reshape(message.covariance, (6, 6))
    if not np.isfinite([*translation, q.x, q.y, q.z, q.w, *covariance.flat]).all():
        raise InputError("it holds NaN or infinity")
    if np.linalg.norm([q.x, q.y, q.z, q.w]) < 1e-6:
        raise InputError("its quaternion is all zeros")
    if np.linalg.eigvalsh(covariance + covariance.T).min() < -1e-9:
        raise InputError("its covariance has a negative variance")
    return rigid(rotation_of(q.x, q.y, q.z, q.w), translation), (covariance + covariance.T) / 2

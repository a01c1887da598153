"""Tiny recordings whose images are each of one value, so that a frame can be told by one pixel."""

from dataclasses import replace

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2

from featmatch_ros.demo.scene_bag import START_NS, message
from featmatch_ros.geometry.se3 import quaternion
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.recordings.bags.reader import typestore

ENCODINGS = {"uint8": "mono8", "uint16": "16UC1", "float32": "32FC1"}


def flat(value, dtype=np.uint8):
    return np.full((24, 32), value, dtype)


def save(path, value, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", flat(value, dtype))[1].tobytes())


def values(recording, **options):
    """Each frame's stamp, and the first pixel of each image that it has."""
    return [
        (
            frame.stamp_ns,
            *(image[0, 0].item() for image in (*frame.images, *frame.depths) if image is not None),
        )
        for frame in recording.frames(**options)
    ]


def header(frame_id, milliseconds=0):
    time = message("builtin_interfaces/Time", *divmod(START_NS + round(milliseconds * 10**6), 10**9))
    return message("std_msgs/Header", time, frame_id)


def image(pixels, frame_id="camera", milliseconds=0):
    layout = *pixels.shape, ENCODINGS[pixels.dtype.name], 0, pixels[0].nbytes
    return message(
        "sensor_msgs/Image", header(frame_id, milliseconds), *layout, pixels.ravel().view(np.uint8)
    )


def compressed(label, data, milliseconds=0):
    return message(
        "sensor_msgs/CompressedImage", header("camera", milliseconds), label, np.frombuffer(data, np.uint8)
    )


def camera_info(camera, frame_id="camera", **changes):
    fields = info_fields([replace(camera, pose=np.eye(4))])[0] | changes
    whole = message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return message(
        "sensor_msgs/CameraInfo", header=header(frame_id), binning_x=0, binning_y=0, roi=whole, **fields
    )


def transform(matrix):
    rotation = message("geometry_msgs/Quaternion", *quaternion(matrix[:3, :3]))
    return message("geometry_msgs/Transform", message("geometry_msgs/Vector3", *matrix[:3, 3]), rotation)


def tf(*links):
    """Each link is a parent, a child and parent_from_child."""
    stamped = [
        message("geometry_msgs/TransformStamped", header(parent), child, transform(matrix))
        for parent, child, matrix in links
    ]
    return message("tf2_msgs/TFMessage", stamped)


def imu(milliseconds, gyro=(0, 0, 0), accel=(0, 0, 9.8), frame_id="imu"):
    unknown = np.zeros(9)
    gyro, accel = (message("geometry_msgs/Vector3", *vector) for vector in (gyro, accel))
    rotation = message("geometry_msgs/Quaternion", 0, 0, 0, 1)
    return message(
        "sensor_msgs/Imu", header(frame_id, milliseconds), rotation, unknown, gyro, unknown, accel, unknown
    )


def write_bag(path, entries, kind="mcap", times=None):
    """Entries are a topic, a message, and perhaps bytes to follow it. `kind` says how it is stored.

    `times` are those of recording, in milliseconds.
    """
    ros1 = "ros1" in kind
    if ros1:
        writer = rosbag1.Writer(path)
        if "lz4" in kind:
            writer.set_compression(rosbag1.Writer.CompressionFormat.LZ4)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in kind else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if "zstd" in kind:
            mode = rosbag2.CompressionMode.FILE if "file" in kind else rosbag2.CompressionMode.MESSAGE
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    store = typestore()
    connections = {}
    with writer:
        for index, (topic, content, *tail) in enumerate(entries):
            name = content.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=typestore(ros1))
            data = store.serialize_cdr(content, name)
            data = store.cdr_to_ros1(data, name) if ros1 else data
            time = START_NS + (round(times[index] * 10**6) if times else index)
            writer.write(connections[topic], time, b"".join([data, *tail]))
    return path

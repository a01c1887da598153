"""Publishes a recording as camera topics."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from featmatch_ros.errors import InputError
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.recordings.recording import Frame, Recording
from featmatch_ros.ros.base.process import prepare_for_images
from featmatch_ros.ros.messages import image_message

HISTORY = 50
MAX_PAUSE = 2.0  # seconds


@contextmanager
def temporary_node(name: str, namespace: str, ros_args: list[str]) -> Iterator[Any]:
    prepare_for_images()
    try:
        rclpy.init(args=[name, *ros_args], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS refuses its arguments: {error}") from error
    try:
        node = rclpy.create_node(name, namespace=namespace)
        yield node
        node.destroy_node()
    finally:
        rclpy.try_shutdown()


def paced(frames: Iterator[Frame], rate: float) -> Iterator[Frame]:
    """Each frame at its time, `rate` times as fast as recorded. A delay is not made up for in a burst."""
    due, last = 0.0, None
    for frame in frames:
        interval = 0 if last is None else min(max(0, frame.stamp_ns - last) / 1e9, MAX_PAUSE)
        due, last = max(due + interval / rate, time.monotonic()), frame.stamp_ns
        time.sleep(max(0, due - time.monotonic()))
        yield frame


class Player:
    """Its publishers are reliable, which suits reliable and best-effort subscribers alike."""

    def __init__(self, node: Any, recording: Recording) -> None:
        sides = ("", "right/")[: 1 + bool(recording.right)]
        self._cameras = recording.cameras
        self._infos: list[Any] = []
        self._images = [node.create_publisher(Image, f"{side}image", HISTORY) for side in sides]
        self._info_topics = [
            node.create_publisher(CameraInfo, f"{side}camera_info", HISTORY)
            for side in sides[: len(self._cameras)]
        ]
        self._depth = node.create_publisher(Image, "depth", HISTORY) if recording.depth else None

    def is_heard(self) -> bool:
        return bool(self._images[0].get_subscription_count())

    def publish(self, frame: Frame) -> None:
        seconds, nanoseconds = divmod(frame.stamp_ns, 10**9)
        stamp = Time(sec=seconds, nanosec=nanoseconds)
        headers = [Header(stamp=stamp, frame_id=name) for name in ("camera_optical", "right_camera_optical")]
        if self._cameras and not self._infos:
            height, width = frame.image.shape
            sized = [
                camera if camera.width else replace(camera, width=width, height=height)
                for camera in self._cameras
            ]
            self._infos = [
                CameraInfo(**fields | {"d": fields["d"].tolist()}) for fields in info_fields(sized)
            ]
        for publisher, info, header in zip(self._info_topics, self._infos, headers, strict=False):
            info.header = header
            publisher.publish(info)
        if self._depth and frame.depth is not None:
            self._depth.publish(image_message(headers[0], frame.depth))
        if frame.right is not None:
            self._images[1].publish(image_message(headers[1], frame.right))
        self._images[0].publish(image_message(headers[0], frame.image))

    def finish(self) -> None:
        """Give the last frame time to arrive."""
        self._images[0].wait_for_all_acked(rclpy.duration.Duration(seconds=2))
        time.sleep(0.2)

"""Publishes a recording as camera and IMU topics."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped, Vector3
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, Imu
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.grey import GreyConverter
from featmatch_ros.frontend.imu import ImuCalibration
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.recordings.bags.topic_names import namespace as namespace_of
from featmatch_ros.io.recordings.frames import Frame, Recording
from featmatch_ros.io.recordings.streams import ImuSample, Vector
from featmatch_ros.ros.base.process import prepare_for_images
from featmatch_ros.ros.messages import image_message, transform_message
from featmatch_ros.ros.replay.pacing import paced

log = logging.getLogger(__name__)

HISTORY = 50
IMU_HISTORY = 1000
DISCOVERY_SECONDS = 0.5  # for a match to reach the subscriber's side too
CAMERA_FRAMES = "camera_optical", "right_camera_optical"
IMU_FRAME = "camera_imu"


@contextmanager
def temporary_node(name: str, namespace: str, ros_args: list[str]) -> Iterator[Node]:
    """A node in a ROS context that lasts as long as the block. Signals stay Python's."""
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


def _time(stamp_ns: int) -> Time:
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    return Time(sec=seconds, nanosec=nanoseconds)


def _vector(values: Vector) -> Vector3:
    x, y, z = map(float, values)
    return Vector3(x=x, y=y, z=z)


def _info_topic(node: Node, side: str) -> str:
    """camera_info lies beside a remapped image, unless it is remapped itself."""
    name = f"{side}camera_info"
    if node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True):
        return name
    return f"{namespace_of(node.resolve_topic_name(f'{side}image'))}/camera_info"


class Player:
    """Its publishers are reliable, which suits reliable and best-effort subscribers alike."""

    def __init__(
        self, node: Node, recording: Recording, with_clock: bool = False, bit_depth: int = 0
    ) -> None:
        sides = ["", "right/"] if recording.right else [""]
        self._cameras = recording.cameras
        self._infos: list[CameraInfo] = []
        info_topics = [_info_topic(node, side) for side in sides[: len(self._cameras)]]
        if len(set(info_topics)) < len(info_topics):  # both images were remapped into one namespace
            info_topics[1] = "right/camera_info"
        self._image_publishers = [node.create_publisher(Image, f"{side}image", HISTORY) for side in sides]
        self._info_publishers = [node.create_publisher(CameraInfo, topic, HISTORY) for topic in info_topics]
        self._depth = node.create_publisher(Image, "depth", HISTORY) if recording.depth else None
        self._clock = node.create_publisher(Clock, "/clock", 10) if with_clock else None
        self._to_grey = GreyConverter(bit_depth), GreyConverter(bit_depth)  # left, right
        self._imu_offset_ns = 0
        if recording.imu and self._cameras[0].imu:
            self._start_imu(node, self._cameras[0].imu)

    def _start_imu(self, node: Node, mounting: ImuCalibration) -> None:
        self._imu = node.create_publisher(Imu, "imu", IMU_HISTORY)
        self._imu_offset_ns = round(mounting.time_offset * 1e9)
        if mounting.time_offset:
            log.warning("TF cannot carry the IMU's time offset: give the node the calibration file too")
        link = TransformStamped(
            header=Header(frame_id=CAMERA_FRAMES[0]),
            child_frame_id=IMU_FRAME,
            transform=transform_message(mounting.camera_from_imu),
        )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_publisher(TFMessage, "/tf_static", latched).publish(TFMessage(transforms=[link]))

    def is_heard(self) -> bool:
        """Whether anyone subscribes to the left image."""
        return bool(self._image_publishers[0].get_subscription_count())

    def wait_until_heard(self, seconds: float) -> bool:
        """False if no subscriber came in that time."""
        deadline = time.monotonic() + seconds
        while not self.is_heard():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        time.sleep(DISCOVERY_SECONDS)
        return True

    def play(self, frames: Iterator[Frame], rate: float) -> int:
        """Publish everything at its own time, `rate` times as fast as recorded. Counts the frames."""
        count = 0
        clock_ns = None
        for item in paced(frames, rate, self._imu_offset_ns):
            if isinstance(item, Frame):
                clock_ns = item.stamp_ns
                self._tick(clock_ns)
                self.publish(item)
                count += 1
            else:
                sample_ns = item.stamp_ns - self._imu_offset_ns
                if clock_ns is not None and 0 < sample_ns - clock_ns < 10**9:  # not if on another clock
                    clock_ns = sample_ns
                    self._tick(clock_ns)
                self.publish_imu(item)
        return count

    def _tick(self, stamp_ns: int) -> None:
        if self._clock:
            self._clock.publish(Clock(clock=_time(stamp_ns)))

    def publish_imu(self, sample: ImuSample) -> None:
        """One sample, now."""
        message = Imu(header=Header(stamp=_time(sample.stamp_ns), frame_id=IMU_FRAME))
        message.angular_velocity = _vector(sample.gyro)
        message.linear_acceleration = _vector(sample.accel)
        message.orientation_covariance[0] = -1.0  # the message's mark for "no orientation"
        self._imu.publish(message)

    def _camera_infos(self, width: int, height: int) -> list[CameraInfo]:
        """KITTI's calibration has no image size, so the images give it."""
        sized = [
            camera if camera.width else replace(camera, width=width, height=height)
            for camera in self._cameras
        ]
        return [CameraInfo(**fields | {"d": fields["d"].tolist()}) for fields in info_fields(sized)]

    def publish(self, frame: Frame) -> None:
        """A frame's images, now. The left one goes last, so that its partners are there when it arrives."""
        headers = [Header(stamp=_time(frame.stamp_ns), frame_id=name) for name in CAMERA_FRAMES]
        if self._cameras and not self._infos:
            self._infos = self._camera_infos(frame.image.shape[1], frame.image.shape[0])
        for publisher, info, header in zip(self._info_publishers, self._infos, headers, strict=False):
            info.header = header
            publisher.publish(info)
        if self._depth and frame.depth is not None:
            self._depth.publish(image_message(headers[0], frame.depth))
        if frame.right is not None:
            self._image_publishers[1].publish(image_message(headers[1], self._to_grey[1](frame.right)))
        self._image_publishers[0].publish(image_message(headers[0], self._to_grey[0](frame.image)))

    def finish(self) -> None:
        """Give the last frame time to arrive."""
        self._image_publishers[0].wait_for_all_acked(rclpy.duration.Duration(seconds=2))
        time.sleep(0.2)

"""Publishes a recording as camera and IMU topics."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import cv2
import numpy as np
from geometry_msgs.msg import TransformStamped, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.topic_names import namespace as namespace_of
from featmatch_ros.ros.messages import image_message, time_message, transform_message
from featmatch_ros.ros.replay.lockstep import Lockstep
from featmatch_ros.ros.replay.pacing import paced
from featmatch_ros.ros.replay.session import Session
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.grey import GreyConverter
from featmatch_ros.sensors.imu import ImuSample, Vector

log = logging.getLogger(__name__)

HISTORY = 50
IMU_HISTORY = 1000
DISCOVERY_SECONDS = 0.5  # for a subscriber that cannot say when it has discovered the player
ACKNOWLEDGED = Duration(seconds=5)  # Fast DDS asks for an acknowledgement every 3 s
CAMERA_FRAMES = "camera_optical", "right_camera_optical"
IMU_FRAME = "camera_imu"
SIDES = "", "right/"


def _vector(values: Vector) -> Vector3:
    x, y, z = map(float, values)
    return Vector3(x=x, y=y, z=z)


def remapped_topics(node: Node) -> dict[str, str]:
    """The player's topics by their usual names. camera_info lies beside its image, unless it is remapped."""
    topics = {name: node.resolve_topic_name(name) for name in ("image", "right/image", "depth", "imu")}
    for side in SIDES:
        name = f"{side}camera_info"
        beside = f"{namespace_of(topics[f'{side}image'].removesuffix('/compressed'))}/camera_info"
        is_remapped = node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True)
        is_taken = beside in topics.values()  # both images were remapped into one namespace
        topics[name] = node.resolve_topic_name(name) if is_remapped or is_taken else beside
    return topics


def _publish_image(publisher: Publisher, header: Header, grey: np.ndarray) -> None:
    if publisher.msg_type is CompressedImage:
        message = CompressedImage(header=header, format="mono8; png compressed")
        message.data.frombytes(cv2.imencode(".png", grey)[1].tobytes())
        publisher.publish(message)
    else:
        publisher.publish(image_message(header, grey))


class Player:
    """Its publishers are reliable, which suits reliable and best-effort subscribers alike.

    `topics` replaces some of the `remapped_topics`, and `frame_id` the left camera's frame.
    """

    def __init__(
        self,
        session: Session,
        recording: Recording,
        topics: Mapping[str, str] | None = None,
        with_clock: bool = False,
        bit_depth: int = 0,
        frame_id: str = "",
    ) -> None:
        self.session = session
        self.sent_at = 0.0  # when the last frame went out, on the monotonic clock
        self._topics = topics = {**remapped_topics(session.node), **(topics or {})}
        self._frames = frame_id or CAMERA_FRAMES[0], CAMERA_FRAMES[1]
        self._cameras = recording.cameras
        self._infos: list[CameraInfo] = []
        self._described: object = None  # the frames' cameras, of which those were made
        sides = SIDES[: len(recording.streams)]
        self._image_publishers = [self._advertise(Image, f"{side}image") for side in sides]
        self._info_publishers = [
            self._advertise(CameraInfo, f"{side}camera_info") for side in sides[: len(self._cameras)]
        ]
        if recording.depth and topics["depth"].endswith("/compressedDepth"):
            raise InputError(f"depth is played as raw images, so its topic cannot be {topics['depth']}")
        self._depth = self._advertise(Image, "depth") if recording.depth else None
        self._clock = session.node.create_publisher(Clock, "/clock", 10) if with_clock else None
        self._to_grey = GreyConverter(bit_depth), GreyConverter(bit_depth)  # left, right
        self._imu_offset_ns = 0
        self._mounting: Publisher | None = None
        if recording.imu and self._cameras[0].imu:
            self._start_imu(self._cameras[0].imu)
        self.lockstep = Lockstep(session, topics["image"], topics["imu"] if self._mounting else "")

    def _advertise(self, kind: type, name: str, history: int = HISTORY) -> Publisher:
        topic = self._topics[name]
        kind = CompressedImage if topic.endswith("/compressed") else kind
        return self.session.node.create_publisher(kind, topic, history)

    def _start_imu(self, mounting: ImuCalibration) -> None:
        self._imu = self._advertise(Imu, "imu", IMU_HISTORY)
        self._imu_offset_ns = round(mounting.time_offset * 1e9)
        if mounting.time_offset:
            log.warning("TF cannot carry the IMU's time offset: give the node the calibration file too")
        link = TransformStamped(
            header=Header(frame_id=self._frames[0]),
            child_frame_id=IMU_FRAME,
            transform=transform_message(mounting.camera_from_imu),
        )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._mounting = self.session.node.create_publisher(
            TFMessage, self._topics.get("tf_static", "/tf_static"), latched
        )
        self._mounting.publish(TFMessage(transforms=[link]))

    def await_listener(self, seconds: float = math.inf, lossless: bool = False) -> None:
        """Wait for a subscriber of the image, for at most so long. With `lossless`, only our node counts."""
        lockstep = self.lockstep
        topic = self._topics["image"]

        def is_heard() -> bool:
            lockstep.admit()
            return bool(lockstep.nodes if lossless else self._image_publishers[0].get_subscription_count())

        who = "a lossless node on" if lossless else "a subscriber of"
        if seconds and not is_heard():
            log.info("waiting for %s %s", who, topic)
        if not self.session.spin(seconds, is_heard):
            log.warning("playing without %s %s", who, topic)
            return
        self.session.spin(DISCOVERY_SECONDS, lambda: lockstep.count)
        lockstep.admit()
        if lockstep.nodes and self._mounting:
            self._mounting.wait_for_all_acked(ACKNOWLEDGED)

    def play(self, frames: Iterator[Frame], rate: float) -> Iterator[Frame]:
        """Publish `rate` times as fast as recorded, or as fast as the lossless nodes answer if that is less.

        It gives each frame that they have answered, before the next goes out.
        """
        clock_ns = None
        for item in paced(frames, rate, self._imu_offset_ns):
            if isinstance(item, Frame):
                self.lockstep.admit()
                clock_ns = item.stamp_ns or 0
                self._tick(clock_ns)
                self._publish(clock_ns, item)
                if self.lockstep.await_answer(clock_ns):
                    yield item
            else:
                sample_ns = item.stamp_ns - self._imu_offset_ns
                if clock_ns is not None and 0 < sample_ns - clock_ns < 10**9:  # not if on another clock
                    clock_ns = sample_ns
                    self._tick(clock_ns)
                self._publish_imu(item)

    def _tick(self, stamp_ns: int) -> None:
        if self._clock:
            self._clock.publish(Clock(clock=time_message(stamp_ns)))

    def _publish_imu(self, sample: ImuSample) -> None:
        message = Imu(header=Header(stamp=time_message(sample.stamp_ns), frame_id=IMU_FRAME))
        message.angular_velocity = _vector(sample.gyro)
        message.linear_acceleration = _vector(sample.accel)
        message.orientation_covariance[0] = -1.0  # the message's mark for "no orientation"
        self._imu.publish(message)

    def _camera_infos(self, cameras: list[Camera], width: int, height: int) -> list[CameraInfo]:
        """KITTI's calibration has no image size, so the images give it."""
        sized = [
            camera if camera.width else replace(camera, width=width, height=height) for camera in cameras
        ]
        return [CameraInfo(**fields | {"d": fields["d"].tolist()}) for fields in info_fields(sized)]

    def _publish(self, stamp_ns: int, frame: Frame) -> None:
        """A frame's images, now. The left one goes last, so that its partners are there when it arrives."""
        self.sent_at = time.monotonic()
        headers = [Header(stamp=time_message(stamp_ns), frame_id=name) for name in self._frames]
        if self._cameras and (not self._infos or frame.cameras is not self._described):
            self._described = frame.cameras
            cameras = [*filter(None, frame.cameras)] or self._cameras
            self._infos = self._camera_infos(cameras, *np.asarray(frame.images[0]).shape[::-1])
        for publisher, info, header in zip(self._info_publishers, self._infos, headers, strict=False):
            info.header = header
            publisher.publish(info)
        if self._depth and frame.depths[0] is not None:
            self._depth.publish(image_message(headers[0], frame.depths[0]))
        for side, image in reversed(list(enumerate(frame.images))):
            if image is not None:
                grey = self._to_grey[side](np.asarray(image))
                _publish_image(self._image_publishers[side], headers[side], grey)

    def finish(self) -> None:
        """Give the last frame time to arrive. Raises an error if a lossless node has left one unanswered."""
        if not self.lockstep.nodes:
            self._image_publishers[0].wait_for_all_acked(ACKNOWLEDGED)
            self.session.spin(DISCOVERY_SECONDS, lambda: self.lockstep.count)
            self.lockstep.admit()
        self.lockstep.require_all_answered()

"""The cameras and IMUs in a bag."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io import topic_names
from featmatch_ros.io.calibration.camera_info import rectified_choice
from featmatch_ros.io.depth import coincide
from featmatch_ros.io.encodings import (
    decode_image,
    decode_samples,
    depth_in_metres,
    republish_advice,
    stamp_ns,
)
from featmatch_ros.io.recordings.bags import realsense
from featmatch_ros.io.recordings.bags.container import Container
from featmatch_ros.io.recordings.bags.imu_topics import (
    accelerometer_of,
    best_imu,
    delays,
    imu_samples,
    united,
)
from featmatch_ros.io.recordings.bags.info_topic import InfoTopic
from featmatch_ros.io.recordings.bags.reader import BagReader
from featmatch_ros.io.recordings.bags.transforms import Transforms
from featmatch_ros.io.recordings.bags.video_topic import codec_of, decoded_shots
from featmatch_ros.io.recordings.streams import ImuStream, Layout, Shot, Stream
from featmatch_ros.sensors.imu import ImuSample

log = logging.getLogger(__name__)

VIDEO_TYPES = ("FFMPEGPacket", "CompressedVideo", "theora_image_transport/Packet", "H264Packet")


def _damaged(topic: str) -> np.ndarray:
    raise InputError(f"a message of {topic} is damaged")


class Bag:
    """Chooses among a bag's topics, and opens them as streams. `rectified` overrules the images' names."""

    def __init__(self, path: Path, files: list[Container], rectified: bool | None = None) -> None:
        self._rectified = rectified
        self._path = path
        self._reader = BagReader(path, files)
        self._images = self._reader.named("sensor_msgs/Image", "sensor_msgs/CompressedImage")
        self._imus = self._reader.named("sensor_msgs/Imu")
        self.transforms = Transforms(self._reader)

    @property
    def image_topics(self) -> list[str]:
        """Those that hold any message."""
        return self._images

    def _frame_id(self, topic: str) -> str:
        named = next((message.header.frame_id for message in self._reader.opening(topic)), "")
        return str(realsense.stream_of(topic) or named).strip("/")

    def _timed(self, topic: str, alone: bool = False) -> Iterator[tuple[int, int, Any]]:
        """Each message's time of recording, its stamp and itself. The time stands in for stamps of 0.

        With `alone` it does not join the pass that other topics share.
        """
        reader = self._reader
        read = reader.alone if alone else reader.follow
        messages = read(topic)
        if metadata := realsense.metadata_topic(reader, topic):
            return realsense.with_sensor_times(messages, read(metadata))
        has_stamps = any(stamp_ns(message.header.stamp) for message in reader.opening(topic))
        return (
            (time, stamp_ns(content.header.stamp) if content and has_stamps else time, content)
            for time, content in messages
        )

    def _stamped(self, topic: str) -> Iterator[tuple[int, Any]]:
        return ((stamp, content) for _, stamp, content in self._timed(topic))

    def _shots(self, topic: str, depth: bool) -> Iterator[Shot]:
        messages = self._stamped(topic)
        for message in self._reader.opening(topic):
            label = message.format if hasattr(message, "format") else message.encoding
            if codec := codec_of(label, bytes(message.data[:4])):
                packets = ((stamp, bytes(packet.data)) for stamp, packet in messages if packet)
                return decoded_shots(topic, packets, codec)
        decode = decode_samples if depth else decode_image
        return (
            Shot(stamp, partial(decode, message) if message else partial(_damaged, topic), f"{topic}:{index}")
            for index, (stamp, message) in enumerate(messages)
        )

    def _info_topics(self, image: str) -> list[str]:
        infos = self._reader.named("sensor_msgs/CameraInfo")
        viewer_stream = realsense.stream_of(image)
        namespaces = [f"{viewer_stream}/{part}" for part in ("info", "image")] if viewer_stream else []
        namespaces.append(topic_names.namespace(image))
        beside = [name for name in infos if name.rpartition("/")[0] in namespaces]
        if not beside and len(infos) == len(self._images) == 1:
            return infos
        return beside

    def _image_size(self, image: str) -> tuple[int, int] | None:
        for message in self._reader.opening(image):
            with suppress(InputError):
                height, width = decode_image(message).shape[:2]
                return width, height
        return None

    def _info(self, image: str, depth: bool) -> InfoTopic | None:
        """The first camera_info topic beside it that can be used."""
        rectified = bool(rectified_choice(image, None if depth else self._rectified))
        size = cache(partial(self._image_size, image))
        found = (InfoTopic(self._reader, name, image, rectified, size) for name in self._info_topics(image))
        return next((info for info in found if info.first), None)

    def _listing(self, topics: Collection[str], unit: str = "images") -> str:
        return "".join(f"\n  {name} ({self._reader.topics[name].messages} {unit})" for name in topics)

    def _refuse_video_types(self, topics: Collection[str]) -> None:
        for name in topics:
            if self._reader.topics[name].type_name.endswith(VIDEO_TYPES):
                raise InputError(republish_advice(name))

    def stream(self, topic: str, depth: bool = False) -> Stream:
        """An image topic, with the camera_info that belongs to it."""
        name = topic_names.find(topic, self._images)
        if name is None:
            self._refuse_video_types(
                [name for name in self._reader.topics if topic_names.find(topic, [name])]
            )
            listing = self._listing(self._images)
            raise InputError(f"{topic} is not an image topic of {self._path}. These are:{listing}")
        info = self._info(name, depth)
        size = partial(self._image_size, name)
        camera = info.first if info else realsense.stated_camera(self._reader, name, size)
        return Stream(
            name,
            self._reader.topics[name].messages,
            partial(self._shots, name, depth),
            camera=camera,
            published=camera,
            infos=info.cameras if info else None,
            is_topic=True,
            depth_scale=realsense.depth_scale(self._reader, name) if depth else 0.0,
            frame_id=self._frame_id(name),
        )

    def _holds_depth(self, topic: str) -> bool:
        """A name is not enough: a simulator's /depth_camera/image_raw is the colour image."""
        for message in self._reader.opening(topic):
            try:
                depth_in_metres(decode_samples(message), 0)
            except InputError:
                continue
            return True
        return False

    def _depth_for(self, left: Stream, depths: list[str]) -> str:
        """Depth that is in the camera's frame already, else the same device's that is easiest to register."""

        def merit(topic: str) -> tuple[int, ...]:
            frame_id = self._frame_id(topic)
            elsewhere = frame_id != left.frame_id
            return (
                not topic_names.instead_of_depth(topic),
                bool(frame_id) and not elsewhere,
                topic_names.closeness(topic, left.name),
                elsewhere and coincide(self.transforms.lookup(left.frame_id, frame_id)),
                elsewhere and bool(self._info_topics(topic)),
                topic_names.is_registered_depth(topic),
                self._reader.topics[topic].type_name == "sensor_msgs/Image",
            )

        best = max(depths, key=merit)
        if len(depths) > 1:
            log.info("of %d depth topics, using %s. Choose another with --depth", len(depths), best)
        return best

    def _samples(self, topic: str) -> Iterator[ImuSample]:
        samples = imu_samples(self._stamped(topic))
        if accelerometer := accelerometer_of(topic, self._imus):
            return united(samples, self._stamped(accelerometer))
        return samples

    def _delays(self, imu: str, image: str) -> tuple[int, int] | None:
        if image not in self._images:
            return None
        return delays(
            *(
                ((time, stamp) for time, stamp, content in self._timed(topic, alone=True) if content)
                for topic in (imu, image)
            )
        )

    def imu(self, topic: str | None, left: Stream) -> ImuStream:
        """The named IMU topic, else that of the camera's own device, else one that TF links to it."""
        accelerometers = {accelerometer_of(name, self._imus) for name in self._imus}
        choices = [name for name in self._imus if name not in accelerometers]

        def is_linked(frame: str) -> bool:
            return self.transforms.lookup(left.frame_id, frame) is not None

        name = topic_names.find(topic, choices) if topic else None
        if choices and not topic:
            name = best_imu(self._reader, choices, left.name, self._frame_id, is_linked)
        if name is None:
            listing = f"These are:{self._listing(choices, 'samples')}" if choices else "It has none"
            raise InputError(f"{topic or 'there'} is no file, and no IMU topic of {self._path}. {listing}")
        return ImuStream(
            name, partial(self._samples, name), self._frame_id(name), partial(self._delays, name, left.name)
        )

    def layout(self, topic: str | None, stereo: bool = False, taken: Collection[str] = ()) -> Layout:
        """The named image topic, or the only one, with its companions.

        With `stereo`, the only stereo pair will do too. `taken` are topics that the user has named
        for something else.
        """
        if not self._images:
            self._refuse_video_types(self._reader.topics)
            topics = ", ".join(self._reader.topics) or "none"
            raise InputError(f"{self._path} holds no images. Its topics are: {topics}")
        pairs = topic_names.stereo_pairs(self._images)
        named_depth = list(filter(topic_names.is_depth, self._images))
        depths = [name for name in named_depth if self._holds_depth(name)]
        if topic is None:
            choices = [name for name in self._images if not topic_names.find(name, taken)]
            if stereo and pairs:
                choices = list(pairs)
            if len(choices) > 1:
                choices = [name for name in choices if name not in depths]
            if len(choices) != 1:
                listing = self._listing(self._images)
                raise InputError(f"{self._path} has several image topics. Choose one with --topic:{listing}")
            topic = choices[0]
        left = self.stream(topic)
        # If none holds depth, reading the one that is named so will say what is wrong with it.
        depths = [name for name in depths or named_depth if name != left.name]
        return Layout(
            left,
            partial(self.stream, pairs[left.name]) if left.name in pairs else None,
            (lambda: self.stream(self._depth_for(left, depths), depth=True)) if depths else None,
            partial(self.imu, None, left) if self._imus else None,
        )

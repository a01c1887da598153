"""The cameras in a bag."""

import functools
import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.io.calibration.camera_info import from_camera_info, is_rectified_topic
from featmatch_ros.io.encodings import decode_depth, decode_grey, stamp_ns
from featmatch_ros.io.recordings.bag_files import BagFile, Topic
from featmatch_ros.io.recordings.streams import Layout, Shot, Stream

log = logging.getLogger(__name__)

TWINS = (("left", "right"), ("cam0", "cam1"), ("infra1", "infra2"), ("fisheye1", "fisheye2"))
typestore = functools.cache(get_typestore)


def _unreadable(reason: str) -> np.ndarray:
    raise InputError(reason)


class Bag:
    def __init__(self, path: Path, files: list[BagFile]) -> None:
        self._path, self._files = path, files
        self._topics: dict[str, Topic] = {}
        for file in files:
            for name, topic in file.topics().items():
                before = self._topics[name].messages if name in self._topics else 0
                self._topics[name] = topic._replace(messages=before + topic.messages)
        self._images = self._named("Image", "CompressedImage")
        if not self._images:
            raise InputError(f"{path} holds no images. Its topics are: {', '.join(self._topics) or 'none'}")

    def _named(self, *kinds: str) -> list[str]:
        return sorted(name for name, topic in self._topics.items() if topic.kind in kinds and topic.messages)

    def _messages(self, name: str) -> Iterator[tuple[int, Any]]:
        """None stands for a message that does not deserialise."""
        topic = self._topics[name]
        store = typestore(Stores.ROS1_NOETIC if topic.ros1 else Stores.ROS2_HUMBLE)
        deserialise = store.deserialize_ros1 if topic.ros1 else store.deserialize_cdr
        for time, data in (record for file in self._files for record in file.messages(name)):
            try:
                message = deserialise(data, f"sensor_msgs/msg/{topic.kind}")
            except Exception:  # noqa: BLE001  generated code, which fails in many ways
                message = None
            yield time, message

    def _camera(self, image: str) -> Camera | None:
        infos = self._named("CameraInfo")
        base = image.removesuffix("/compressed").rpartition("/")[0]
        beside = [name for name in infos if name.rpartition("/")[0] == base]
        for name in beside or (infos if len(infos) == len(self._images) == 1 else []):
            try:
                if info := next(self._messages(name), (0, None))[1]:
                    return from_camera_info(info, is_rectified_topic(image))
            except InputError as error:
                log.warning("cannot use %s: %s", name, error)
        return None

    def _listing(self) -> str:
        return "".join(f"\n  {name} ({self._topics[name].messages} images)" for name in self._images)

    def stream(self, topic: str, depth: bool = False) -> Stream:
        name = next((name for name in self._images if name.strip("/") == topic.strip("/")), None)
        if name is None:
            raise InputError(f"{topic} is not an image topic of {self._path}. These are:{self._listing()}")

        def shots() -> Iterator[Shot]:
            stamped = next(
                (m for _, m in islice(self._messages(name), 2) if m and stamp_ns(m.header.stamp)), None
            )
            for time, message in self._messages(name):
                if message is None:
                    yield Shot(time, partial(_unreadable, f"a message of {name} is damaged"))
                else:  # some drivers never fill the stamp in
                    stamp = stamp_ns(message.header.stamp) if stamped else time
                    yield Shot(stamp, partial(decode_depth if depth else decode_grey, message))

        return Stream(name, self._topics[name].messages, shots, camera=self._camera(name))

    def layout(self, topic: str | None, stereo: bool = False, others: tuple[str, ...] = ()) -> Layout:
        """`others` are topics that the user has named for something else."""
        pairs = {
            name: name.replace(left, right)
            for name in self._images
            for left, right in TWINS
            if left in name and name.replace(left, right) in self._images
        }
        taken = {name.strip("/") for name in others}
        choices = list(pairs) if stereo and pairs else [n for n in self._images if n.strip("/") not in taken]
        if topic is None and len(choices) != 1:
            raise InputError(
                f"{self._path} has several image topics. Choose one with --topic:{self._listing()}"
            )
        left = self.stream(topic or choices[0])
        depths = [name for name in self._images if "depth" in name and name != left.name]
        return Layout(
            left,
            partial(self.stream, pairs[left.name]) if left.name in pairs else None,
            partial(self.stream, depths[0], True) if len(depths) == 1 else None,
        )

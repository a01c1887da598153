"""A bag's files as one, with their messages deserialised."""

import functools
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.io.recordings.bags.container import Container, Record, Topic
from featmatch_ros.io.recordings.bags.shared_pass import SharedPass
from featmatch_ros.io.recordings.bags.unpacking import unpacked_chunk

OPENING = 2  # messages that are looked at, in case the first is damaged or unstamped
TF_TYPES = ("tf2_msgs/TFMessage", "tf/tfMessage")


class Message(NamedTuple):
    """A deserialised message, whose class rosbags generates. `content` is None if it is damaged."""

    time_ns: int  # when it was recorded
    content: Any


@functools.cache
def typestore(ros1: bool = False) -> Typestore:
    """The standard message types of ROS 2, or of ROS 1."""
    if not ros1:
        return get_typestore(Stores.ROS2_HUMBLE)
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in TF_TYPES:
        store.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name.replace("/", "/msg/"))
        )
    return store


def transform_of(message: Any) -> np.ndarray:
    """A geometry_msgs/Transform -> [4, 4]."""
    q, t = message.rotation, message.translation
    return rigid(rotation_of(q.x, q.y, q.z, q.w), np.array([t.x, t.y, t.z]))


def _unpacked(data: bytes) -> bytes:
    """rosbag2 may compress each message by itself. No CDR message starts like a zstd frame."""
    return unpacked_chunk("zstd", data, "a message") if data.startswith(zstandard.FRAME_HEADER) else data


def _deserialise(data: bytes, topic: Topic) -> Any:
    store = typestore(topic.ros1)
    type_name = topic.type_name.replace("/", "/msg/")
    with suppress(Exception):  # generated code, which fails in many ways
        if topic.ros1:
            return store.deserialize_ros1(data, type_name)
        return store.deserialize_cdr(_unpacked(data), type_name)
    if topic.ros1 and topic.type_name == "sensor_msgs/Image":
        with suppress(Exception):  # librealsense's own Image type ends in one more float
            return store.deserialize_ros1(data[: -struct.calcsize("f")], type_name)
    return None


class BagReader:
    """The topics and messages of a bag that may be split into several files."""

    def __init__(self, path: Path, files: list[Container]) -> None:
        self.path = path
        self.topics: dict[str, Topic] = {}
        for file in files:
            for name, topic in file.topics().items():
                earlier = self.topics[name].messages if name in self.topics else 0
                self.topics[name] = topic._replace(messages=earlier + topic.messages)
        self._files = files
        self._pass = SharedPass(self._records)
        self._openings: dict[str, list[Any]] = {}

    def named(self, *type_names: str) -> list[str]:
        """The topics of these types that hold any message."""
        topics = self.topics.items()
        return sorted(name for name, topic in topics if topic.type_name in type_names and topic.messages)

    def _records(self, topics: Collection[str]) -> Iterator[Record]:
        for file in self._files:
            yield from file.records(topics)

    def _deserialised(self, records: Iterator[Record]) -> Iterator[Message]:
        for record in records:
            yield Message(record.time_ns, _deserialise(record.data, self.topics[record.topic]))

    def follow(self, name: str) -> Iterator[Message]:
        """A topic's messages. Topics that are asked for before any is read share one pass over the files."""
        if not self._pass.can_take(name):
            self._pass = SharedPass(self._records)
        return self._deserialised(self._pass.follow(name))

    def alone(self, name: str) -> Iterator[Message]:
        """A topic's messages, in a pass of their own."""
        return self.first(name, self.topics[name].messages)

    def first(self, name: str, count: int) -> Iterator[Message]:
        """A topic's first messages, reading no further into the files than they lie."""
        return self._deserialised(islice(self._records({name}), min(count, self.topics[name].messages)))

    def opening(self, name: str) -> list[Any]:
        """The contents of a topic's very first messages that are whole."""
        if name not in self._openings:
            self._openings[name] = [content for _, content in self.first(name, OPENING) if content]
        return self._openings[name]

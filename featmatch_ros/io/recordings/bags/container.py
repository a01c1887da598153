"""What the containers of bags have in common: topics, and serialised messages in the order of writing."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    """A topic's type, such as sensor_msgs/Image, its number of messages, and their serialisation."""

    type_name: str
    messages: int
    ros1: bool

    @classmethod
    def of(cls, type_name: str, messages: int, ros1: bool) -> "Topic":
        """Takes the type's name as ROS 1 or ROS 2 spells it."""
        return cls(type_name.replace("/msg/", "/"), messages, ros1)


class Record(NamedTuple):
    """A serialised message."""

    topic: str
    time_ns: int  # when it was recorded
    data: bytes


class Container(ABC):
    """One file of a bag. It gives what damage has spared, and says so once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)  # in messages
        self._warned = False

    @abstractmethod
    def topics(self) -> dict[str, Topic]:
        """Every topic, by name."""

    @abstractmethod
    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of these topics, in one pass over the file."""

    def warn_of_damage(self) -> None:
        """Say that a part of the file is lost."""
        if not self._warned:
            log.warning("%s is cut short or damaged; reading what is whole", self.name)
        self._warned = True

"""ROS 1 bags: through rosbags if they are whole, else front to back."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial

from rosbags import rosbag1
from rosbags.rosbag1.reader import decompressors

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.bags.container import Container, Record, Topic
from featmatch_ros.io.recordings.bags.ros1_records import Ros1Message, read_messages
from featmatch_ros.io.recordings.bags.unpacking import TooLargeError, unpacked_chunk


class Ros1File(Container):
    """A bag with its index."""

    def _open(self) -> rosbag1.Reader:
        try:
            reader = rosbag1.Reader(self.path)
            reader.open()
        except Exception as error:  # rosbags lets struct's and the decompressors' errors through
            raise InputError(f"{self.name} has no index that can be read: {error}") from error
        kinds = {function: kind for kind, function in decompressors.items()}
        for position, chunk in reader.chunks.items():  # rosbags' own would unpack a chunk of any size
            bounded = partial(unpacked_chunk, kinds[chunk.decompressor], name=self.name)
            reader.chunks[position] = chunk._replace(decompressor=bounded)
        return reader

    def is_whole(self) -> bool:
        """Whether the index is there."""
        try:
            self._open().close()
        except InputError:
            return False
        return True

    def topics(self) -> dict[str, Topic]:
        """Every topic."""
        with closing(self._open()) as reader:
            topics = reader.topics.items()
            return {name: Topic.of(topic.msgtype or "", topic.msgcount, True) for name, topic in topics}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of these topics. After damage they go on with the next chunk."""
        with closing(self._open()) as reader:
            connections = [connection for connection in reader.connections if connection.topic in topics]
            if not connections:  # rosbags would take that for all of them
                return
            start: int | None = 0
            while start is not None:
                time = start
                try:
                    for connection, time, data in reader.messages(connections, start):
                        yield Record(connection.topic, time, data)
                    return
                except TooLargeError:
                    raise
                except Exception:  # noqa: BLE001  each decompressor fails in its own way
                    self.warn_of_damage()
                starts = (chunk.start_time for chunk in reader.chunk_infos if chunk.start_time > time)
                start = min(starts, default=None)


class CutRos1File(Container):
    """A bag without its index."""

    def _messages(self) -> Iterator[Ros1Message]:
        self.warn_of_damage()
        with self.path.open("rb") as file:
            try:
                yield from read_messages(file, self.name)
            except TooLargeError:
                raise
            except Exception:  # noqa: BLE001  each decompressor fails in its own way
                return

    def topics(self) -> dict[str, Topic]:
        """Every topic that has a whole message."""
        counts = Counter((message.topic, message.type_name) for message in self._messages())
        return {name: Topic.of(type_name, count, True) for (name, type_name), count in counts.items()}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of these topics."""
        for message in self._messages():
            if message.topic in topics:
                yield Record(message.topic, message.time_ns, message.data)

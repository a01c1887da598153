"""The containers of bags: topics and serialised messages, as far as the file is whole."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from rosbags import rosbag1, rosbag2

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.ros1_records import Ros1Message, read_messages
from featmatch_ros.io.recordings.streams import natural_order
from featmatch_ros.io.text import parse_yaml, read_text

log = logging.getLogger(__name__)


class Topic(NamedTuple):
    kind: str  # Image, CameraInfo, ...
    messages: int
    ros1: bool


Record = tuple[int, bytes]  # when it was recorded, and the message


class BagFile(Protocol):
    path: Path

    def topics(self) -> dict[str, Topic]: ...

    def messages(self, topic: str) -> Iterator[Record]: ...


def _kind(type_name: str) -> str:
    return type_name.rsplit("/", 1)[-1] if type_name.startswith("sensor_msgs/") else ""


class McapFile:
    """Read front to back, which needs no index and so also serves a recording that was cut short."""

    def __init__(self, path: Path) -> None:
        self.path, self._warned = path, False

    def _records(self) -> Iterator[records.McapRecord]:
        with self.path.open("rb") as file:
            try:
                yield from StreamReader(file, record_size_limit=self.path.stat().st_size).records
            except Exception:  # noqa: BLE001  each decompressor fails in its own way
                if not self._warned:
                    log.warning("%s is cut short or damaged; reading what comes before that", self.path)
                self._warned = True

    def topics(self) -> dict[str, Topic]:
        summary = None
        with self.path.open("rb") as file, suppress(Exception):
            summary = SeekingReader(file, record_size_limit=self.path.stat().st_size).get_summary()
        if summary and summary.statistics and summary.channels:
            schemas, channels = summary.schemas, summary.channels
            counts = Counter(summary.statistics.channel_message_counts)
        else:
            schemas, channels, counts = {}, {}, Counter()
            for record in self._records():
                if isinstance(record, records.Schema):
                    schemas[record.id] = record
                elif isinstance(record, records.Channel):
                    channels[record.id] = record
                elif isinstance(record, records.Message):
                    counts[record.channel_id] += 1
        return {
            c.topic: Topic(
                _kind(schemas[c.schema_id].name),
                sum(counts[twin.id] for twin in channels.values() if twin.topic == c.topic),
                c.message_encoding == "ros1",
            )
            for c in channels.values()
            if c.schema_id in schemas
        }

    def messages(self, topic: str) -> Iterator[Record]:
        wanted = set()
        for record in self._records():
            if isinstance(record, records.Channel) and record.topic == topic:
                wanted.add(record.id)
            elif isinstance(record, records.Message) and record.channel_id in wanted:
                yield record.log_time, record.data


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path, self._warned = path, False

    def _rows(self, query: str, *arguments: str) -> Iterator[tuple[object, ...]]:
        # A recorder that was killed leaves its last messages in a log beside the file.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?{mode}", uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # else a short file is refused outright
            try:
                yield from database.execute(query, arguments)
            except sqlite3.DatabaseError as error:
                if not self._warned:
                    log.warning(
                        "%s is cut short or damaged (%s); reading what comes before that", self.path, error
                    )
                self._warned = True

    def topics(self) -> dict[str, Topic]:
        counts = Counter(topic for (topic,) in self._rows("SELECT topic_id FROM messages NOT INDEXED"))
        rows = self._rows("SELECT id, name, type FROM topics")
        return {str(name): Topic(_kind(str(kind)), counts[key], False) for key, name, kind in rows}

    def messages(self, topic: str) -> Iterator[Record]:
        query = (
            "SELECT timestamp, data FROM messages NOT INDEXED "
            "WHERE topic_id IN (SELECT id FROM topics WHERE name = ?)"
        )
        return self._rows(query, topic)  # type: ignore[return-value]


class BrokenRos1File:
    def __init__(self, path: Path) -> None:
        self.path = path
        log.warning("%s is cut short or damaged; reading what comes before that", path)

    def _messages(self) -> Iterator[Ros1Message]:
        with self.path.open("rb") as file, suppress(Exception):  # each decompressor fails in its own way
            yield from read_messages(file)

    def topics(self) -> dict[str, Topic]:
        counts = Counter((message.topic, message.type_name) for message in self._messages())
        return {name: Topic(_kind(kind), count, True) for (name, kind), count in counts.items()}

    def messages(self, topic: str) -> Iterator[Record]:
        return ((message.time, message.data) for message in self._messages() if message.topic == topic)


class IndexedBag:
    """ROS 1 bags and compressed rosbag2, through rosbags. These must be whole."""

    def __init__(self, path: Path, ros1: bool) -> None:
        self.path, self._ros1 = path, ros1

    def _open(self) -> "rosbag1.Reader | rosbag2.Reader":
        try:
            reader = rosbag1.Reader(self.path) if self._ros1 else rosbag2.Reader(self.path)
            reader.open()
        except Exception as error:  # rosbags lets struct's and the decompressors' errors through
            raise InputError(
                f"{self.path} is cut short or damaged ({error}). Try: ros2 bag reindex {self.path}"
            ) from error
        return reader

    def topics(self) -> dict[str, Topic]:
        with closing(self._open()) as reader:
            return {
                name: Topic(_kind(t.msgtype or ""), t.msgcount, self._ros1)
                for name, t in reader.topics.items()
            }

    def messages(self, topic: str) -> Iterator[Record]:
        with closing(self._open()) as reader:
            try:
                if connections := [c for c in reader.connections if c.topic == topic]:
                    yield from ((time, data) for _, time, data in reader.messages(connections))
            except Exception as error:
                raise InputError(f"{self.path} is damaged: {error}") from error


def _by_content(path: Path) -> BagFile | None:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if start.startswith(b"\x89MCAP"):
        return McapFile(path)
    if start.startswith(b"SQLite format 3"):
        return SqliteFile(path)
    if start.startswith(b"#ROSBAG"):
        try:
            (indexed := IndexedBag(path, ros1=True)).topics()  # fails without a whole index
            return indexed
        except InputError:
            return BrokenRos1File(path)
    if path.suffix.lower() in (".mcap", ".db3", ".bag"):
        raise InputError(f"{path} is {'not a bag, or damaged at its start' if start else 'empty'}")
    return None


def _is_compressed(metadata: Path) -> bool:
    with suppress(InputError, KeyError, TypeError):
        mode = parse_yaml(read_text(metadata), metadata)["rosbag2_bagfile_information"]["compression_mode"]
        return str(mode).lower() in ("file", "message")
    return False


def bag_files(path: Path) -> list[BagFile]:
    """The files of a bag in order; none if this is no bag."""
    path = path.parent if path.name == "metadata.yaml" else path
    if not path.is_dir():
        return [file] if (file := _by_content(path)) else []
    if _is_compressed(path / "metadata.yaml"):
        return [IndexedBag(path, ros1=False)]
    parts = (p for p in path.glob("[!.]*") if p.suffix.lower() in (".mcap", ".db3", ".bag") and p.is_file())
    return [file for part in sorted(parts, key=natural_order) if (file := _by_content(part))]

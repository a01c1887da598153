"""A rosbag2 that is readable at any moment, however its writer ends."""

import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from rosbags.rosbag2 import Writer, WriterError
from rosbags.typesys.store import Typestore

from featmatch_ros.errors import InputError
from featmatch_ros.files import atomic_write, write_bytes, writing

METADATA = "metadata.yaml"
INFORMATION = "rosbag2_bagfile_information"
TWIN_SUFFIX = ".twin"


class _Row(NamedTuple):
    """A row of the table `messages`."""

    id: int
    topic_id: int
    stamp_ns: int
    data: bytes


def _as_yaml(content: object) -> str:
    return str(yaml.dump(content, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)))


def _naming(database: Path, information: dict[str, Any]) -> dict[str, Any]:
    """A bag's metadata, with this database as its only file."""
    totals = {key: copy(information[key]) for key in ("starting_time", "duration", "message_count")}
    return {
        **information,
        "relative_file_paths": [database.name],
        "files": [{"path": database.name, **totals}],
    }


class GrowingBag:
    """A bag in sqlite3 with the messages up to the last `commit`. `topics` gives each topic's type.

    SQLite changes a file in place, and bag readers do not roll back a transaction that was cut short. So
    the database has a twin until `close`. A commit updates the one that metadata.yaml does not name, and
    then replaces metadata.yaml.
    """

    def __init__(self, folder: Path, topics: Mapping[str, str], store: Typestore) -> None:
        self._folder = folder
        self._database = folder / f"{folder.name}.db3"
        self._twin = folder / f"{self._database.name}{TWIN_SUFFIX}"
        self._spare = self._twin
        self._rows: list[_Row] = []  # those that the spare database lacks
        self._counts = Counter[str]()
        self._span_ns: tuple[int, ...] = ()  # the earliest and the latest stamp
        with self._writing(), tempfile.TemporaryDirectory(prefix="featmatch-") as scratch:
            empty = Path(scratch, folder.name)
            with Writer(empty, version=8) as writer:
                self._ids = {
                    topic: writer.add_connection(topic, kind, typestore=store).id
                    for topic, kind in topics.items()
                }
            self._information: dict[str, Any] = yaml.safe_load((empty / METADATA).read_bytes())[INFORMATION]
            for path in (self._database, self._twin):
                write_bytes(path, (empty / self._database.name).read_bytes())
        self.commit()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with writing(self._folder):
                yield
        except (sqlite3.Error, WriterError) as error:
            raise InputError(f"cannot write {self._folder}: {error}") from error

    def write(self, topic: str, stamp_ns: int, data: bytes) -> None:
        """Keep a serialised message for the next commit."""
        self._rows.append(_Row(self._counts.total() + 1, self._ids[topic], stamp_ns, data))
        self._counts[topic] += 1
        stamps = (*self._span_ns, stamp_ns)
        self._span_ns = min(stamps), max(stamps)

    def _described(self, database: Path) -> dict[str, Any]:
        """The metadata for all messages so far, in that database."""
        first, last = self._span_ns or (0, 0)
        totals = {
            "starting_time": {"nanoseconds_since_epoch": first},
            "duration": {"nanoseconds": last - first},
            "message_count": self._counts.total(),
        }
        topics = [
            {**entry, "message_count": self._counts[entry["topic_metadata"]["name"]]}
            for entry in self._information["topics_with_message_count"]
        ]
        return _naming(database, {**self._information, **totals, "topics_with_message_count": topics})

    def commit(self, durable: bool = False) -> None:
        """Make all messages readable. If it is `durable`, they also outlast a power cut."""
        information = self._described(self._spare)
        with self._writing(), closing(sqlite3.connect(self._spare)) as database:
            database.execute("PRAGMA journal_mode = MEMORY")
            database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            with database:  # a commit that was interrupted may have left the same rows
                database.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?)", self._rows)
                own_copy = _as_yaml(_naming(self._database, information))
                database.execute("UPDATE metadata SET metadata = ?", [own_copy])
        write_bytes(self._folder / METADATA, _as_yaml({INFORMATION: information}).encode())
        in_both = self._information["message_count"]
        self._information, self._spare = information, self._published
        self._rows = [row for row in self._rows if row.id > in_both]

    @property
    def _published(self) -> Path:
        return self._folder / str(self._information["relative_file_paths"][0])

    def close(self) -> None:
        """Commit, and leave one database. If the disk is full, it has what was committed before."""
        try:
            self.commit(durable=True)
            if self._published == self._twin:
                self.commit(durable=True)
        finally:
            with self._writing():
                self._spare.unlink(missing_ok=True)
                if self._published == self._twin:
                    with atomic_write(self._folder / METADATA) as file:
                        file.write(
                            _as_yaml({INFORMATION: _naming(self._database, self._information)}).encode()
                        )
                        file.flush()
                        self._twin.replace(self._database)

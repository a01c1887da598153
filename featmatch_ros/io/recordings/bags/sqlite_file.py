"""SQLite, rosbag2's container up to Humble."""

import sqlite3
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from featmatch_ros.io.recordings.bags.container import Container, Record, Topic


class SqliteFile(Container):
    """Its queries avoid the indexes, whose pages a cut file may lack."""

    def _rows(self, query: str) -> Iterator[tuple[Any, ...]]:
        # A recorder that was killed leaves its last messages in a log beside the file.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        address = f"{self.path.resolve().as_uri()}?{mode}"
        with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            database.execute("PRAGMA writable_schema = ON")  # else a short file is refused outright
            try:
                yield from database.execute(query)
            except sqlite3.DatabaseError:
                self.warn_of_damage()

    def _doubtful_bytes(self) -> int:
        """A message that fewer bytes follow may lie in a cut page, which SQLite fills up with zeros."""
        for (page,) in self._rows("PRAGMA page_size"):
            if self.path.stat().st_size % page:
                self.warn_of_damage()
                return int(2 * page)
        return 0

    def topics(self) -> dict[str, Topic]:
        """Every topic."""
        counts = Counter(key for (key,) in self._rows("SELECT topic_id FROM messages NOT INDEXED"))
        rows = self._rows("SELECT id, name, type FROM topics")
        return {str(name): Topic.of(str(type_name), counts[key], False) for key, name, type_name in rows}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of these topics."""
        names = {int(key): name for key, name in self._rows("SELECT id, name FROM topics") if name in topics}
        keys = ", ".join(map(str, names))
        query = f"SELECT topic_id, timestamp, data FROM messages NOT INDEXED WHERE topic_id IN ({keys})"
        doubtful = self._doubtful_bytes()
        held: deque[Record] = deque()
        following = 0  # bytes that are held after the first record
        for key, time, data in self._rows(query):
            if not isinstance(data, bytes):
                continue
            following += len(data) if held else 0
            held.append(Record(names[key], time, data))
            while held and following >= doubtful:
                yield held.popleft()
                following -= len(held[0].data) if held else 0

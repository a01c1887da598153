"""One pass over a bag for several readers, so that its chunks are decompressed only once."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from featmatch_ros.io.recordings.bags.container import Record

MAX_WAITING_BYTES = 1 << 28


class SharedPass:
    """Readers `follow` their topics before any of them starts, and may then advance in any order.

    Records wait in a queue until their reader takes them. A reader whose topic pauses would make
    the other queues grow without bound, so it then goes on with a pass of its own.
    """

    def __init__(self, read: Callable[[Collection[str]], Iterator[Record]]) -> None:
        self._read = read
        self._queues: dict[str, deque[Record]] = {}
        self._records: Iterator[Record] | None = None
        self._waiting_bytes = 0

    def can_take(self, topic: str) -> bool:
        """Whether a reader of this topic may still join."""
        return self._records is None and topic not in self._queues

    def follow(self, topic: str) -> Iterator[Record]:
        """Every record of one topic."""
        self._queues[topic] = deque()
        return self._drain(topic)

    def _advance(self) -> bool:
        """Move one record into its queue. False at the bag's end."""
        if self._records is None:
            self._records = self._read(set(self._queues))
        record = next(self._records, None)
        if record and record.topic in self._queues:
            self._queues[record.topic].append(record)
            self._waiting_bytes += len(record.data)
        return record is not None

    def _drain(self, topic: str) -> Iterator[Record]:
        queue = self._queues[topic]
        taken = 0
        while queue or self._waiting_bytes <= MAX_WAITING_BYTES:
            if queue:
                self._waiting_bytes -= len(queue[0].data)
                taken += 1
                yield queue.popleft()
            elif not self._advance():
                return
        del self._queues[topic]
        yield from islice(self._read({topic}), taken, None)

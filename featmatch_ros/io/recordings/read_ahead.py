"""Reads and decodes frames in a thread, while the caller works on earlier ones."""

import logging
import threading
from collections.abc import Iterator
from queue import Queue
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

FRAMES_AHEAD = 4
STOP_SECONDS = 2.0  # for a read to end; a file system that hangs must not hold up Ctrl-C


class _End(NamedTuple):
    error: BaseException | None


class ReadAhead(Generic[T]):
    """Gives the items of `source`, of which at most `ahead` are read before their turn.

    The source's errors, and what it logs, reach the caller at the place where they would without a
    thread. So a run warns in the same order every time, and never of a frame that it did not reach.
    """

    def __init__(self, source: Iterator[T], ahead: int = FRAMES_AHEAD) -> None:
        self._ready = Queue[T | logging.LogRecord | _End]()
        self._vacancies = threading.Semaphore(ahead)
        self._is_closed = False
        self._thread = threading.Thread(target=self._read, args=(source,), name="read ahead", daemon=True)
        names = [name for name in list(logging.root.manager.loggerDict) if name.startswith("featmatch_ros.")]
        self._loggers = [logging.getLogger(name) for name in names]
        for logger in self._loggers:
            logger.addFilter(self._defer)
        self._thread.start()

    def _defer(self, record: logging.LogRecord) -> bool:
        if threading.current_thread() is not self._thread:
            return True
        self._ready.put(record)
        return False

    def _read(self, source: Iterator[T]) -> None:
        try:
            while self._vacancies.acquire() and not self._is_closed:
                self._ready.put(next(source))
        except StopIteration:
            self._ready.put(_End(None))
        except BaseException as error:  # noqa: BLE001 - the caller raises it
            self._ready.put(_End(error))

    def __iter__(self) -> "ReadAhead[T]":
        return self

    def __next__(self) -> T:
        while isinstance(entry := self._ready.get(), logging.LogRecord):
            logging.getLogger(entry.name).handle(entry)
        if isinstance(entry, _End):
            self._ready.put(_End(None))  # for any further call
            raise entry.error or StopIteration
        self._vacancies.release()
        return entry

    def close(self) -> None:
        """Stop reading."""
        self._is_closed = True
        self._vacancies.release()
        self._thread.join(STOP_SECONDS)
        for logger in self._loggers:
            logger.removeFilter(self._defer)

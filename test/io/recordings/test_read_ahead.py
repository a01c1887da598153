import logging
import threading
from contextlib import closing
from itertools import count

import pytest

from featmatch_ros import InputError
from featmatch_ros.io.recordings.frames import log
from featmatch_ros.io.recordings.read_ahead import ReadAhead


def test_it_reads_so_far_ahead_and_no_further_and_stops_on_closing():
    read = []
    threads = set()
    is_ahead = threading.Event()

    def endless():
        for n in count():
            read.append(n)
            threads.add(threading.current_thread())
            if n == 3:
                is_ahead.set()
            yield n

    with closing(ReadAhead(endless(), ahead=3)) as items:
        assert next(items) == 0
        assert is_ahead.wait(60)
        (thread,) = threads
        thread.join(0.05)  # time to read on, if it would
    thread.join(60)
    assert not thread.is_alive()
    assert read == [0, 1, 2, 3]
    assert not log.filters


def test_warnings_and_errors_come_in_their_place(caplog):
    has_failed = threading.Event()

    def faulty():
        yield 1
        log.warning("between")
        yield 2
        has_failed.set()
        raise InputError("damaged")

    with caplog.at_level(logging.WARNING), closing(ReadAhead(faulty())) as items:
        assert has_failed.wait(60)
        assert (next(items), caplog.messages) == (1, [])
        log.warning("the caller's")
        assert (next(items), caplog.messages) == (2, ["the caller's", "between"])
        with pytest.raises(InputError, match="damaged"):
            next(items)
        assert list(items) == []

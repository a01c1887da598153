"""`Worker`: does the map's jobs one at a time, either at once or beside the frames."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

MAX_PAUSE = 0.02  # seconds, so that a frame that is slow, or never comes, does not stop the map
GUARD = 0.005  # seconds before a frame is due in which no part of a job begins; one takes less on a GPU
RHYTHM = 9  # frames by which the next is foreseen: two rounds of four heads that come one by one


def is_frame_due(starts: list[float], now: float) -> bool:
    """Whether `now` is within GUARD of the next frame, if that follows as any of the recent ones has."""
    intervals = (later - earlier for earlier, later in pairwise(starts))
    return any(interval > 2 * GUARD and abs(starts[-1] + interval - now) < GUARD for interval in intervals)


class Worker:
    """If `live`, jobs run on a thread of their own, and stand back while a frame is in hand or due.

    They share the interpreter with the frames, and on a GPU the engines too.
    """

    def __init__(self, live: bool) -> None:
        self.lock = threading.RLock()  # held by a job, and by whoever else uses the map
        self._pool = ThreadPoolExecutor(1, "featmatch map") if live else None
        self._jobs: dict[int, Future[None]] = {}  # each head's last
        self._frame_ended = threading.Condition()
        self._is_frame_in_hand = False
        self._frame_starts: deque[float] = deque(maxlen=RHYTHM)

    def is_free(self, head: int) -> bool:
        """Whether the head's last job is done. Raises what that has raised."""
        if head in self._jobs and self._jobs[head].done():
            self._jobs.pop(head).result()
        return head not in self._jobs

    def start(self, head: int, job: Callable[[], None]) -> None:
        """The head must be free."""
        if self._pool:
            self._jobs[head] = self._pool.submit(self._run, job)
        else:
            self._run(job)

    def _run(self, job: Callable[[], None]) -> None:
        self.pause()
        with self.lock:
            job()

    def set_frame_in_hand(self, is_in_hand: bool) -> None:
        """Called by the frames' thread."""
        if not self._pool:
            return
        with self._frame_ended:
            self._is_frame_in_hand = is_in_hand
            if is_in_hand:
                self._frame_starts.append(time.monotonic())
            else:
                self._frame_ended.notify_all()

    def pause(self) -> None:
        """For a job, between its parts: wait for the end of a frame that is in hand or about to come."""
        with self._frame_ended:
            if self._is_frame_in_hand or is_frame_due(list(self._frame_starts), time.monotonic()):
                self._frame_ended.wait(MAX_PAUSE)

    def wait(self) -> None:
        """Return once all jobs are done."""
        for job in list(self._jobs.values()):
            job.exception()

    def close(self) -> None:
        """Finish the job in hand, and drop the others."""
        self.set_frame_in_hand(False)
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._jobs.clear()

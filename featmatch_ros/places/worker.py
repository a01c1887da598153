"""`Worker`: does the map's jobs one at a time, either at once or beside the frames."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

MAX_PAUSE = 0.05  # seconds, so that a frame that is never collected stops nothing


class Worker:
    """If `live`, jobs run on a thread of their own, and stand back while a frame is in hand.

    They share the interpreter with the frames, and on a GPU the engines too.
    """

    def __init__(self, live: bool) -> None:
        self.lock = threading.RLock()  # held by a job, and by whoever else uses the map
        self._pool = ThreadPoolExecutor(1, "featmatch map") if live else None
        self._jobs: dict[int, Future[None]] = {}  # each head's last
        self._between_frames = threading.Event()
        self._between_frames.set()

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
        if self._pool:
            self._between_frames.clear() if is_in_hand else self._between_frames.set()

    def pause(self) -> None:
        """For a job, between its parts: wait for the end of any frame that is in hand."""
        self._between_frames.wait(MAX_PAUSE)

    def wait(self) -> None:
        """Return once all jobs are done."""
        for job in list(self._jobs.values()):
            job.exception()

    def close(self) -> None:
        """Finish the job in hand, and drop the others."""
        self._between_frames.set()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._jobs.clear()

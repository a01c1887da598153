"""The thread that loads the networks and tracks the frames, and its mailbox."""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, TypeVar

from featmatch_ros.ros.base.awaited import Awaited
from featmatch_ros.sensors.clock import has_jumped_back

T = TypeVar("T")
Job = Callable[[], None]


class Collected(NamedTuple):
    """A frame whose results are in."""

    publish: Job
    may_wait: bool = False  # for its publication, until the next frame has been submitted


Collect = Callable[[], Collected]
Submit = Callable[[], Collect]
Turn = tuple[int, int]  # a frame's stamp in nanoseconds, and its camera's number

MIN_REST = 0.5  # of the last frame's duration, for which the worker has been idle if it keeps up


class Worker:
    """Calls come first, in order. Then the cameras take turns, each with its own bounded queue.

    Any thread may use it. No frame is in hand during a call. `on_error` is called when a frame raises; no
    frame runs after that. So that a replay is repeatable, `in_order` cameras go by their stamps instead.
    """

    def __init__(self, on_error: Callable[[BaseException], None], in_order: int = 0) -> None:
        self._on_error = on_error
        self._in_order = in_order
        self._newest: dict[Hashable, int] = {}  # the stamp that each camera has posted last
        self._awaited = defaultdict[int, Awaited](Awaited)  # the others, by the camera that waits for them
        self._last_stamp = 0
        self._changed = threading.Condition()
        self._calls: deque[Job | None] = deque()  # None ends the thread
        self._queues: dict[Hashable, deque[tuple[Turn, Submit]]] = {}
        self._is_busy = False  # from taking a call or a frame until it finds no more of them
        self._failed = False
        self._poll: Callable[[], float] | None = None
        self._poll_interval: float | None = None
        self._running = threading.Lock()  # held during any job, on whichever thread
        self._rested_at = math.inf  # on the monotonic clock
        self.idle = threading.Event()
        self._thread = threading.Thread(target=self._run, name="featmatch", daemon=True)
        self._thread.start()

    def _push(self, call: Job | None) -> None:
        with self._changed:
            self._calls.append(call)
            self.idle.clear()
            self._changed.notify()

    def call(self, function: Callable[[], T]) -> "Future[T]":
        """Run it before any waiting frame. The future holds its result or its exception."""
        future: Future[T] = Future()

        def job() -> None:
            try:
                future.set_result(function())
            except Exception as error:  # noqa: BLE001  it is the caller's
                future.set_exception(error)

        self._push(job)
        return future

    def post(self, camera: Hashable, frame: Submit, capacity: int, turn: Turn = (0, 0)) -> int:
        """Queue a frame, and give the number of the camera's older ones that it has pushed out.

        A frame that only waits for the worker to wake is as good as in hand, and takes no room.
        """
        with self._changed:
            queue = self._queues.setdefault(camera, deque())
            queue.append((turn, frame))
            self._newest[camera] = turn[0]
            room = capacity if self._is_busy else capacity + 1
            surplus = max(0, len(queue) - room)
            for _ in range(surplus):
                queue.popleft()
            self.idle.clear()
            self._changed.notify()
        return surplus

    def run_here(self, frame: Submit) -> bool:
        """Run a frame on the caller's thread, which saves waking the worker's. False if it must be posted.

        The caller receives nothing meanwhile, so this is refused unless the frames have left time to spare.
        """
        has_rested = self.idle.is_set() and time.monotonic() >= self._rested_at
        if self._failed or not has_rested or not self._running.acquire(blocking=False):
            return False
        try:
            self._attempt(partial(self._run_one, frame))
        finally:
            self._running.release()
        return True

    def _run_one(self, submit: Submit) -> None:
        started = time.monotonic()
        self._run_poll()
        submit()().publish()
        self._note_end(started)

    def _note_end(self, started: float) -> None:
        now = time.monotonic()
        self._rested_at = now + MIN_REST * (now - started)

    def poll(self, function: Callable[[], float] | None) -> None:
        """Run it before each frame, and while idle. It gives the seconds until it wants to run next."""
        self._poll = function
        self._push(self._run_poll)

    def discard(self, camera: Hashable) -> int:
        """Drop a camera's waiting frames, and give their number."""
        with self._changed:
            self._newest.pop(camera, None)
            return len(self._queues.pop(camera, ()))

    def _has_frame_next(self) -> bool:
        return not self._calls and not self._failed and any(self._queues.values())

    def _whose_turn(self) -> Hashable:
        """Under the lock, while a frame waits. Frames from before a jump back in time go first."""
        turns = {camera: queue[0][0] for camera, queue in self._queues.items() if queue}
        if not self._in_order:
            return next(iter(turns))
        return min(turns, key=lambda each: (has_jumped_back(self._last_stamp, turns[each][0]), turns[each]))

    def _await_earlier_frames(self) -> None:
        """Until every camera has a frame waiting, or has got as far as the one that is next."""

        def have_come() -> bool:
            with self._changed:
                come = [
                    each for each, newest in self._newest.items() if newest >= stamp or self._queues[each]
                ]
                return len(come) >= self._in_order or not self._has_frame_next()

        with self._changed:
            if not self._has_frame_next():
                return
            (stamp, number), _ = self._queues[self._whose_turn()][0]
        self._awaited[number].wait(have_come, 0)

    def _submit_next(self) -> Collect | None:
        """Start on the frame whose turn it is. None if none waits, or a call does."""
        if self._in_order > 1:
            self._await_earlier_frames()
        with self._changed:
            if not self._has_frame_next():
                return None
            camera = self._whose_turn()
            queue = self._queues.pop(camera)
            self._queues[camera] = queue  # it goes to the back of the line
            (self._last_stamp, _), submit = queue.popleft()
        self._run_poll()
        return submit()

    def _run_frames(self) -> None:
        """Collect a frame, submit the next, and publish the first while a GPU works on that one."""
        started = time.monotonic()
        collect = self._submit_next()
        while collect:
            frame = collect()
            try:
                collect = self._submit_next() if frame.may_wait else None
            finally:
                frame.publish()
        self._note_end(started)

    def _next(self) -> Job | None:
        with self._changed:
            while not self._calls and not self._has_frame_next():
                self._is_busy = False
                self.idle.set()
                if not self._changed.wait(self._poll_interval):
                    return self._run_poll
            self._is_busy = True
            return self._calls.popleft() if self._calls else self._run_frames

    def _run_poll(self) -> None:
        poll = self._poll
        self._poll_interval = poll() if poll and not self._failed else None

    def _attempt(self, job: Job) -> None:
        try:
            job()
        except Exception as error:  # noqa: BLE001  no more frames run, but the calls that clean up do
            self._failed = True
            self._on_error(error)

    def _run(self) -> None:
        while job := self._next():
            with self._running:
                self._attempt(job)

    def close(self) -> None:
        """Finish the calls, drop the frames, and wait for the thread to end."""
        self._push(None)
        self._thread.join()

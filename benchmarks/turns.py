"""Prepares contenders side by side, each in a process of its own, and then times them in turns.

So builds and compilations overlap, no contender's libraries meet another's, and drift meets all alike.
"""

import multiprocessing
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks.busy_gpu import BusyGpu
from benchmarks.device_memory import mib_by_process
from benchmarks.small_gpu import confine_to
from featmatch_ros.files import cache_home
from featmatch_ros.runtime.driver.device import Device

TURNS = 5
SETTLING_SECONDS = 0.04  # not counted, at the start of a turn: the first frames after a rest are slower
WARM_UP_FRAMES = 10
PACED_SHARE = 4  # a paced row has that many times fewer frames


class Inputs(NamedTuple):
    """What every contender is given."""

    data: Path
    weights: Path
    cache: Path  # for what its processes share
    on_gpu: bool
    sms: int = 0  # its share of the GPU; 0 is all of it


class Row(NamedTuple):
    """One thing to time. A call of `step` is its next frame."""

    table: str
    name: str
    step: Callable[[], object]
    correct: float | None = None  # matches per frame
    is_slow: bool = False  # it takes only the first turn
    stage: Callable[[], object] = lambda: None  # called before each step, and not timed
    rate: float = 0  # Hz at which frames come; 0 is as fast as they can
    ate: float | None = None  # metres


class Contender(NamedTuple):
    """The rows that share a process."""

    name: str
    rows: Callable[[Inputs], Iterator[Row]]
    uses_gpu: bool = True  # where there is one
    needs_gpu: bool = True
    cache: str = ""  # the name of an engine cache that it shares with others
    shares_gpu: bool = False  # another process fills the GPU during its turns
    preload_on_share: Path | None = None  # a library that it needs in order to stay on a share of the SMs


class Turn(NamedTuple):
    """What some frames of a row have cost."""

    milliseconds: list[float]
    cpu_milliseconds: float  # of them all
    unanswered: int  # steps that gave None


@dataclass
class Result:
    """What is known of a row. Memory is above an empty CUDA context, and only of a process's first row."""

    table: str
    name: str
    correct: float | None
    ate: float | None
    is_slow: bool
    device_mib: float | None
    milliseconds: list[float] = field(default_factory=list)
    cpu_milliseconds: float = 0
    unanswered: int = 0


Results = dict[str, dict[int, Result]]  # by the row's name, and then by the number of SMs

_rows: list[Row] = []  # of this process


def engine_cache(inputs: Inputs, name: str) -> Path:
    """A `FEATMATCH_HOME` for each name and share of the GPU. Processes that share one build in turns."""
    return inputs.cache / re.sub(r"\W+", "-", f"{name} {inputs.sms}")


def _prepare(contender: Contender, inputs: Inputs) -> list[Result]:
    os.environ["FEATMATCH_HOME"] = str(engine_cache(inputs, contender.cache or contender.name))
    empty_mib = None
    if inputs.on_gpu and contender.uses_gpu:
        if inputs.sms:
            confine_to(inputs.sms)
        Device(0)
        empty_mib = mib_by_process().get(os.getpid())
    results: list[Result] = []
    for row in contender.rows(inputs):
        _rows.append(row)
        _time(len(results), WARM_UP_FRAMES if inputs.on_gpu else 2)
        device_mib = None
        if empty_mib is not None and not results:
            device_mib = mib_by_process()[os.getpid()] - empty_mib
        results.append(Result(row.table, row.name, row.correct, row.ate, row.is_slow, device_mib))
    return results


def _time(index: int, frames: int) -> Turn:
    """The CPU's time is that of all threads, also between paced frames, but without `stage`."""
    row = _rows[index]
    settled = time.perf_counter() + SETTLING_SECONDS
    while time.perf_counter() < settled:
        row.stage()
        row.step()
    milliseconds, cpu_seconds, unanswered = [], 0.0, 0
    for _ in range(max(1, frames // PACED_SHARE) if row.rate else frames):
        row.stage()
        cpu_started = time.process_time()
        if row.rate:
            time.sleep(-time.perf_counter() % (1 / row.rate))
        started = time.perf_counter()
        answer = row.step()
        milliseconds.append(1e3 * (time.perf_counter() - started))
        cpu_seconds += time.process_time() - cpu_started
        unanswered += answer is None
    return Turn(milliseconds, 1e3 * cpu_seconds, unanswered)


class Entry:
    """A contender's process. It starts to prepare at once."""

    def __init__(self, contender: Contender, inputs: Inputs) -> None:
        self.contender = contender
        self.sms = inputs.sms
        self.results: list[Result] = []
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        preload = contender.preload_on_share if inputs.sms else None
        with mock.patch.dict(os.environ, {"LD_PRELOAD": str(preload)} if preload else {}):
            self._prepared = self._process.submit(_prepare, contender, inputs)

    def _leave_out(self, error: BaseException) -> None:
        self.results = []
        print(f"{self.contender.name} is left out:", *traceback.format_exception(error), file=sys.stderr)

    def wait(self) -> None:
        """Until it is prepared. If that fails it has no results, and the others go on."""
        if error := self._prepared.exception():
            self._leave_out(error)
        else:
            self.results = self._prepared.result()

    def take_turn(self, frames: int) -> None:
        """Time this many frames of each row. A failure ends it as in `wait`."""
        for index, result in enumerate(self.results):
            if result.is_slow and result.milliseconds:
                continue
            timed = self._process.submit(_time, index, frames)
            if error := timed.exception():
                return self._leave_out(error)
            turn = timed.result()
            result.milliseconds += turn.milliseconds
            result.cpu_milliseconds += turn.cpu_milliseconds
            result.unanswered += turn.unanswered

    def close(self) -> None:
        """Let the process end."""
        self._process.shutdown(wait=False)


def shared_cache() -> Path:
    """The folder of the contenders' engine caches, and of the exported peer."""
    return cache_home() / "benchmarks"


def take_turns(entries: list[Entry], frames: int) -> None:
    """Time every row of prepared entries on about this many frames."""
    with ExitStack() as stack:
        is_shared = any(entry.contender.shares_gpu for entry in entries)
        busy = stack.enter_context(closing(BusyGpu())) if is_shared else None
        for _ in range(TURNS):
            for entry in entries:
                with busy.running() if busy and entry.contender.shares_gpu else nullcontext():
                    entry.take_turn(max(1, frames // TURNS))

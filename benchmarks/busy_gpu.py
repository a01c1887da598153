"""Another process that fills the GPU, as a robot's detector or depth network would."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event

import numpy as np

from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels

THREADS = 1024
STEPS = 50_000  # about half a millisecond on an H200
QUEUED = 8  # kernels between two waits
SOURCE = """
extern "C" __global__ void churn(float* results, int steps) {
  float value = threadIdx.x;
  for (int step = 0; step < steps; ++step) value = value * 0.999f + 1.0f;
  results[threadIdx.x] = value;
}
"""


def _churn(is_wanted: Event, is_running: Event, is_resting: Event) -> None:
    device = Device(0)
    kernel = load_kernels(device, Program({"churn.cu": SOURCE}, {}, {}))["churn"]
    results = device.arena.empty((THREADS,), np.float32)
    while True:
        is_resting.set()
        is_wanted.wait()
        is_resting.clear()
        is_running.set()
        while is_wanted.is_set():
            for _ in range(QUEUED):
                kernel((2 * device.multiprocessors, 1), THREADS, results=results, steps=STEPS)
            device.wait()
        is_running.clear()


class BusyGpu:
    """The process rests, except inside `running`."""

    def __init__(self) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._events = spawn.Event(), spawn.Event(), spawn.Event()
        self._process = spawn.Process(target=_churn, args=self._events, daemon=True)
        self._process.start()

    def _wait_for(self, event: Event) -> None:
        while not event.wait(1):
            if not self._process.is_alive():
                raise SystemExit("the process that fills the GPU has ended")

    @contextmanager
    def running(self) -> Iterator[None]:
        """A block throughout which its kernels are queued."""
        is_wanted, is_running, is_resting = self._events
        is_wanted.set()
        self._wait_for(is_running)
        yield
        is_wanted.clear()
        self._wait_for(is_resting)

    def close(self) -> None:
        """End the process."""
        self._process.terminate()
        self._process.join()

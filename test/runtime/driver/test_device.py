"""CUDA contexts and memory, on a real GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import BackendError, Matcher, Tracker
from featmatch_ros.runtime.driver import cuda, waiting
from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.event import Event
from featmatch_ros.runtime.driver.kernel import load_kernels
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray
from featmatch_ros.runtime.trt.flavour import is_rtx
from support.gpu import SMALL, contexts_of_matchers, works
from support.images import room

pytestmark = pytest.mark.gpu


def test_private_contexts_end_with_their_matchers_and_never_share_an_address():
    """In a new process, since a program that asks for them must have no other user of CUDA."""
    if not is_rtx():
        pytest.skip("classic TensorRT runs in the primary context")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        while_open, after_close = process.submit(contexts_of_matchers, 12).result()
    assert len(set(while_open) - {0}) == 12
    assert after_close == [0] * 12


def test_the_caller_keeps_its_own_context():
    def current():
        return int(cuda.call("cuCtxGetCurrent"))

    with closing(Device(0, private=True)):
        own = current()
        with Matcher(**SMALL, image_width=320, image_height=240) as matcher:
            seen = [current()]
            assert works(matcher)
            seen.append(current())
            with Tracker(share=matcher) as tracker:
                seen.append(current())
                tracker.update(room())
                seen.append(current())
        assert {*seen, current()} == {own}


def test_a_tracker_that_shares_engines_frees_all_that_it_took(monkeypatch):
    taken, call = [], cuda.call

    def recorded(name, *arguments):
        result = call(name, *arguments)
        if name in ("cuMemAlloc", "cuMemHostAlloc"):
            taken.append(int(result))
        return result

    def track(matcher):
        with Tracker(share=matcher) as tracker:
            for n in range(3):
                tracker.update(room(seconds=n / 20))

    with Matcher(**SMALL) as matcher, closing(Device(0)):
        track(matcher)  # what the networks keep for this size is not the tracker's
        monkeypatch.setattr(cuda, "call", recorded)
        track(matcher)
        attribute = cuda.driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        assert taken
        assert all(cuda.driver().cuPointerGetAttribute(attribute, address)[0] for address in taken)


def test_a_refused_allocation_is_an_error_and_the_gpu_stays_usable():
    with Matcher(**SMALL) as matcher:
        with (
            pytest.raises(BackendError, match="cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY") as caught,
            closing(Device(0)),
            Arena() as arena,
        ):
            arena.device_memory(1 << 42)
        assert type(caught.value) is BackendError
        assert works(matcher)


def test_a_long_wait_sleeps_and_an_idle_stream_is_not_waited_for(monkeypatch):
    """The kernel runs until the host has slept."""
    source = """extern "C" __global__ void linger(int* flag) {
      for (int n = 0; n < 1 << 22 && !*(volatile int*)flag; ++n);
    }"""
    with closing(Device(0)) as device:
        linger = load_kernels(device, Program({"linger.cu": source}, {}, {}))["linger"]
        has_slept = device.arena.pinned((), np.int32)
        event = Event(device, device.arena)
        monkeypatch.setattr(waiting.time, "sleep", lambda _: has_slept.fill(1))
        for wait in (device.wait, event.wait):
            has_slept.fill(0)
            wait()
            assert not has_slept
            linger((1, 1), 1, flag=DeviceArray.of_pinned(has_slept))
            event.record()
            wait()
            assert has_slept

"""A matcher does not break a CUDA graph that another thread is capturing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import BackendError, Matcher, Tracker
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import Device
from support.gpu import SMALL, works
from support.images import room

pytestmark = pytest.mark.gpu


def track_and_match(matcher):
    with Tracker(share=matcher) as tracker:
        for n in range(3):
            tracker.update(room(seconds=n / 20))
    assert works(matcher)


def a_matchers_life():
    with Matcher(**SMALL) as matcher:
        track_and_match(matcher)


def a_failed_call():
    with cuda.CudaBlock(), closing(Device(0)) as device, pytest.raises(BackendError) as caught:
        device.arena.device_memory(1 << 42)
    assert type(caught.value) is BackendError


def on_another_thread(work):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(work).result()


@pytest.mark.parametrize("work", [a_matchers_life, a_failed_call])
def test_our_own_capture_survives(work):
    with closing(Device(0)) as device:
        numbers = device.arena.empty((4,), np.int32)

        def enqueue():
            device.clear(numbers)
            on_another_thread(work)

        clear = device.capture(device.arena, enqueue)
        device.write(numbers, np.ones(4, np.int32))
        clear()
        assert not device.read(numbers).any()


def assert_pytorchs_capture_survives(work, **options):
    torch = pytest.importorskip("torch")
    numbers = torch.zeros(4, device="cuda").add_(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        numbers.add_(1)
        on_another_thread(work)
    graph.replay()
    assert numbers.tolist() == [2] * 4


@pytest.mark.parametrize("work", [a_matchers_life, a_failed_call])
def test_pytorchs_thread_local_capture_survives(work):
    assert_pytorchs_capture_survives(work, capture_error_mode="thread_local")


def test_pytorchs_global_capture_survives_once_the_sizes_are_warm(home):
    """It forbids waits and allocations on threads that have not opted out, as TensorRT-RTX's own have not."""
    a_matchers_life()  # the next one borrows its engine, so closing that frees none of other tests' spares
    with Matcher(**SMALL) as matcher:
        track_and_match(matcher)

        def work():
            track_and_match(matcher)
            a_failed_call()
            matcher.close()

        assert_pytorchs_capture_survives(work)


def test_the_caller_keeps_its_own_capture_mode():
    modes = cuda.driver().CUstreamCaptureMode

    def work():
        cuda.call("cuThreadExchangeStreamCaptureMode", modes.CU_STREAM_CAPTURE_MODE_RELAXED)
        a_matchers_life()
        mode = cuda.call("cuThreadExchangeStreamCaptureMode", modes.CU_STREAM_CAPTURE_MODE_GLOBAL)
        assert mode == modes.CU_STREAM_CAPTURE_MODE_RELAXED

    on_another_thread(work)

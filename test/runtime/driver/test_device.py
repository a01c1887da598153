"""CUDA contexts and memory, on a real GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from featmatch_ros import BackendError, Matcher
from featmatch_ros.runtime.driver.memory import Arena
from featmatch_ros.runtime.trt.flavour import is_rtx
from support.gpu import SMALL, contexts_of_matchers, works

pytestmark = pytest.mark.gpu


def test_private_contexts_end_with_their_matchers_and_never_share_an_address():
    """In a new process, since a program that asks for them must have no other user of CUDA."""
    if not is_rtx():
        pytest.skip("classic TensorRT runs in the primary context")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        while_open, after_close = process.submit(contexts_of_matchers, 12).result()
    assert len(set(while_open) - {0}) == 12
    assert after_close == [0] * 12


def test_a_refused_allocation_is_an_error_and_the_gpu_stays_usable():
    with Matcher(**SMALL) as matcher:
        with (
            pytest.raises(BackendError, match="cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY") as caught,
            Arena() as arena,
        ):
            arena.device_memory(1 << 42)
        assert type(caught.value) is BackendError
        assert works(matcher)

"""Waits for the GPU. The driver's own waits hold a core for as long as they last; here a long one sleeps."""

import time

from featmatch_ros.runtime.driver import cuda

SPIN_SECONDS = 1e-3  # waking takes about a tenth of this, which a shorter wait cannot afford
NAP_SHARE = 1 / 64  # of the time waited so far, which is then the most that a nap can add to it


def wait_until_done(query: str, handle: object) -> None:
    """Block until `query`, which is cuStreamQuery or cuEventQuery, finds the handle's work done."""
    api = cuda.driver()
    ask, not_ready = getattr(api, query), api.CUresult.CUDA_ERROR_NOT_READY
    started = time.perf_counter()
    while (status := ask(handle)[0]) == not_ready:
        if (waited := time.perf_counter() - started) > SPIN_SECONDS:
            time.sleep(NAP_SHARE * waited)
    if status:
        raise cuda.failure(f"{query} failed with {status.name}")

"""The CUDA driver through cuda-python: every return code checked, every resource with one owner."""

import ctypes
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from featmatch_ros.errors import BackendError, ContextLostError, InputError

_abandoned: list[ExitStack] = []  # freeing engines whose context is lost corrupts the heap
_keeper = ThreadPoolExecutor(1, "featmatch-contexts")  # its thread starts with the first private context


@functools.cache
def driver() -> Any:
    """The initialised driver API, or an error that names the missing piece."""
    try:
        from cuda.bindings import driver as api
    except ImportError as error:
        raise InputError("cuda-python 12.6.2 or newer is not installed") from error
    try:
        (status,) = api.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise InputError("no NVIDIA driver was found (libcuda.so.1)") from error
    if status:
        raise InputError(f"the NVIDIA driver has no GPU to offer: {status.name}")
    return api


def call(name: str, *arguments: Any) -> Any:
    """One driver function, with its status checked. Gives its result, if it has one."""
    status, *results = getattr(driver(), name)(*arguments)
    if status:
        raise failure(f"{name} failed with {status.name}")
    return results[0] if results else None


def lost_context() -> str:
    """After some errors, such as a bad address, every later call fails too. Gives that error, if so."""
    (status,) = driver().cuCtxSynchronize()
    harmless = "CUDA_SUCCESS", "CUDA_ERROR_INVALID_CONTEXT", "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"
    return "" if status.name in harmless else str(status.name)


def failure(message: str) -> BackendError:
    """The error for a failed call."""
    if lost := lost_context():
        return ContextLostError(f"{message}, and the CUDA context is lost ({lost})")
    return BackendError(message)


def describe_gpu(index: int) -> tuple[str, int]:
    """A GPU's name and its compute capability, such as 87 for 8.7."""
    if index >= (count := call("cuDeviceGetCount")):
        raise InputError(f"device is {index}, but this machine has {count} GPU(s)")
    handle, attributes = call("cuDeviceGet", index), driver().CUdevice_attribute
    major, minor = (
        call(
            "cuDeviceGetAttribute",
            getattr(attributes, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"),
            handle,
        )
        for part in ("MAJOR", "MINOR")
    )
    return call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode(), 10 * major + minor


class Arena(ExitStack):
    """Owns CUDA memory, modules and graphs, and frees them in reverse order when closed."""

    def own(self, handle: Any, release: str) -> Any:
        # Unchecked on purpose: after a lost context every release fails, and all must be tried.
        self.callback(getattr(driver(), release), handle)
        return handle

    def device_memory(self, size: int) -> int:
        return int(self.own(call("cuMemAlloc", max(size, 1)), "cuMemFree"))

    def pinned_memory(self, size: int) -> np.ndarray:
        """uint8 host memory that kernels and copies reach at the same address."""
        flags = driver().CU_MEMHOSTALLOC_DEVICEMAP
        address = int(self.own(call("cuMemHostAlloc", size, flags), "cuMemFreeHost"))
        memory = np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)
        memory[:] = 0
        return memory


def _private_context(arena: Arena, gpu: Any) -> Any:
    """A new context, whose address no later one will get.

    TensorRT-RTX files its streams under that address, and would use them after they are destroyed. The
    driver keeps the address of a destroyed context for as long as any thread has it on its stack.
    """
    parameters = [None] if driver().CUDA_VERSION >= 13000 else []
    context = arena.own(call("cuCtxCreate", *parameters, 0, gpu), "cuCtxDestroy")
    _keeper.submit(call, "cuCtxPushCurrent", context).result()
    return context


class Device:
    """A context on one GPU, which TensorRT shares, and a stream of our own on it.

    It is the GPU's primary context, as other libraries expect, unless it is `private`.
    """

    def __init__(self, index: int, private: bool = False) -> None:
        self.name, self.capability = describe_gpu(index)
        handle = call("cuDeviceGet", index)
        with Arena() as arena:
            if private:
                self._context = _private_context(arena, handle)
            else:
                self._context = call("cuDevicePrimaryCtxRetain", handle)
                arena.own(handle, "cuDevicePrimaryCtxRelease")
            self.enter()
            flags = int(driver().CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.stream = arena.own(call("cuStreamCreate", flags), "cuStreamDestroy")
            self.arena = arena.pop_all()

    def enter(self) -> None:
        """Make this GPU the calling thread's."""
        call("cuCtxSetCurrent", self._context)

    def wait(self) -> None:
        call("cuStreamSynchronize", self.stream)

    def upload(self, target: int, source: np.ndarray) -> None:
        call("cuMemcpyHtoDAsync", target, source.ctypes.data, source.nbytes, self.stream)

    def constant(self, source: np.ndarray) -> int:
        """The address of a copy that lasts as long as the device."""
        address, source = self.arena.device_memory(source.nbytes), np.ascontiguousarray(source)
        self.upload(address, source)
        self.wait()
        return address

    def download(self, target: np.ndarray, source: int) -> None:
        call("cuMemcpyDtoHAsync", target.ctypes.data, source, target.nbytes, self.stream)

    def clear(self, target: int, size: int) -> None:
        call("cuMemsetD8Async", target, 0, size, self.stream)

    def launch(self, kernel: Any, blocks: tuple[int, int], threads: int, *arguments: int) -> None:
        """Every argument, pointer or not, travels as 64 bits; `kernels.cu` declares them so."""
        values = (arguments, (ctypes.c_longlong,) * len(arguments))
        call("cuLaunchKernel", kernel, *blocks, 1, threads, 1, 1, 0, self.stream, values, 0)

    def capture(self, arena: Arena, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Run `enqueue` once, so that everything lazy is done, then record it as a CUDA graph."""
        enqueue()
        self.wait()
        mode = driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call("cuStreamBeginCapture", self.stream, mode)
        try:
            enqueue()
        except BaseException:
            driver().cuStreamEndCapture(self.stream)
            raise
        graph = arena.own(call("cuStreamEndCapture", self.stream), "cuGraphDestroy")
        ready = arena.own(call("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy")
        call("cuGraphUpload", ready, self.stream)
        return functools.partial(call, "cuGraphLaunch", ready, self.stream)

    def close(self) -> None:
        context, self._context = self._context, None
        if context is None:
            return
        driver().cuCtxSetCurrent(context)
        driver().cuStreamSynchronize(self.stream)
        if lost_context():
            _abandoned.append(self.arena)
        else:
            self.arena.close()

"""A CUDA context and one stream on it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.context import CudaContext
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray
from featmatch_ros.runtime.driver.waiting import wait_until_done
from featmatch_ros.runtime.forks import never_free_in_child
from featmatch_ros.sensors.device_image import DeviceImage

_context_keeper = ThreadPoolExecutor(1, "featmatch-contexts")  # it starts with the first private context


class CudaGraph:
    """A call launches it on the device's stream."""

    def __init__(self, executable: object, stream: object) -> None:
        self.executable = executable
        self._stream = stream

    def __call__(self) -> None:
        cuda.call("cuGraphLaunch", self.executable, self._stream)


def _private_context(arena: Arena, gpu: object) -> object:
    """A new context, whose address no later one will get.

    TensorRT-RTX files its streams under that address, and would use them after they are destroyed. The
    driver keeps the address of a destroyed context for as long as any thread has it on its stack.
    """
    parameters = [None] if cuda.driver().CUDA_VERSION >= 13000 else []
    context = arena.own(cuda.call("cuCtxCreate", *parameters, 0, gpu), "cuCtxDestroy")
    _context_keeper.submit(cuda.call, "cuCtxPushCurrent", context).result()
    return context


def _primary_context(arena: Arena, gpu: object) -> object:
    context = cuda.call("cuDevicePrimaryCtxRetain", gpu)
    arena.own(gpu, "cuDevicePrimaryCtxRelease")
    return context


def _multiprocessors(context: object, gpu: object) -> int:
    """How many SMs the context may use, which may be fewer than the GPU has."""
    api = cuda.driver()
    count: int = cuda.call(
        "cuDeviceGetAttribute", api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu
    )
    with suppress(RuntimeError):  # a driver before CUDA 12.4 lacks this function, and green contexts too
        status, share = api.cuCtxGetDevResource(context, api.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
        if not status and share.sm.smCount:
            count = min(count, share.sm.smCount)
    return count


def _require_same_layout(on_device: DeviceArray, on_host: np.ndarray) -> None:
    if (on_device.shape, on_device.dtype) != (on_host.shape, on_host.dtype) or not on_host.flags.c_contiguous:
        raise TypeError(
            f"{on_device} needs a contiguous host array like it, not {on_host.dtype}{on_host.shape}"
        )


class Device:
    """A context on one GPU, which TensorRT shares, and a stream of our own on it.

    It is the GPU's primary context, as other libraries expect, unless it is `private`. Copies and
    launches are queued on the stream, and are done only after `wait`. `arena` closes with the device.
    """

    def __init__(self, index: int, private: bool = False) -> None:
        self.name, self.capability = cuda.describe_gpu(index)
        gpu = cuda.call("cuDeviceGet", index)
        self.is_private = private
        self._is_closed = False
        never_free_in_child(self)
        with Arena() as arena:
            handle = _private_context(arena, gpu) if private else _primary_context(arena, gpu)
            self.context = CudaContext(handle)
            self.enter()
            self.multiprocessors = _multiprocessors(handle, gpu)
            flags = int(cuda.driver().CUstream_flags.CU_STREAM_NON_BLOCKING)
            self.stream = arena.own(cuda.call("cuStreamCreate", flags), "cuStreamDestroy")
            self.arena = arena.pop_all()

    def enter(self) -> None:
        """Make this context the calling thread's."""
        self.context.enter()

    def wait(self) -> None:
        """Block until the stream is idle."""
        wait_until_done("cuStreamQuery", self.stream)

    def upload(self, target: DeviceArray, source: np.ndarray) -> None:
        """Queue a copy to the device."""
        _require_same_layout(target, source)
        cuda.call("cuMemcpyHtoDAsync", target.address, source.ctypes.data, source.nbytes, self.stream)

    def download(self, target: np.ndarray, source: DeviceArray) -> None:
        """Queue a copy to the host."""
        _require_same_layout(source, target)
        cuda.call("cuMemcpyDtoHAsync", target.ctypes.data, source.address, target.nbytes, self.stream)

    def can_read(self, image: DeviceImage) -> bool:
        """Whether our kernels can take it where it is: as bytes, in this context, within an int's reach."""
        is_near = image.context == self.context.address
        return is_near and image.dtype == np.uint8 and len(image.extent) < 1 << 31

    def clear(self, target: DeviceArray) -> None:
        """Queue a fill with zeros."""
        cuda.call("cuMemsetD8Async", target.address, 0, target.nbytes, self.stream)

    def write(self, target: DeviceArray, source: np.ndarray) -> None:
        """Copy any array to the device, and wait."""
        contiguous = np.asarray(source, order="C")
        self.upload(target, contiguous)
        self.wait()

    def read(self, source: DeviceArray) -> np.ndarray:
        """A host copy, once the stream's work is done."""
        target = np.empty(source.shape, source.dtype)
        if target.size:
            self.wait()  # a copy to pageable memory would spin until the stream is idle
            self.download(target, source)
            self.wait()
        return target

    def constant(self, source: np.ndarray) -> DeviceArray:
        """A copy that lasts as long as the device."""
        target = self.arena.empty(source.shape, source.dtype)
        self.write(target, source)
        return target

    def capture(self, arena: Arena, enqueue: Callable[[], None]) -> CudaGraph:
        """Run `enqueue` once, so that everything lazy is done, then record it as a CUDA graph."""
        enqueue()
        self.wait()
        mode = cuda.driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        cuda.call("cuStreamBeginCapture", self.stream, mode)
        try:
            enqueue()
        except BaseException:
            cuda.driver().cuStreamEndCapture(self.stream)
            raise
        graph = arena.own(cuda.call("cuStreamEndCapture", self.stream), "cuGraphDestroy")
        executable = arena.own(cuda.call("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy")
        cuda.call("cuGraphUpload", executable, self.stream)
        return CudaGraph(executable, self.stream)

    def release(self, arena: Arena) -> None:
        """Close an arena of this device once the stream is idle. A lost context is no error here."""
        self.context.release(arena, after=self.stream)

    def close(self) -> None:
        """Free everything that `arena` owns, and give up the context."""
        if not self._is_closed:
            self._is_closed = True
            self.release(self.arena)

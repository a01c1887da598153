"""The CUDA driver through cuda-python, with every return code checked."""

import ctypes
import functools
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, NamedTuple

from featmatch_ros.errors import (
    BackendError,
    ContextLostError,
    InputError,
    MissingDependencyError,
    NoGpuError,
)

# What making a stream and waiting for it may give while the context is still sound.
HARMLESS = (
    "CUDA_SUCCESS",
    "CUDA_ERROR_INVALID_CONTEXT",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
)


class Gpu(NamedTuple):
    """A GPU's name, and its compute capability, such as 87 for 8.7."""

    name: str
    capability: int


def driver_version() -> int:
    """The newest CUDA that the driver runs, such as 12060 for 12.6; 0 if there is none. Needs no bindings."""
    version = ctypes.c_int(0)
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value


@functools.cache
def driver() -> ModuleType:
    """The initialised driver API, or an error that names the missing piece."""
    try:
        import cuda.bindings.driver
    except ImportError as error:
        raise MissingDependencyError("cuda-python 12.9.1 or newer is not installed") from error
    api: ModuleType = cuda.bindings.driver
    try:
        (status,) = api.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise NoGpuError("no NVIDIA driver was found (libcuda.so.1)") from error
    if status:
        raise NoGpuError(f"the NVIDIA driver has no GPU to offer: {status.name}")
    return api


def call(name: str, *arguments: object) -> Any:
    """Call one driver function and check its status. Gives its result, if it has one."""
    status, *results = getattr(driver(), name)(*arguments)
    if status:
        raise failure(f"{name} failed with {status.name}")
    return results[0] if results else None


def sticky_error() -> str:
    """The error, such as a bad address, after which every call in this context fails; "" if none.

    It asks an empty stream, since waiting for the whole context would break other threads' captures.
    """
    api = driver()
    status, stream = api.cuStreamCreate(int(api.CUstream_flags.CU_STREAM_NON_BLOCKING))
    if not status:
        (status,) = api.cuStreamSynchronize(stream)
        api.cuStreamDestroy(stream)
    return "" if status.name in HARMLESS else str(status.name)


def failure(message: str) -> BackendError:
    """The error to raise for a failed call."""
    if cause := sticky_error():
        return ContextLostError(f"{message}, and the CUDA context is lost ({cause})")
    return BackendError(message)


class CudaBlock:
    """A `with` block for our calls, which leaves the program's other users of CUDA alone.

    The thread gets back the context that it had: other libraries tell their GPU by it. Meanwhile it ignores
    other threads' captures. Else any wait or allocation would break one in "global" mode, PyTorch's default.
    """

    def __enter__(self) -> None:
        api = driver()
        self._failed, self._context = api.cuCtxGetCurrent()  # it fails in a forked child
        if not self._failed:
            own_only = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            _, self._mode = api.cuThreadExchangeStreamCaptureMode(own_only)

    def __exit__(self, *_: object) -> None:
        if not self._failed:
            if self._mode is not None:
                driver().cuThreadExchangeStreamCaptureMode(self._mode)
            driver().cuCtxSetCurrent(self._context)


def context_restored(uses_cuda: bool) -> AbstractContextManager[None]:
    """A `CudaBlock`, unless the block has no use for CUDA."""
    return CudaBlock() if uses_cuda else nullcontext()


def describe_gpu(index: int) -> Gpu:
    """The GPU with this index. It needs no context."""
    count = call("cuDeviceGetCount")
    if index >= count:
        raise InputError(f"device is {index}, but this machine has {count} GPU(s)")
    handle = call("cuDeviceGet", index)
    attributes = driver().CUdevice_attribute
    major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    name = call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode()
    return Gpu(name, 10 * major + minor)

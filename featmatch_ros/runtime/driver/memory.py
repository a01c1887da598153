"""Device memory. An `Arena` owns it, and a `DeviceArray` is a view of it with a shape and a type."""

import ctypes
import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from featmatch_ros.runtime.driver import cuda

Shape = tuple[int, ...]
Handle = TypeVar("Handle")


@dataclass(frozen=True)
class DeviceArray:
    """A contiguous array at an address that kernels can reach. It owns nothing."""

    address: int
    shape: Shape
    dtype: np.dtype

    @classmethod
    def of_pinned(cls, pinned: np.ndarray) -> "DeviceArray":
        """The GPU's view of an array from `Arena.pinned`."""
        return cls(pinned.ctypes.data, pinned.shape, pinned.dtype)

    @property
    def nbytes(self) -> int:
        """Its size in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    def field(self, name: str) -> "DeviceArray":
        """One member of a single struct."""
        if self.shape or self.dtype.fields is None:
            raise TypeError(f"{self} is not a single struct")
        member, offset, *_ = self.dtype.fields[name]
        return DeviceArray(self.address + offset, member.shape, member.base)

    def starting_at(self, *index: int) -> "DeviceArray":
        """The elements from this one to the last, as a flat array."""
        skipped = int(np.ravel_multi_index(index, self.shape))
        remaining = math.prod(self.shape) - skipped
        return DeviceArray(self.address + skipped * self.dtype.itemsize, (remaining,), self.dtype)

    def prefix(self, shape: Shape) -> "DeviceArray":
        """The first elements, as an array of another shape."""
        if math.prod(shape) > math.prod(self.shape):
            raise ValueError(f"shape {shape} does not fit in {self}")
        return DeviceArray(self.address, shape, self.dtype)


class Arena(ExitStack):
    """Owns CUDA memory, modules and graphs, and frees them in reverse order when closed."""

    def own(self, handle: Handle, release: str) -> Handle:
        """Have the driver function `release` called on `handle` at the end."""
        # Unchecked on purpose: after a lost context every release fails, and all must be tried.
        self.callback(getattr(cuda.driver(), release), handle)
        return handle

    def device_memory(self, size: int) -> int:
        """The address of `size` new bytes."""
        return int(self.own(cuda.call("cuMemAlloc", max(size, 1)), "cuMemFree"))

    def empty(self, shape: Shape, dtype: DTypeLike) -> DeviceArray:
        """A new device array, not initialised."""
        dtype = np.dtype(dtype)
        return DeviceArray(self.device_memory(math.prod(shape) * dtype.itemsize), shape, dtype)

    def pinned(self, shape: Shape, dtype: DTypeLike) -> np.ndarray:
        """Zeroed host memory, which kernels and copies reach at the same address."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        flags = cuda.driver().CU_MEMHOSTALLOC_DEVICEMAP
        address = int(self.own(cuda.call("cuMemHostAlloc", size, flags), "cuMemFreeHost"))
        ctypes.memset(address, 0, size)
        return np.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype).reshape(shape)


class GrowingBuffer:
    """Device memory for one array at a time. It moves when it must grow, and never shrinks."""

    def __init__(self, owner: Arena, dtype: DTypeLike) -> None:
        self._arena = owner.enter_context(Arena())
        self._memory = DeviceArray(0, (0,), np.dtype(dtype))

    def reserve(self, shape: Shape, spare: int = 0) -> DeviceArray:
        """An array of this shape. If the buffer must grow, it takes `spare` elements more."""
        needed = max(1, math.prod(shape))
        if needed > self._memory.shape[0]:
            self._memory = self._memory.prefix((0,))  # in case the allocation fails
            self._arena.close()
            self._memory = self._arena.empty((needed + spare,), self._memory.dtype)
        return self._memory.prefix(shape)

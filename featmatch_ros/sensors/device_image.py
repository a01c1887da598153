"""An image that lies in a GPU's memory. `runtime/driver/foreign.py` makes one from a caller's array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np


@dataclass(frozen=True, eq=False)
class DeviceImage:
    """Samples that are complete, and stay the caller's: they must not change until its result has come.

    The sample of row y, column x and channel c is at `address` plus `strides` times (y, x, c).
    """

    address: int
    shape: tuple[int, int]  # the grey image's
    channels: int  # 1, or 3 in BGR order
    strides: tuple[int, int, int]  # in bytes, of either sign
    dtype: np.dtype
    context: int  # the CUDA context that owns the memory
    read_bytes: Callable[[int, int], np.ndarray]  # from an address on, so many. It keeps the memory alive

    @property
    def extent(self) -> range:
        """The offsets from `address` between which its bytes lie."""
        reaches = np.multiply(np.subtract((*self.shape, self.channels), 1), self.strides)
        return range(int(reaches[reaches < 0].sum()), int(reaches[reaches > 0].sum()) + self.dtype.itemsize)

    def on_host(self) -> np.ndarray:
        """A copy, [H, W] or BGR [H, W, 3]."""
        extent = self.extent
        stored = self.read_bytes(self.address + extent.start, len(extent))
        samples: np.ndarray = np.ndarray(
            (*self.shape, self.channels), self.dtype, stored, -extent.start, self.strides
        )
        return np.ascontiguousarray(samples if self.channels == 3 else samples[..., 0])


Grey: TypeAlias = np.ndarray | DeviceImage  # uint8 [H, W] on the host, or what a kernel will make that of

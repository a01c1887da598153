"""A tracker's images on the GPU, each with its pyramid. The pinned memory is the host's own copy too."""

import weakref
from collections.abc import Callable
from functools import partial

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, Shape
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.emitter import GRID, Look, patch_layout
from featmatch_ros.tracking.state import Picture


class GpuPicture(Picture):
    """Reading its `grey` for the first time queues its upload on the device's stream."""

    def __init__(self, buffer: "_Buffer", grey: np.ndarray) -> None:
        super().__init__(partial(buffer.load, grey))
        self.members = buffer.members  # the `Picture` of picture.cuh
        self.look = buffer.look  # once the device's stream is idle


class _Buffer:
    """Holds one image of its shape at a time."""

    def __init__(self, device: Device, kernels: TrackingKernels, shape: Shape) -> None:
        with Arena() as arena:
            self.on_host = arena.pinned(shape, np.uint8)
            pyramid = arena.empty((kernels.pyramid_size(shape),), np.uint8)
            self._looks = arena.pinned((GRID[0] * GRID[1], 2), np.int32)

            def enqueue() -> None:
                device.upload(pyramid.prefix(shape), self.on_host)
                kernels.build_pyramid(pyramid, shape)
                if min(shape) >= kernels.emitter.min_side:
                    kernels.count_dots(pyramid.prefix(shape), DeviceArray.of_pinned(self._looks))

            self._upload = device.capture(arena, enqueue)
            self.arena = arena.pop_all()
        self._samples = len(self._looks) * patch_layout(shape, kernels.emitter)[1] ** 2
        self.members = pyramid.address, shape[1], shape[0]
        self.picture: Callable[[], GpuPicture | None] = lambda: None  # the one that it holds

    def load(self, grey: np.ndarray) -> np.ndarray:
        """Copy the image, and queue its upload."""
        np.copyto(self.on_host, grey)
        self._upload()
        return self.on_host

    def look(self) -> Look:
        """What the emitter's check needs of the image."""
        dots, sums = self._looks.T.tolist()
        return Look(dots, sum(sums) / self._samples + 1)


class PicturePool:
    """A buffer is used again once nothing refers to its picture. All last as long as the device."""

    def __init__(self, device: Device, kernels: TrackingKernels) -> None:
        self._device = device
        self._kernels = kernels
        self._buffers: list[_Buffer] = []
        device.arena.callback(self._free_all)

    def _free_all(self) -> None:
        while self._buffers:
            self._buffers.pop().arena.close()

    def picture(self, grey: np.ndarray) -> GpuPicture:
        """As `Backend.picture`. No launch may be running."""
        buffer = self._idle_buffer(grey.shape)
        picture = GpuPicture(buffer, grey)
        buffer.picture = weakref.ref(picture)
        return picture

    def _idle_buffer(self, shape: Shape) -> _Buffer:
        """A new one takes the place of one of another shape, so that changes of size do not add up."""
        for buffer in self._buffers:
            if buffer.picture() is None and buffer.on_host.shape == shape:
                return buffer
        idle = [buffer for buffer in self._buffers if buffer.picture() is None]
        if len(idle) > 1:  # one may be for a right camera's shape
            self._buffers.remove(idle[0])
            self._device.release(idle[0].arena)
        self._buffers.append(_Buffer(self._device, self._kernels, shape))
        return self._buffers[-1]

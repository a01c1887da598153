"""A tracker's images on the GPU, each with its pyramid. The pinned memory is the host's own copy too."""

import weakref
from collections.abc import Callable
from functools import partial

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, Shape
from featmatch_ros.sensors.device_image import DeviceImage, Grey
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.emitter import GRID, Look, patch_layout
from featmatch_ros.tracking.state import Picture


class GpuPicture(Picture):
    """`load` queues its way into the pyramid on the device's stream, and into the host's copy."""

    def __init__(self, buffer: "_Buffer", image: Grey) -> None:
        super().__init__(buffer.on_host)
        self.members = buffer.members  # the `Picture` of picture.cuh
        self.look = buffer.look  # once the device's stream is idle
        self._buffer = buffer
        self._image: Grey | None = image  # until it is loaded
        self._is_arriving = isinstance(image, DeviceImage)

    def load(self) -> None:
        image, self._image = self._image, None
        if image is not None:
            self._buffer.load(image)

    @property
    def grey(self) -> np.ndarray:
        """The host's copy. That of an image which came in GPU memory is waited for."""
        self.load()
        if self._is_arriving:
            self._buffer.device.wait()
            self._is_arriving = False
        return self._buffer.on_host

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height."""
        return self.members[1:]


class _Buffer:
    """Holds one image of its shape at a time."""

    def __init__(self, device: Device, kernels: TrackingKernels, shape: Shape) -> None:
        self.device = device
        self._kernels = kernels
        with Arena() as arena:
            self.on_host = arena.pinned(shape, np.uint8)
            pyramid = arena.empty((kernels.pyramid_size(shape),), np.uint8)
            self._on_device = pyramid.prefix(shape)
            self._looks = arena.pinned((GRID[0] * GRID[1], 2), np.int32)

            def enqueue(from_host: bool) -> None:
                if from_host:
                    device.upload(self._on_device, self.on_host)
                else:
                    device.download(self.on_host, self._on_device)
                kernels.build_pyramid(pyramid, shape)
                if min(shape) >= kernels.emitter.min_side:
                    kernels.count_dots(self._on_device, DeviceArray.of_pinned(self._looks))

            self._from_host = device.capture(arena, partial(enqueue, True))
            self._from_device = device.capture(arena, partial(enqueue, False))
            self.arena = arena.pop_all()
        self._samples = len(self._looks) * patch_layout(shape, kernels.emitter)[1] ** 2
        self.members = pyramid.address, shape[1], shape[0]
        self.picture: Callable[[], GpuPicture | None] = lambda: None  # the one that it holds

    def load(self, image: Grey) -> None:
        """Copy the image on its own side, and queue the rest."""
        if isinstance(image, DeviceImage):
            self._kernels.gather_grey(image, self._on_device)
            self._from_device()
        else:
            np.copyto(self.on_host, image)
            self._from_host()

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

    def picture(self, grey: Grey) -> GpuPicture:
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

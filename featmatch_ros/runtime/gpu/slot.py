"""One image's features on the GPU, and the part of them that the host also gets."""

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, GrowingBuffer, Shape
from featmatch_ros.runtime.pipeline import Fit, Slot


class GpuSlot(Slot):
    """A `Features` struct on the device, and a pinned copy of its `Keypoints` that the GPU writes.

    The stream must be idle when any method is called. `arena` owns all of the slot's memory.
    """

    def __init__(self, device: Device, layout: np.dtype, keeps_image: bool) -> None:
        self._device = device
        self.fit = Fit.nothing()
        self.mask: DeviceArray | None = None
        self.image: DeviceArray | None = None  # uint8 [height, width], the grey image at its own size
        self.keeps_image = keeps_image
        with Arena() as arena:
            self.features = arena.empty((), layout)
            self._on_host = arena.pinned((), layout["keypoints"])
            self._mask_buffer = GrowingBuffer(arena, np.uint8)
            self._image_buffer = GrowingBuffer(arena, np.uint8)
            self.arena = arena.pop_all()
        keypoints = self.features.field("keypoints")
        self.count_on_device = keypoints.field("count")
        self.positions_on_device = keypoints.field("positions")
        self.keypoints_on_host = DeviceArray.of_pinned(self._on_host)
        self.positions = self._on_host["positions"]
        self.scores = self._on_host["scores"]
        self._count = self._on_host["count"]
        self.clear()

    @property
    def count(self) -> int:
        """How many keypoints it holds."""
        return int(self._count.item())

    def clear(self) -> None:
        """Hold no keypoints."""
        self._device.clear(self.count_on_device)
        self._count[...] = 0

    def set_mask(self, mask: np.ndarray | None) -> None:
        """Upload the uint8 mask for later extractions."""
        self.mask = None
        if mask is not None:
            self.mask = self._mask_buffer.reserve(mask.shape)
            self._device.write(self.mask, mask)

    def _reserve_image(self, shape: Shape) -> DeviceArray:
        if self.image is None or self.image.shape != shape:
            self.image = None
            self.image = self._image_buffer.reserve(shape)
        return self.image

    def expect(self, fit: Fit) -> None:
        """Get ready for an extraction, which fills `image` too if the slot keeps that."""
        self.fit = fit
        if self.keeps_image:
            self._reserve_image((fit.source_height, fit.source_width))

    def hold_image_only(self, grey: np.ndarray) -> None:
        """For an image that is too small for the network."""
        self.clear()
        if self.keeps_image:
            self._device.write(self._reserve_image(grey.shape), grey)

    def fill(self, fit: Fit, positions: np.ndarray, scores: np.ndarray, descriptors: np.ndarray) -> None:
        """Hold these features, whose positions are in the pixels of the network's input."""
        count = len(positions)
        features = np.zeros((), self.features.dtype)
        keypoints = features["keypoints"]
        keypoints["count"] = count
        keypoints["positions"][:count] = positions
        keypoints["scores"][:count] = scores
        features["descriptors"][:count] = descriptors
        self._device.write(self.features, features)
        self._on_host[...] = keypoints
        self.fit = fit
        self.image = None

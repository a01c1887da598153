"""The caller's samples to a grey image on the device: a copy on the host and one to the GPU, or none."""

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import Kernels, blocks
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, Shape
from featmatch_ros.runtime.gpu.kernels.structs import REQUEST
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.sensors.colour import Layout
from featmatch_ros.sensors.device_image import DeviceImage

THREADS = 256


def gather_grey(kernels: Kernels, image: DeviceImage, grey: DeviceArray) -> None:
    """Queue the conversion of an image that the device `can_read` into uint8 [H, W]. Not in a capture."""
    height, width = image.shape
    row_step, pixel_step, channel_step = image.strides
    kernels["gather_grey"](
        (blocks(width, THREADS), height),
        THREADS,
        first=DeviceArray(image.address, (), image.dtype),
        row_step=row_step,
        pixel_step=pixel_step,
        channel_step=channel_step,
        width=width,
        grey=grey,
    )


class Upload:
    """For samples of one shape and layout. After `write`, `enqueue` fills `request` and `grey`.

    With no layout they are on the device already, and the caller gathers them into `grey` beforehand.
    """

    def __init__(self, arena: Arena, shape: Shape, layout: Layout | None) -> None:
        self._layout = layout
        # The request and the samples lie side by side, so that one copy takes both.
        both = np.dtype([("request", REQUEST), ("samples", np.uint8, (16,) if layout is None else shape)])
        self._on_host = arena.pinned((), both)
        self._on_device = arena.empty((), both)
        members = [name for name in REQUEST.names or () if name not in ("alignment", "padding")]
        self._host_request = self._on_host["request"][members]
        self._host_samples = self._on_host["samples"]
        self._samples = self._on_device.field("samples")
        self.request = self._on_device.field("request")
        self.grey = self._samples if layout == Layout.GREY else arena.empty(shape[:2], np.uint8)

    def write(self, slot: GpuSlot, samples: np.ndarray | None, threshold: float) -> None:
        """The last upload must have ended. `samples` may have any strides."""
        mask_height, mask_width = slot.mask.shape if slot.mask else (0, 0)
        self._host_request[...] = (
            0,  # candidate_count
            0,  # shortlist_count
            threshold,
            mask_width,
            mask_height,
            slot.mask.address if slot.mask else 0,
            slot.features.address,
            slot.keypoints_on_host.address,
            slot.image.address if slot.image else 0,
        )
        if samples is not None:
            np.copyto(self._host_samples, samples)

    def enqueue(self, device: Device, kernels: Kernels) -> None:
        """Queue the copy, and any conversion."""
        device.upload(self._on_device, self._on_host)
        if self._layout == Layout.GREY:
            return
        if self._layout is None:
            threshold = self.request.field("threshold")
            kernels["skip_if_flat"](
                (1, 1), THREADS, grey=self.grey, pixels=self.grey.nbytes, threshold=threshold
            )
            return
        height, width = self.grey.shape
        kernels["convert_to_grey"](
            (blocks(width, THREADS), height),
            THREADS,
            samples=self._samples,
            layout=self._layout,
            channels=self._samples.nbytes // self.grey.nbytes,
            width=width,
            height=height,
            grey=self.grey,
        )

"""A CUDA graph for each of the tracker's steps, with its request and its result in pinned memory."""

from collections.abc import Callable, Mapping

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import DeviceArray, GrowingBuffer
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.pipeline import Slot
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.frame_graph import FrameGraph
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.requests import kernel_tuning


class StepGraph:
    """Fill in `request`, which has a view per member of its struct; then `run`, and read `result`."""

    def __init__(
        self, device: Device, request: DeviceArray, result: np.dtype, enqueue: Callable[[DeviceArray], None]
    ) -> None:
        self._device = device
        on_host = device.arena.pinned((), request.dtype)
        answer = device.arena.pinned((), result)
        self.request = structs.members(on_host)
        self.result = structs.members(answer)

        def upload_and_enqueue() -> None:
            device.upload(request, on_host)
            enqueue(DeviceArray.of_pinned(answer))

        self._launch = device.capture(device.arena, upload_and_enqueue)

    def fill(self, **arrays: np.ndarray) -> None:
        """Copy arrays to the starts of the request's members."""
        for name, array in arrays.items():
            self.request[name][: len(array)] = array

    def run(self, **values: object) -> None:
        """Set these members too, launch the graph, and wait for it."""
        for name, value in values.items():
            self.request[name][...] = value
        self._device.enter()
        self._launch()
        self._device.wait()


class TrackingGraphs:
    """Lasts as long as the device. Like the pipeline that makes it, it serves one thread at a time."""

    def __init__(self, device: Device, tuning: Mapping[str, float]) -> None:
        self._device = device
        self._buffers = {
            name: GrowingBuffer(device.arena, np.uint8) for name in ("before", "after", "mask", "half")
        }
        kernels = TrackingKernels(device, tuning)
        self.locate = StepGraph(device, kernels.locate_request, structs.LOCATED, kernels.locate)
        self.reject = StepGraph(device, kernels.motion, structs.VERDICTS, kernels.reject)
        self.seed = StepGraph(device, kernels.seed_request, structs.SEEDS, kernels.seed)
        self.frame = FrameGraph(device, kernels)

    def _uploaded(self, buffer: str, pixels: np.ndarray) -> int:
        self._device.enter()
        on_device = self._buffers[buffer].reserve(pixels.shape)
        self._device.write(on_device, pixels)
        return on_device.address

    def picture(self, role: str, grey: np.ndarray, slot: Slot | None) -> tuple[int, int, int]:
        """A `Picture` for the role `before` or `after`. The image is uploaded unless its slot has it."""
        address = (
            slot.image.address if isinstance(slot, GpuSlot) and slot.image else self._uploaded(role, grey)
        )
        return address, grey.shape[1], grey.shape[0]

    def mask(self, mask: np.ndarray | None, slot: Slot | None) -> int:
        """The address of a slot's mask, likewise; 0 for none."""
        if mask is None:
            return 0
        return slot.mask.address if isinstance(slot, GpuSlot) and slot.mask else self._uploaded("mask", mask)

    def half_size(self, grey: np.ndarray) -> int:
        """The address of memory for this image at half size."""
        self._device.enter()
        return self._buffers["half"].reserve(((grey.shape[0] + 1) // 2, (grey.shape[1] + 1) // 2)).address


def tracking_graphs(device: Device) -> TrackingGraphs:
    """Compile the kernels with the tuning of the CPU's steps."""
    return TrackingGraphs(device, kernel_tuning())

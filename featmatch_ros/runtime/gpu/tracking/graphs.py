"""A CUDA graph for each of the tracker's steps, with its request and its result in pinned memory."""

from collections.abc import Callable, Mapping

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels
from featmatch_ros.runtime.driver.memory import DeviceArray, GrowingBuffer
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.gpu.tracking import program
from featmatch_ros.runtime.gpu.tracking.program import BLOCK_THREADS, CAPACITY, LOCATE_THREADS
from featmatch_ros.runtime.pipeline import Slot

LOCATE_GRID = 1024, 1  # blocks; each takes points in turn
SEED_GRID = 128, 1
ONE_BLOCK = 1, 1
SPACING_ROUNDS = 5  # a candidate that is undecided after these is dropped


class StepGraph:
    """Fill in `request`, which has a view per member of its struct; then `run`, and read `result`."""

    def __init__(
        self,
        device: Device,
        request: np.dtype,
        result: np.dtype,
        enqueue: Callable[[DeviceArray, DeviceArray], None],
    ) -> None:
        self._device = device
        on_host = device.arena.pinned((), request)
        on_device = device.arena.empty((), request)
        answer = device.arena.pinned((), result)
        self.request = {name: on_host[name] for name in request.names or ()}
        self.result = {name: answer[name] for name in result.names or ()}

        def upload_and_enqueue() -> None:
            device.upload(on_device, on_host)
            enqueue(on_device, DeviceArray.of_pinned(answer))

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
        self._kernels = load_kernels(device, program.tracking_program(tuning))
        self._first_try = device.arena.empty((), program.FIRST_TRY)
        self._seeding = device.arena.empty((), program.SEEDING)
        self._buffers = {
            name: GrowingBuffer(device.arena, np.uint8) for name in ("before", "after", "mask", "half")
        }
        verdicts = np.dtype([("passed", np.uint8, (CAPACITY,))])
        self.locate = StepGraph(device, program.LOCATE_REQUEST, program.LOCATED, self._enqueue_locate)
        self.reject = StepGraph(device, program.MOTION, verdicts, self._enqueue_reject)
        self.seed = StepGraph(device, program.SEED_REQUEST, program.SEEDS, self._enqueue_seed)

    def _enqueue_locate(self, request: DeviceArray, result: DeviceArray) -> None:
        kernels, first = self._kernels, self._first_try
        kernels["predict_points"](LOCATE_GRID, LOCATE_THREADS, request=request, first=first)
        kernels["align_points"](LOCATE_GRID, LOCATE_THREADS, request=request, first=first)
        kernels["finish_points"](LOCATE_GRID, LOCATE_THREADS, request=request, first=first, result=result)

    def _enqueue_reject(self, request: DeviceArray, result: DeviceArray) -> None:
        self._kernels["reject_tracks"](
            ONE_BLOCK, BLOCK_THREADS, motion=request, passed=result.field("passed")
        )

    def _enqueue_seed(self, request: DeviceArray, result: DeviceArray) -> None:
        def launch(name: str, grid: tuple[int, int] = SEED_GRID, **more: DeviceArray | int) -> None:
            self._kernels[name](grid, BLOCK_THREADS, request=request, seeding=self._seeding, **more)

        launch("thin_tracks")
        launch("plan_seeds", ONE_BLOCK)
        launch("halve_image")
        launch("find_corners")
        launch("list_candidates")
        launch("count_neighbours")
        for number in range(1, SPACING_ROUNDS + 1):
            launch("space_candidates", round=number)
        launch("choose_seeds", result=result)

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

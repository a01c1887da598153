"""The TensorRT pipeline for our own graphs. Descriptors never leave the GPU unless asked for."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import load_kernels
from featmatch_ros.runtime.gpu.engine_matcher import EngineMatcher
from featmatch_ros.runtime.gpu.extractor import GpuExtractor
from featmatch_ros.runtime.gpu.kernel_matcher import KernelMatcher, kernels_can_run
from featmatch_ros.runtime.gpu.kernels.program import kernel_program
from featmatch_ros.runtime.gpu.matcher import GpuMatcher, PendingMatch, SlotPair
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.heap import trim_heap
from featmatch_ros.runtime.parts import extractor_parts, longest_side
from featmatch_ros.runtime.pipeline import FOREIGN_SLOT, Assignment, Pipeline, Slot, Source
from featmatch_ros.runtime.trt.store import EngineStore
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.settings import Settings

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


class GpuPipeline(Pipeline):
    """Takes over the store's device, and closes it.

    `extract` returns while the GPU works. Its slot is "in flight" until the stream is next waited for.
    """

    backend = "tensorrt"

    def __init__(self, model: Model, settings: Settings, store: EngineStore) -> None:
        self.descriptor_size = model.extractor.descriptor_size
        self.max_keypoints = settings.max_keypoints
        self._store = store
        self._device = store.device
        self._in_flight: list[GpuSlot] = []
        self._extractions = 0  # started so far
        self._slots: set[GpuSlot] = set()
        self._attached: dict[object, Any] = {}
        self._device.arena.callback(self._free_all_slots)

        program = kernel_program(model.extractor, settings.max_keypoints)
        self._slot_layout = program.structs["Features"]
        kernels = load_kernels(self._device, program)
        dense, describe = extractor_parts(model, settings)
        engines = [store.engine(part) for part in ([dense] if model.extractor.heads else [dense, describe])]
        self._extractor = GpuExtractor(
            engines,
            kernels,
            self.new_slot(),
            model.extractor,
            settings.max_side,
            longest_side(model, settings),
            self._keep_compiled,
        )
        self.matches_by_kernels = settings.matcher_kernels and kernels_can_run(
            model.matcher, self._device.capability
        )
        self._matcher: GpuMatcher
        if self.matches_by_kernels:
            self._matcher = KernelMatcher(self._device, kernels, model.matcher, settings)
            store.track_checks(
                f"{model.name}-matcher", model.matcher_hash, settings.layers, self.max_keypoints
            )
        else:
            self._matcher = EngineMatcher(store, kernels, model, settings)
        self.depth = self._matcher.depth
        self.bucket_sizes = self._matcher.bucket_sizes

    def _own(self, slot: Slot) -> GpuSlot:
        if not isinstance(slot, GpuSlot) or slot not in self._slots:
            raise InputError(FOREIGN_SLOT)
        return slot

    def _settle(self) -> None:
        """Take the context, and wait for any extraction in flight."""
        self._device.enter()
        if self._in_flight:
            self._device.wait()
            self._in_flight.clear()

    def new_slot(self, mask: np.ndarray | None = None, keeps_image: bool = False) -> GpuSlot:
        self._settle()
        slot = GpuSlot(self._device, self._slot_layout, keeps_image)
        self._slots.add(slot)
        slot.set_mask(mask)
        return slot

    def free_slot(self, slot: Slot) -> None:
        if isinstance(slot, GpuSlot) and slot in self._slots:
            self._slots.remove(slot)
            self._matcher.forget(slot)
            self._device.release(slot.arena)

    def _free_all_slots(self) -> None:
        while self._slots:
            self._slots.pop().arena.close()

    def set_mask(self, slot: Slot, mask: np.ndarray | None) -> None:
        self._settle()
        self._own(slot).set_mask(mask)

    def _keep_compiled(self) -> None:
        """Save the kernels that TensorRT has compiled for a new size, and free what that left on the heap."""
        self._store.save_kernels()
        trim_heap()

    def warm(self, width: int, height: int) -> None:
        self._settle()
        self._extractor.graph((height, width))

    def can_read(self, image: DeviceImage) -> bool:
        return self._device.can_read(image)

    def extract(self, slot: Slot, grey: Source, threshold: float) -> None:
        slot = self._own(slot)
        self._settle()
        self._matcher.forget(slot)
        self._extractions += 1
        self._in_flight.append(slot)
        self._extractor.start(slot, grey, threshold)

    def fill(
        self,
        slot: Slot,
        size: tuple[int, int],
        keypoints: np.ndarray,
        scores: np.ndarray,
        descriptors: np.ndarray,
    ) -> None:
        self._settle()
        fit = self._extractor.fit(*size)
        slot = self._own(slot)
        self._matcher.forget(slot)
        slot.fill(fit, *self._stored(fit, keypoints, scores, descriptors))

    def keypoints(self, slot: Slot) -> tuple[np.ndarray, np.ndarray]:
        slot = self._own(slot)
        if slot in self._in_flight:
            self._settle()
        count = slot.count
        return slot.fit.to_source(slot.positions[:count].copy()), slot.scores[:count].copy()

    def descriptors(self, slot: Slot) -> np.ndarray:
        slot = self._own(slot)
        self._settle()
        valid_rows = slot.features.field("descriptors").prefix((slot.count, self.descriptor_size))
        return self._device.read(valid_rows).astype(np.float32)

    def image(self, slot: Slot) -> np.ndarray | None:
        image = self._own(slot).image
        self._device.enter()
        return self._device.read(image) if image else None

    def match(self, first: Slot, second: Slot) -> Assignment:
        return self.start_match(first, second).result()

    def start_match(self, first: Slot, second: Slot) -> PendingMatch:
        """Queue the matching. The slots may be in flight, or empty."""
        pair = self._own(first), self._own(second)
        self._device.enter()
        self._matcher.start(pair, self._in_flight)
        assignment = self._matcher.assignment
        wait = partial(self._await_match, pair, self._extractions)
        return PendingMatch(assignment.matches, assignment.scores, wait)

    def _await_match(self, pair: SlotPair, extractions: int) -> Assignment:
        """The first `extractions` were queued before the matching, and so have ended with it."""
        self._device.enter()
        found = self._matcher.result(pair)
        if extractions == self._extractions:
            self._in_flight.clear()
        return found

    def attached(self, make: Callable[[Device, H], T], config: H) -> T:
        """What `make` puts on this device, such as the tracker's kernels. It is made once for each config."""
        if (make, config) not in self._attached:
            self._settle()
            self._attached[make, config] = make(self._device, config)
            trim_heap()
        made: T = self._attached[make, config]
        return made

    def match_at(self, first: GpuSlot, second: GpuSlot, size: int, depth: int) -> Assignment:
        """For checks: `match` in one of `bucket_sizes`, which must hold both slots, with no early exit."""
        self._settle()
        self._matcher.start_at((first, second), size, depth)
        return self._matcher.result((first, second))

    def extractor_tensors(self) -> dict[str, np.ndarray]:
        """For checks: what the last extraction computed on its way."""
        self._settle()
        return self._extractor.read_tensors()

    def matcher_tensors(self, size: int) -> dict[str, np.ndarray]:
        """The same for the last `match_at`."""
        self._settle()
        return self._matcher.read_tensors(size)

    def forget_sizes(self) -> None:
        """Free what is kept ready for the sizes of the images so far."""
        self._settle()
        self._extractor.forget_sizes()

    def close(self) -> None:
        self._device.close()
        self._slots.clear()  # after a lost context they are abandoned, not freed

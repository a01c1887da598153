"""The TensorRT pipeline for our own graphs. Descriptors never leave the GPU unless asked for."""

import numpy as np

from featmatch_ros.models.lightglue.network import any_layer
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.cuda import Arena
from featmatch_ros.runtime.gpu.extractor import GpuExtractor
from featmatch_ros.runtime.gpu.kernels.library import definitions, load_kernels
from featmatch_ros.runtime.gpu.matcher import GpuMatcher, Stage
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.heap import trim_heap
from featmatch_ros.runtime.parts import buckets, extractor_parts, matcher_parts
from featmatch_ros.runtime.pipeline import Assignment, Pipeline
from featmatch_ros.runtime.trt.store import EngineStore
from featmatch_ros.settings import Settings


def _stages(model: Model, settings: Settings, store: EngineStore) -> dict[int, Stage]:
    """Two engines at most, since each takes 70 MiB on TensorRT-RTX."""
    parts = matcher_parts(model, settings)
    (first, part), *later = parts.stages.items()
    opening = store.engine(part)
    if not later:
        full = store.engine(part.at_largest()) if len(buckets(settings.max_keypoints)) > 1 else opening
        return {first: Stage(opening, full, {})}
    shared = store.engine(parts.any_layer)
    weights = {depth: any_layer(model.matcher, depth - 1, True)[1] for depth, _ in later}
    return {first: Stage(opening, opening, {})} | {d: Stage(shared, shared, w) for d, w in weights.items()}


class GpuPipeline(Pipeline):
    """Takes over the store's device, and closes it."""

    backend = "tensorrt"

    def __init__(self, model: Model, settings: Settings, store: EngineStore) -> None:
        self._store, self._device = store, store.device
        sizes = buckets(settings.max_keypoints)
        self._room, self.descriptor_size = sizes[-1], model.extractor.descriptor_size
        self._in_flight: GpuSlot | None = None

        kernels = load_kernels(self._device, definitions(model.extractor, settings.max_keypoints))
        dense, describe = map(store.engine, extractor_parts(model, settings))
        self._extractor = GpuExtractor(
            dense, describe, kernels, self.new_slot(), model.extractor, settings.max_side
        )
        self._matcher = GpuMatcher(_stages(model, settings, store), kernels, sizes)

    def _settle(self) -> None:
        """Wait for the extraction in flight, if there is one."""
        self._device.enter()
        if self._in_flight:
            self._device.wait()
            self._in_flight = None

    def new_slot(self, mask: np.ndarray | None = None) -> GpuSlot:
        self._settle()
        slot = GpuSlot(self._device.arena.enter_context(Arena()), self._room, self.descriptor_size)
        if mask is not None:
            slot.mask = mask.shape[1], mask.shape[0], self._device.constant(mask)
        return slot

    def free_slot(self, slot: GpuSlot) -> None:
        slot.arena.close()

    def warm(self, width: int, height: int) -> None:
        self._settle()
        if not self._extractor.is_warm(width, height) and self._extractor.warm(width, height):
            self._store.kernels.save()
            trim_heap()

    def extract(self, slot: GpuSlot, grey: np.ndarray, threshold: float) -> None:
        height, width = grey.shape
        self.warm(width, height)
        if self._extractor.is_warm(width, height):
            self._extractor.start(slot, grey, threshold)
            self._in_flight = slot
        else:
            slot.count[0] = 0

    def keypoints(self, slot: GpuSlot) -> tuple[np.ndarray, np.ndarray]:
        if slot is self._in_flight:
            self._settle()
        count = slot.count.item()
        return slot.fit.to_source(slot.keypoints[:count].copy()), slot.scores[:count].copy()

    def descriptors(self, slot: GpuSlot) -> np.ndarray:
        self._settle()
        descriptors = np.empty((slot.count.item(), self.descriptor_size), np.float16)
        if descriptors.size:
            self._device.download(descriptors, slot.descriptors_address)
            self._device.wait()
        return descriptors.astype(np.float32)

    def match(self, first: GpuSlot, second: GpuSlot) -> Assignment:
        self._device.enter()
        # If the side that we know already needs the largest bucket, the other's count cannot
        # change that, and the matcher is queued behind the extractor without a wait.
        counts = [slot.count.item() for slot in (first, second) if slot is not self._in_flight]
        if not counts or not self._matcher.fills_top_bucket(max(counts)):
            self._settle()
            counts = [first.count.item(), second.count.item()]
        layers = self._matcher.run(first, second, max(counts)) if min(counts) else 0
        self._settle()
        count = first.count.item()
        if not count or not second.count.item():
            return Assignment.none(count)
        return Assignment(self._matcher.matches[:count].copy(), self._matcher.scores[:count].copy(), layers)

    def close(self) -> None:
        self._device.close()

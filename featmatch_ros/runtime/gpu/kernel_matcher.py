"""LightGlue's layers as the kernels of `lightglue/`: one CUDA graph, and every decision on the device."""

from collections.abc import Collection
from functools import partial

import numpy as np

from featmatch_ros.models.lightglue.weights import HEADS, WIDTH, LightGlueWeights
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.kernel import Kernels, blocks, load_kernels
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.gpu.kernels.structs import MAX_LAYERS
from featmatch_ros.runtime.gpu.lightglue.program import (
    ATTENTION_THREADS,
    LINEAR_THREADS,
    Tiling,
    activations_struct,
    choose_tiling,
    layer_program,
)
from featmatch_ros.runtime.gpu.lightglue.weights import cross_projections, pack
from featmatch_ros.runtime.gpu.matcher import GpuMatcher, SlotPair
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.parts import keypoint_capacity, matcher_depth
from featmatch_ros.settings import Settings

MIN_CAPABILITY = 80  # Ampere, for its asynchronous copies and its shared memory
IMAGES = 2  # of a pair. Each has the `Activations` of its own index
KEPT = range(IMAGES, 3 * IMAGES)  # these hold slots' first self attention, for their next pairing


def kernels_can_run(weights: LightGlueWeights, capability: int) -> bool:
    """Whether `KernelMatcher` takes these weights on a GPU of this compute capability."""
    is_usual = weights.descriptor_size in (128, 256) and len(weights.layers) <= MAX_LAYERS
    return capability >= MIN_CAPABILITY and is_usual


class KernelMatcher(GpuMatcher):
    """It has one bucket, since the kernels read the counts of keypoints and skip the padding."""

    def __init__(
        self, device: Device, kernels: Kernels, weights: LightGlueWeights, settings: Settings
    ) -> None:
        capacity = keypoint_capacity(settings.max_keypoints)
        super().__init__(device, kernels, [capacity], matcher_depth(weights, settings))
        self._may_exit = settings.early_exit
        self._cross_projections = [cross_projections(layer.cross_attention) for layer in weights.layers]
        self._weights = {
            name: device.constant(array) for name, array in pack(weights, self.depth)._asdict().items()
        }
        self._kept: dict[GpuSlot, int] = {}  # an index in `_images`, the least recently used first
        self._images = device.arena.empty((KEPT.stop,), activations_struct(capacity))
        self._projected = device.arena.empty((IMAGES, capacity, WIDTH), np.float16)
        self._matchability = device.arena.empty((IMAGES, capacity), np.float32)

        tiling = choose_tiling(capacity, device.multiprocessors)
        loaded = load_kernels(device, layer_program(weights, capacity, tiling))
        self._graph = device.capture(device.arena, partial(self._enqueue, tiling, loaded))

    def _enqueue(self, tiling: Tiling, kernels: Kernels) -> None:
        """A matching, in order."""
        weights = self._weights
        linear = (self._capacity // tiling.rows, IMAGES), LINEAR_THREADS, tiling.linear_bytes
        attention_grid = blocks(self._capacity, tiling.queries), IMAGES * HEADS
        attention = attention_grid, ATTENTION_THREADS, tiling.attention_bytes
        common = {"pair": self._pair, "images": self._images}

        self._open_pair()
        kernels["embed"](*linear, input=weights["input"], frequencies=weights["frequencies"], **common)
        attend = partial(kernels["attend"], *attention, **common)
        feed_forward = partial(
            kernels["feed_forward"],
            *linear,
            units=weights["units"],
            frequencies=weights["frequencies"],
            **common,
        )
        for layer in range(self.depth):
            attend(unit=2 * layer, projections=3)
            feed_forward(unit=2 * layer, projections=self._cross_projections[layer])
            attend(unit=2 * layer + 1, projections=self._cross_projections[layer])
            feed_forward(unit=2 * layer + 1, projections=3 if layer + 1 < self.depth else 0)
        kernels["read_out"](
            *linear,
            outputs=weights["outputs"],
            projected=self._projected,
            matchability=self._matchability,
            layers=DeviceArray.of_pinned(self._layers),
            **common,
        )
        self.assignment.enqueue(self._pair, self._projected, self._matchability, self._capacity)

    def _keep(self, slot: GpuSlot) -> int:
        """Where the slot's first self attention is, or is to go."""
        if slot in self._kept:
            index = self._kept.pop(slot)
        elif unused := set(KEPT).difference(self._kept.values()):
            index = min(unused)
        else:
            index = self._kept.pop(next(iter(self._kept)))
        self._kept[slot] = index
        return index

    def forget(self, slot: GpuSlot) -> None:
        self._kept.pop(slot, None)

    def _launch(self, pair: SlotPair, depth: int, may_exit: bool) -> None:
        self._write_request(pair, depth, may_exit)
        for side, slot in enumerate(pair):
            self._request["is_new"][side] = slot not in self._kept
            self._request["kept"][side] = self._keep(slot)
        self._graph()
        self._done.record()

    def start(self, pair: SlotPair, in_flight: Collection[GpuSlot]) -> None:
        self._launch(pair, self.depth, self._may_exit)

    def start_at(self, pair: SlotPair, size: int, depth: int) -> None:
        self._launch(pair, depth, may_exit=False)

    def read_tensors(self, size: int) -> dict[str, np.ndarray]:
        return {
            "projected": self._device.read(self._projected),
            "matchability": self._device.read(self._matchability),
        }

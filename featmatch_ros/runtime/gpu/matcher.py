"""LightGlue on the GPU: a CUDA graph for every stage at every bucket size."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.lightglue.network import may_stop
from featmatch_ros.runtime.gpu.assignment import GpuAssignment
from featmatch_ros.runtime.gpu.kernels.library import blocks
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.parts import Shape
from featmatch_ros.runtime.trt.engine import Context, Engine, Memory


class Stage(NamedTuple):
    engine: Engine
    full: Engine  # for the largest bucket
    weights: Weights  # those that the engine takes as inputs


def _shapes(engine: Engine, size: int) -> dict[str, Shape]:
    """The inputs' shapes in one bucket. Only the number of keypoints has a range."""
    return {
        name: tuple(high if low == high else size for low, high in zip(smallest, largest, strict=True))
        for name, (smallest, _, largest) in engine.limits.items()
    }


class GpuMatcher:
    """`stages` are keyed by the layers that have run at their end."""

    def __init__(self, stages: dict[int, Stage], kernels: dict[str, Any], buckets: list[int]) -> None:
        opening = stages[min(stages)].engine
        self._device = device = opening.device
        self._stack, self._buckets, self._depth = kernels["stack"], buckets, max(stages)
        self._parts_per_descriptor = opening.limits["descriptors"][0][2] // 8
        arena, room = device.arena, buckets[-1]
        engines = dict.fromkeys(engine for stage in stages.values() for engine in (stage.engine, stage.full))
        contexts = {engine: Context(engine, arena, _shapes(engine, room)) for engine in engines}

        # One number is quicker written straight to the host than copied there.
        self._unsure = arena.pinned_memory(4).view(np.float32)
        given = {"unsure": self._unsure.ctypes.data}
        weights = {
            depth: {n: device.constant(w) for n, w in stage.weights.items()}
            for depth, stage in stages.items()
        }
        memory = Memory(list(contexts.values()), arena, given | weights[self._depth], any_shape=True)
        self._inputs = [memory.addresses[name] for name in ("descriptors", "keypoints", "valid", "sizes")]
        states = [memory.addresses.get(name, 0) for name in ("state", "next_state")]
        assignment = GpuAssignment(device, kernels, memory.addresses, room)
        self.matches, self.scores = assignment.matches, assignment.scores

        def capture(engine: Engine, size: int, addresses: dict[str, int]) -> Callable[[], None]:
            context = contexts[engine].for_capture(_shapes(engine, size))
            memory.bind(context, addresses)
            return device.capture(arena, context.enqueue)

        self._stages: dict[int, dict[int, Callable[[], None]]] = {size: {} for size in buckets}
        self._assignments = {}
        for size in buckets:
            for index, (depth, stage) in enumerate(stages.items()):
                turn = {"state": states[index % 2], "next_state": states[1 - index % 2]}
                engine = stage.full if size == room else stage.engine
                self._stages[size][depth] = capture(engine, size, weights[depth] | turn)
            self._assignments[size] = device.capture(arena, partial(assignment.enqueue, size))

    def fills_top_bucket(self, count: int) -> bool:
        return len(self._buckets) == 1 or count > self._buckets[-2]

    def run(self, first: GpuSlot, second: GpuSlot, count: int) -> int:
        """Fill `matches` and `scores`, in the bucket that holds `count`. Gives the layers run."""
        size = next(size for size in self._buckets if size >= count)
        sizes = first.fit.width, first.fit.height, second.fit.width, second.fit.height
        grid = blocks(size * self._parts_per_descriptor, 256), 2
        self._device.launch(
            self._stack, grid, 256, first.address, second.address, size, *sizes, *self._inputs
        )
        for depth, stage in self._stages[size].items():
            stage()
            if depth < self._depth:
                self._device.wait()
                if may_stop(self._unsure.item(), max(1, first.count.item() + second.count.item())):
                    break
        self._assignments[size]()
        self._device.wait()
        return depth

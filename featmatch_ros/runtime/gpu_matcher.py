"""LightGlue on the GPU: a CUDA graph for every stage at every bucket size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from featmatch_ros.models.lightglue import may_stop
from featmatch_ros.runtime.engine import Context, Engine, bind
from featmatch_ros.runtime.gpu_slot import GpuSlot
from featmatch_ros.runtime.kernels import blocks


class GpuMatcher:
    """`stages` are keyed by the layers that have run at their end; profile i serves `buckets[i]`."""

    def __init__(self, stages: dict[int, Engine], assignment: Engine, stack: Any, buckets: list[int]) -> None:
        self._device = device = assignment.device
        self._stack, self._buckets, self._depth = stack, buckets, max(stages)
        self._parts_per_descriptor = stages[min(stages)].limits(0)["descriptors"][0][2] // 8
        arena, room = device.arena, buckets[-1]

        def context(engine: Engine, profile: int) -> Context:
            return Context(engine, arena, {name: s[0] for name, s in engine.limits(profile).items()}, profile)

        engines = {**stages, 0: assignment}
        contexts = {
            (size, key): context(e, i) for i, size in enumerate(buckets) for key, e in engines.items()
        }

        results, on_host = arena.device_memory(8 * room), arena.pinned_memory(8 * room)
        self.matches, self.scores = on_host[: 4 * room].view(np.int32), on_host[4 * room :].view(np.float32)
        self._unsure = arena.pinned_memory(4).view(np.float32)
        # One number is quicker written straight to the host than copied there.
        given = {"matches": results, "match_scores": results + 4 * room, "unsure": self._unsure.ctypes.data}
        addresses = bind(list(contexts.values()), arena, given)
        self._inputs = [addresses[name] for name in ("descriptors", "keypoints", "valid", "sizes")]

        def enqueue(size: int, key: int) -> None:
            contexts[size, key].enqueue()
            if not key:
                device.download(on_host, results)

        self._stages: dict[int, dict[int, Callable[[], None]]] = {}
        self._assignments = {}
        for size in buckets:
            self._stages[size] = {
                depth: device.capture(arena, partial(enqueue, size, depth)) for depth in stages
            }
            self._assignments[size] = device.capture(arena, partial(enqueue, size, 0))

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

"""LightGlue on the GPU: a CUDA graph for every stage at every bucket size."""

from functools import partial
from typing import NamedTuple

import numpy as np

from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.lightglue.network import may_stop
from featmatch_ros.runtime.driver.device import CudaGraph
from featmatch_ros.runtime.driver.kernel import Kernels, blocks
from featmatch_ros.runtime.driver.memory import DeviceArray, Shape
from featmatch_ros.runtime.gpu.assignment import GpuAssignment
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.trt.engine import Bindings, Context, Engine

THREADS = 256


class Stage(NamedTuple):
    """Some layers of the matcher, after which it may stop."""

    depth: int  # how many layers have run at its end
    engine: Engine
    largest_engine: Engine  # for the largest bucket
    weights: Weights  # those that the engine takes as inputs


class _Bucket(NamedTuple):
    """The CUDA graphs for features that are padded to `size` points a side."""

    size: int
    stages: dict[int, CudaGraph]  # by depth
    assignment: CudaGraph


def _input_shapes(engine: Engine, size: int) -> dict[str, Shape]:
    """The inputs' shapes in one bucket. Only the number of keypoints has a range."""
    return {
        name: tuple(high if low == high else size for low, high in zip(smallest, largest, strict=True))
        for name, (smallest, _, largest) in engine.limits.items()
    }


class GpuMatcher:
    """Matches one slot against another. The results are `matches` and `scores`, in pinned memory."""

    def __init__(self, stages: list[Stage], kernels: Kernels, bucket_sizes: list[int]) -> None:
        self._stages = stages
        self._device = stages[0].engine.device
        self._stack_pair = kernels["stack_pair"]
        self._capacity = bucket_sizes[-1]
        self._last_depth = 0
        self._bind_engines()
        self._assignment = GpuAssignment(self._device.arena, kernels, self._bindings.tensors, self._capacity)
        self.matches = self._assignment.matches
        self.scores = self._assignment.scores
        self._buckets = [self._capture(size) for size in bucket_sizes]

    def _bind_engines(self) -> None:
        """Give each engine a context, and all of them one set of buffers for the largest bucket."""
        device = self._device
        self._contexts: dict[Engine, Context] = {}
        for stage in self._stages:
            for engine in (stage.engine, stage.largest_engine):
                if engine not in self._contexts:
                    self._contexts[engine] = Context(
                        engine, device.arena, _input_shapes(engine, self._capacity)
                    )
        self._weights = [
            {name: device.constant(array) for name, array in stage.weights.items()} for stage in self._stages
        ]
        # The count of unconfident points. One number is quicker written straight to the host than copied.
        self._unconfident = device.arena.pinned((1,), np.float32)
        given = {"unconfident": DeviceArray.of_pinned(self._unconfident), **self._weights[-1]}
        self._bindings = Bindings(list(self._contexts.values()), device.arena, given, any_shape=True)

    def _capture(self, size: int) -> _Bucket:
        device = self._device
        tensors = self._bindings.tensors
        graphs = {}
        for index, stage in enumerate(self._stages):
            replaced = dict(self._weights[index])
            if index % 2:  # a stage reads the state that the one before wrote, so two buffers take turns
                replaced["state"] = tensors["next_state"]
                replaced["next_state"] = tensors["state"]
            engine = stage.largest_engine if size == self._capacity else stage.engine
            context = self._contexts[engine].for_capture(_input_shapes(engine, size))
            self._bindings.bind(context, replaced)
            graphs[stage.depth] = device.capture(device.arena, context.enqueue)
        assignment = device.capture(device.arena, partial(self._assignment.enqueue, size))
        return _Bucket(size, graphs, assignment)

    def needs_largest_bucket(self, count: int) -> bool:
        """Whether no smaller bucket holds `count` points."""
        return len(self._buckets) == 1 or count > self._buckets[-2].size

    def _stack(self, first: GpuSlot, second: GpuSlot, size: int) -> None:
        tensors = self._bindings.tensors
        words = size * tensors["descriptors"].shape[2] // 8
        self._stack_pair(
            (blocks(words, THREADS), 2),
            THREADS,
            first=first.features,
            second=second.features,
            n=size,
            width0=first.fit.width,
            height0=first.fit.height,
            width1=second.fit.width,
            height1=second.fit.height,
            descriptors=tensors["descriptors"],
            keypoints=tensors["keypoints"],
            valid=tensors["valid"],
            sizes=tensors["sizes"],
        )

    def run(self, first: GpuSlot, second: GpuSlot, count: int) -> int:
        """Fill `matches` and `scores`, in the bucket that holds `count`. Gives the layers run.

        A stream mostly stops at one depth. There the assignment is queued before the decision, which
        saves a wait, and is done again later if that guess was wrong.
        """
        bucket = next(bucket for bucket in self._buckets if bucket.size >= count)
        full_depth = self._stages[-1].depth
        self._stack(first, second, bucket.size)
        for depth, launch_stage in bucket.stages.items():
            launch_stage()
            assigned = depth in (self._last_depth, full_depth)
            if assigned:
                bucket.assignment()
            self._device.wait()
            if depth < full_depth and may_stop(self._unconfident.item(), max(1, first.count + second.count)):
                break
        if not assigned:
            bucket.assignment()
            self._device.wait()
        self._last_depth = depth
        return depth

    def run_to(self, first: GpuSlot, second: GpuSlot, size: int, depth: int) -> None:
        """Like `run`, in the bucket of this size and through every stage up to this depth."""
        bucket = next(bucket for bucket in self._buckets if bucket.size == size)
        self._stack(first, second, size)
        for stage_depth, launch_stage in bucket.stages.items():
            if stage_depth <= depth:
                launch_stage()
        bucket.assignment()
        self._device.wait()

    def read_tensors(self, size: int) -> dict[str, np.ndarray]:
        """The first stage's inputs and the assignment's, from the last run in the bucket of this size."""
        tensors = self._bindings.tensors
        arrays = {"sizes": tensors["sizes"]}
        for name in ("descriptors", "keypoints", "valid", "projected", "matchability"):
            arrays[name] = tensors[name].prefix((2, size, *tensors[name].shape[2:]))
        return {name: self._device.read(array) for name, array in arrays.items()}

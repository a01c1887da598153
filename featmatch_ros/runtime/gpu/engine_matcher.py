"""LightGlue's layers as TensorRT engines: a CUDA graph for every stage at every bucket size."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.lightglue.network import any_layer, may_stop
from featmatch_ros.models.zoo import Model
from featmatch_ros.runtime.driver.device import CudaGraph
from featmatch_ros.runtime.driver.kernel import Kernels, blocks
from featmatch_ros.runtime.driver.memory import DeviceArray, Shape
from featmatch_ros.runtime.gpu.matcher import GpuMatcher, SlotPair
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.parts import bucket_sizes, matcher_parts
from featmatch_ros.runtime.trt.engine import Bindings, Context, Engine
from featmatch_ros.runtime.trt.store import EngineStore
from featmatch_ros.settings import Settings

THREADS = 256


class _Stage(NamedTuple):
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


def _stages(model: Model, settings: Settings, store: EngineStore) -> list[_Stage]:
    """The matcher's stages, on two engines at most, since each takes 70 MiB on TensorRT-RTX."""
    parts = matcher_parts(model, settings)
    first_depth, *later_depths = parts.stages
    first_part = parts.stages[first_depth]
    first_engine = store.engine(first_part)
    if not later_depths:
        has_smaller_buckets = len(bucket_sizes(settings.max_keypoints)) > 1
        largest_engine = store.engine(first_part.at_largest()) if has_smaller_buckets else first_engine
        return [_Stage(first_depth, first_engine, largest_engine, {})]
    stages = [_Stage(first_depth, first_engine, first_engine, {})]
    shared_engine = store.engine(parts.any_layer)
    for depth in later_depths:
        _, weights = any_layer(model.matcher, depth - 1, half=True)
        stages.append(_Stage(depth, shared_engine, shared_engine, weights))
    return stages


class EngineMatcher(GpuMatcher):
    """The host chooses the bucket and the exit, and may wait to do so."""

    def __init__(self, store: EngineStore, kernels: Kernels, model: Model, settings: Settings) -> None:
        self._stages = _stages(model, settings, store)
        super().__init__(store.device, kernels, bucket_sizes(settings.max_keypoints), self._stages[-1].depth)
        self._bind_engines()
        self._buckets = {size: self._capture(size) for size in self.bucket_sizes}

    def _bind_engines(self) -> None:
        """Give all engines one set of buffers for the largest bucket."""
        device = self._device
        engines = dict.fromkeys(e for stage in self._stages for e in (stage.engine, stage.largest_engine))
        contexts = [Context(e, device.arena, _input_shapes(e, self._capacity)) for e in engines]
        self._weights = [
            {name: device.constant(array) for name, array in stage.weights.items()} for stage in self._stages
        ]
        # The count of unconfident points. One number is quicker written straight to the host than copied.
        self._unconfident = device.arena.pinned((1,), np.float32)
        given = {"unconfident": DeviceArray.of_pinned(self._unconfident), **self._weights[-1]}
        self._bindings = Bindings(contexts, device.arena, given, any_shape=True)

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
            context = Context(engine, device.arena, _input_shapes(engine, size))
            self._bindings.bind(context, replaced)
            graphs[stage.depth] = device.capture(device.arena, context.enqueue)
        heads = tensors["projected"], tensors["matchability"], size
        assignment = device.capture(device.arena, partial(self.assignment.enqueue, self._pair, *heads))
        return _Bucket(size, graphs, assignment)

    def _bucket_for(self, count: int) -> _Bucket:
        return next(bucket for size, bucket in self._buckets.items() if size >= count)

    def _choose_bucket(self, pair: SlotPair, in_flight: Collection[GpuSlot]) -> _Bucket:
        """It waits for a slot in flight, unless the other one already needs the largest bucket."""
        known = [slot.count for slot in pair if slot not in in_flight]
        bucket = self._bucket_for(max(known, default=0))
        if len(known) == 2 or bucket.size == self._capacity:
            return bucket
        self._device.wait()
        return self._bucket_for(max(slot.count for slot in pair))

    def _stack(self, size: int) -> None:
        tensors = self._bindings.tensors
        words = size * tensors["descriptors"].shape[2] // 8
        self._kernels["stack_pair"](
            (blocks(words, THREADS), 2),
            THREADS,
            pair=self._pair,
            n=size,
            descriptors=tensors["descriptors"],
            keypoints=tensors["keypoints"],
            valid=tensors["valid"],
            sizes=tensors["sizes"],
        )

    def _is_confident(self, pair: SlotPair) -> bool:
        """Whether the matcher may stop after the stage that was queued last."""
        self._device.wait()
        first, second = pair
        if not first.count or not second.count:
            return True
        return may_stop(self._unconfident.item(), first.count + second.count)

    def _run(self, pair: SlotPair, bucket: _Bucket, depth: int, may_exit: bool) -> None:
        self._write_request(pair, depth, may_exit)
        self._open_pair()
        self._stack(bucket.size)
        for layers, launch_stage in bucket.stages.items():
            launch_stage()
            if layers >= depth or (may_exit and self._is_confident(pair)):
                break
        bucket.assignment()
        self._layers[...] = layers
        self._done.record()

    def start(self, pair: SlotPair, in_flight: Collection[GpuSlot]) -> None:
        bucket = self._choose_bucket(pair, in_flight)
        self._run(pair, bucket, self.depth, may_exit=True)  # without early exit there is one stage

    def start_at(self, pair: SlotPair, size: int, depth: int) -> None:
        self._run(pair, self._buckets[size], depth, may_exit=False)

    def read_tensors(self, size: int) -> dict[str, np.ndarray]:
        tensors = self._bindings.tensors
        arrays = {"sizes": tensors["sizes"]}
        for name in ("descriptors", "keypoints", "valid", "projected", "matchability"):
            arrays[name] = tensors[name].prefix((2, size, *tensors[name].shape[2:]))
        return {name: self._device.read(array) for name, array in arrays.items()}

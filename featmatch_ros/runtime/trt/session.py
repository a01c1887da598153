"""One graph run on TensorRT from host arrays: the slower route, for other projects' ONNX files."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from featmatch_ros.models.imported.split import split
from featmatch_ros.runtime.driver.memory import GrowingBuffer
from featmatch_ros.runtime.host.session import Arrays, CpuSession
from featmatch_ros.runtime.parts import Part
from featmatch_ros.runtime.trt.engine import Context
from featmatch_ros.runtime.trt.store import EngineStore


class TrtSession:
    """A `Session` that lasts as long as the store's device.

    If the graph ends in nodes whose sizes depend on the data, that tail runs on ONNX Runtime.
    """

    def __init__(self, store: EngineStore, part: Part) -> None:
        head, tail = split(part.graph(False))
        engine = store.engine(replace(part, graph=lambda _: head))
        arena = engine.device.arena
        self._engine = engine
        self._tail = arena.enter_context(closing(CpuSession(tail))) if tail else None
        self._buffers = {name: GrowingBuffer(arena, dtype) for name, dtype in engine.dtypes.items()}
        self._context = Context(engine, arena, {name: usual for name, (_, usual, _) in engine.limits.items()})

    def __call__(self, tensors: Arrays) -> Arrays:
        engine = self._engine
        device = engine.device
        device.enter()
        inputs = {name: np.ascontiguousarray(tensors[name], engine.dtypes[name]) for name in engine.inputs}
        self._context.set_shapes({name: array.shape for name, array in inputs.items()})
        outputs = {name: np.empty(self._context.shape(name), engine.dtypes[name]) for name in engine.outputs}

        on_device = {}
        for name, array in (inputs | outputs).items():
            on_device[name] = self._buffers[name].reserve(array.shape, spare=array.size + 256)
            self._context.bind(name, on_device[name])
        for name, array in inputs.items():
            device.upload(on_device[name], array)
        self._context.enqueue()
        for name, array in outputs.items():
            device.download(array, on_device[name])
        device.wait()
        if self._tail:
            outputs |= self._tail(tensors | outputs)
        return outputs

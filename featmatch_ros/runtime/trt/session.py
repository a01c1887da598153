"""One graph run on TensorRT from host arrays: the slower route, for other projects' ONNX files."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from featmatch_ros.models.imported.split import split
from featmatch_ros.runtime.driver.cuda import Arena
from featmatch_ros.runtime.host.session import CpuSession
from featmatch_ros.runtime.parts import Part
from featmatch_ros.runtime.trt.engine import Context
from featmatch_ros.runtime.trt.store import EngineStore


class _Buffer:
    """Device memory that grows when it must."""

    def __init__(self, owner: Arena) -> None:
        self._arena = owner.enter_context(Arena())
        self._size = self.address = 0

    def reserve(self, size: int) -> int:
        if size >= self._size:
            self._arena.close()
            self._size = 0
            self.address, self._size = self._arena.device_memory(2 * size + 256), 2 * size + 256
        return self.address


class TrtSession:
    def __init__(self, store: EngineStore, part: Part) -> None:
        head, tail = split(part.graph(False))
        self._engine = engine = store.engine(replace(part, graph=lambda _: head))
        arena = engine.device.arena
        self._tail = arena.enter_context(closing(CpuSession(tail))) if tail else None
        self._buffers = {name: _Buffer(arena) for name in engine.dtypes}
        self._context = Context(engine, arena, {name: span[1] for name, span in engine.limits.items()})

    def __call__(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        engine, device, context = self._engine, self._engine.device, self._context
        device.enter()
        inputs = {name: np.ascontiguousarray(tensors[name], engine.dtypes[name]) for name in engine.inputs}
        context.set_shapes({name: array.shape for name, array in inputs.items()})
        outputs = {name: np.empty(context.shape(name), engine.dtypes[name]) for name in engine.outputs}
        for name, array in (inputs | outputs).items():
            context.set_address(name, self._buffers[name].reserve(array.nbytes))
        for name, array in inputs.items():
            device.upload(self._buffers[name].address, array)
        context.enqueue()
        for name, array in outputs.items():
            device.download(array, self._buffers[name].address)
        device.wait()
        return outputs | self._tail(tensors | outputs) if self._tail else outputs

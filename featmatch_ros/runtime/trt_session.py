"""One TensorRT engine run from host arrays, for graphs whose output sizes may depend on the data."""

from typing import Any

import numpy as np

from featmatch_ros.errors import BackendError
from featmatch_ros.runtime import trt
from featmatch_ros.runtime.cuda import Arena
from featmatch_ros.runtime.engine import Context, Engine
from featmatch_ros.runtime.parts import Shape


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


def _allocator(buffers: dict[str, _Buffer], shapes: dict[str, Shape]) -> Any:
    """Gives TensorRT the memory for its outputs, and notes the shapes that they turn out to have."""

    class Allocator(trt.tensorrt().IOutputAllocator):  # type: ignore[misc]
        def reallocate_output(self, name: str, _memory: int, size: int, *_: Any) -> int:
            try:
                return buffers[name].reserve(size)
            except BackendError:
                return 0  # no exception may cross TensorRT; it fails the run instead

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            shapes[name] = tuple(shape)

    return Allocator()


class TrtSession:
    def __init__(self, engine: Engine) -> None:
        self._engine, arena = engine, engine.device.arena
        self._buffers = {name: _Buffer(arena) for name in engine.dtypes}
        self._shapes: dict[str, Shape] = {}
        self._allocator = _allocator(self._buffers, self._shapes)
        self._context = Context(engine, arena, {name: span[1] for name, span in engine.limits(0).items()})
        for name in engine.outputs:
            if not self._context.handle.set_output_allocator(name, self._allocator):
                raise BackendError(f"TensorRT refuses an allocator for {name}: {trt.recent_errors()}")

    def __call__(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        engine, device = self._engine, self._engine.device
        device.enter()
        inputs = {name: np.ascontiguousarray(tensors[name], engine.dtypes[name]) for name in engine.inputs}
        self._context.set_shapes({name: array.shape for name, array in inputs.items()})
        for name, array in inputs.items():
            address = self._buffers[name].reserve(array.nbytes)
            device.upload(address, array)
            self._context.set_address(name, address)
        self._shapes.clear()
        self._context.enqueue()
        device.wait()
        outputs = {}
        for name in engine.outputs:
            shape = self._shapes.get(name) or self._context.shape(name)
            outputs[name] = np.empty(shape, engine.dtypes[name])
            if outputs[name].size:
                device.download(outputs[name], self._buffers[name].address)
        device.wait()
        return outputs

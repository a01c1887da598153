"""A TensorRT engine on a device, and its execution contexts, with tensors bound by name."""

import math
from collections.abc import Mapping

import numpy as np

from featmatch_ros.errors import BackendError
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, Shape
from featmatch_ros.runtime.trt.flavour import tensorrt
from featmatch_ros.runtime.trt.loaded import LoadedEngine
from featmatch_ros.runtime.trt.logger import require


def check_shapes(name: str, limits: Mapping[str, list[Shape]], shapes: Mapping[str, Shape]) -> None:
    """Refuse an input whose shape is unset or outside its (smallest, usual, largest)."""
    for tensor, (smallest, _, largest) in limits.items():
        if tensor not in shapes:
            raise BackendError(f"engine {name}: the shape of input {tensor} is not set")
        shape = shapes[tensor]
        if len(shape) != len(largest) or not all(
            low <= n <= high for low, n, high in zip(smallest, shape, largest, strict=True)
        ):
            raise BackendError(
                f"engine {name}: input {tensor} has shape {shape}, "
                f"outside its profile {smallest} to {largest}"
            )


class Engine:
    """A loaded engine and its tensors, for as long as the device is open."""

    def __init__(self, device: Device, loaded: LoadedEngine) -> None:
        api = tensorrt()
        handle = loaded.handle
        self.device = device
        self.loaded = loaded
        self.name = loaded.name
        names = [handle.get_tensor_name(i) for i in range(handle.num_io_tensors)]
        self.inputs = [n for n in names if handle.get_tensor_mode(n) == api.TensorIOMode.INPUT]
        self.outputs = [n for n in names if n not in self.inputs]
        self.dtypes = {n: np.dtype(api.nptype(handle.get_tensor_dtype(n))) for n in names}
        self.limits = {n: [tuple(s) for s in handle.get_tensor_profile_shape(n, 0)] for n in self.inputs}


class Context:
    """An engine at one set of input shapes. None exists without them, so none can run unset.

    Contexts of one engine may share TensorRT's object. So they must not run at once, and each needs
    `Bindings.bind` again after another was used. The CUDA graphs that they were captured in do not.
    """

    def __init__(self, engine: Engine, arena: Arena, shapes: Mapping[str, Shape]) -> None:
        self.engine = engine
        self._stream = int(engine.device.stream)
        self.handle = engine.loaded.context()
        arena.callback(setattr, self, "handle", None)
        self.set_shapes(shapes)

    def set_shapes(self, shapes: Mapping[str, Shape]) -> None:
        """Set every input's shape. Other names are ignored."""
        check_shapes(self.engine.name, self.engine.limits, shapes)
        self.input_shapes = {name: shapes[name] for name in self.engine.inputs}
        for name, shape in self.input_shapes.items():
            require(self.handle.set_input_shape(name, shape), f"take shape {shape} for {name}")

    def shape(self, name: str) -> Shape:
        """A tensor's shape, given the present input shapes."""
        return tuple(self.handle.get_tensor_shape(name))

    def bind(self, name: str, array: DeviceArray) -> None:
        """Have a tensor read from, or written to, the start of this array."""
        dtype = self.engine.dtypes[name]
        shape = self.shape(name)
        if array.dtype != dtype or math.prod(array.shape) < math.prod(shape):
            raise BackendError(f"engine {self.engine.name}: {name} is {dtype}{shape}, and cannot use {array}")
        require(self.handle.set_tensor_address(name, array.address), f"bind tensor {name}")

    def enqueue(self) -> None:
        """Queue one run on the device's stream."""
        self.engine.loaded.note_run(tuple(self.input_shapes.values()))
        require(self.handle.execute_async_v3(self._stream), f"run engine {self.engine.name}")


class Bindings:
    """Memory for contexts that run one after another: one scratch, and in `tensors` an array per name.

    So one engine's output is the next one's input of the same name.
    """

    def __init__(
        self, contexts: list[Context], arena: Arena, given: Mapping[str, DeviceArray], any_shape: bool = False
    ) -> None:
        """Arrays that are not `given` fit the present shapes. With `any_shape`, the scratch fits all."""
        self.tensors = dict(given)
        for context in contexts:
            for name, dtype in context.engine.dtypes.items():
                if name not in self.tensors:
                    self.tensors[name] = arena.empty(context.shape(name), dtype)
                    context.engine.device.clear(self.tensors[name])
        scratch_sizes = [context.handle.update_device_memory_size_for_shapes() for context in contexts]
        if any_shape:
            scratch_sizes += [context.engine.loaded.handle.device_memory_size_v2 for context in contexts]
        self._scratch = arena.empty((max(scratch_sizes),), np.uint8)
        for context in contexts:
            self.bind(context, {})

    def bind(self, context: Context, replaced: Mapping[str, DeviceArray]) -> None:
        """Point a context, at its own shapes, at this memory, but for the tensors that are `replaced`."""
        context.set_shapes(context.input_shapes)
        # This also lays the scratch out for these shapes. A larger shape's layout would reach beyond it.
        context.handle.update_device_memory_size_for_shapes()
        context.handle.set_device_memory(self._scratch.address, self._scratch.nbytes)
        for name in context.engine.dtypes:
            context.bind(name, replaced.get(name, self.tensors[name]))

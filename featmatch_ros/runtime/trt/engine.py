"""A loaded TensorRT engine and its execution contexts, with tensors bound by name."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from featmatch_ros.errors import BackendError
from featmatch_ros.runtime.driver.cuda import failure
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray, Shape
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt
from featmatch_ros.runtime.trt.logger import recent_errors, tensorrt_logger
from featmatch_ros.runtime.trt.runtime_cache import RuntimeCache


def _require(succeeded: object, what: str) -> None:
    if not succeeded:
        raise failure(f"TensorRT could not {what}: {recent_errors()}")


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
    """A deserialised engine, which lasts as long as its device.

    A `resident` one runs inside CUDA graphs, on scratch memory that `Bindings` gives it.
    """

    def __init__(self, device: Device, name: str, plan: bytes, cache: RuntimeCache, resident: bool) -> None:
        api = tensorrt()
        self.device = device
        self.name = name
        self._config = None
        self._runtime = api.Runtime(tensorrt_logger())
        self.handle = self._runtime.deserialize_cuda_engine(plan)
        device.arena.callback(self._release)
        _require(self.handle is not None, f"load engine {name}")

        names = [self.handle.get_tensor_name(i) for i in range(self.handle.num_io_tensors)]
        self.inputs = [n for n in names if self.handle.get_tensor_mode(n) == api.TensorIOMode.INPUT]
        self.outputs = [n for n in names if n not in self.inputs]
        self.dtypes = {n: np.dtype(api.nptype(self.handle.get_tensor_dtype(n))) for n in names}
        self.limits = {n: [tuple(s) for s in self.handle.get_tensor_profile_shape(n, 0)] for n in self.inputs}

        strategies = api.ExecutionContextAllocationStrategy
        self._allocation = strategies.USER_MANAGED if resident else strategies.STATIC
        if is_rtx():
            config = self.handle.create_runtime_config()
            self._config = config
            config.set_execution_context_allocation_strategy(self._allocation)
            if resident:  # else a CUDA graph would freeze in the slow kernels that run meanwhile
                eager = api.DynamicShapesKernelSpecializationStrategy.EAGER
                config.dynamic_shapes_kernel_specialization_strategy = eager
            _require(config.set_runtime_cache(cache.for_config(config)), "take its runtime cache")

    def new_context(self) -> Any:
        """TensorRT's own `IExecutionContext`."""
        context = self.handle.create_execution_context(self._config or self._allocation)
        _require(context, f"make a context for engine {self.name}")
        return context

    def _release(self) -> None:
        self._config = None
        self.handle = None
        self._runtime = None


class Context:
    """An engine at one set of input shapes. None exists without them, so none can run unset."""

    def __init__(self, engine: Engine, arena: Arena, shapes: Mapping[str, Shape]) -> None:
        self.engine = engine
        self._stream = int(engine.device.stream)
        self._arena = arena
        check_shapes(engine.name, engine.limits, shapes)
        self.handle = engine.new_context()
        arena.callback(setattr, self, "handle", None)
        self.set_shapes(shapes)

    def set_shapes(self, shapes: Mapping[str, Shape]) -> None:
        """Set every input's shape. Other names are ignored."""
        check_shapes(self.engine.name, self.engine.limits, shapes)
        for name in self.engine.inputs:
            _require(self.handle.set_input_shape(name, shapes[name]), f"take shape {shapes[name]} for {name}")

    def for_capture(self, shapes: Mapping[str, Shape]) -> "Context":
        """A context for one more CUDA graph of this engine.

        TensorRT asks for one per graph. But each of TensorRT-RTX's takes 70 MiB, and its graphs stay
        valid when the context moves on to other shapes and addresses.
        """
        if not is_rtx():
            return Context(self.engine, self._arena, shapes)
        self.set_shapes(shapes)
        return self

    def shape(self, name: str) -> Shape:
        """A tensor's shape, given the present input shapes."""
        return tuple(self.handle.get_tensor_shape(name))

    def bind(self, name: str, array: DeviceArray) -> None:
        """Have a tensor read from, or written to, the start of this array."""
        dtype = self.engine.dtypes[name]
        shape = self.shape(name)
        if array.dtype != dtype or math.prod(array.shape) < math.prod(shape):
            raise BackendError(f"engine {self.engine.name}: {name} is {dtype}{shape}, and cannot use {array}")
        _require(self.handle.set_tensor_address(name, array.address), f"bind tensor {name}")

    def enqueue(self) -> None:
        """Queue one run on the device's stream."""
        _require(self.handle.execute_async_v3(self._stream), f"run engine {self.engine.name}")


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
            scratch_sizes += [context.engine.handle.device_memory_size_v2 for context in contexts]
        self._scratch = arena.empty((max(scratch_sizes),), np.uint8)
        for context in contexts:
            self.bind(context, {})

    def bind(self, context: Context, replaced: Mapping[str, DeviceArray]) -> None:
        """Point a context at this memory, but for the tensors that are `replaced`."""
        context.handle.set_device_memory(self._scratch.address, self._scratch.nbytes)
        for name in context.engine.dtypes:
            context.bind(name, replaced.get(name, self.tensors[name]))

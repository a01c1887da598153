"""A loaded TensorRT engine and its execution contexts, with tensors bound by name."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from featmatch_ros.errors import BackendError
from featmatch_ros.runtime.driver.cuda import Arena, Device, failure
from featmatch_ros.runtime.parts import Shape
from featmatch_ros.runtime.trt import api as trt
from featmatch_ros.runtime.trt.kernel_cache import KernelCache


def _require(succeeded: Any, what: str) -> Any:
    if not succeeded:
        raise failure(f"TensorRT could not {what}: {trt.recent_errors()}")
    return succeeded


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
    """Owned by the device's arena."""

    def __init__(self, device: Device, name: str, plan: bytes, kernels: KernelCache, resident: bool) -> None:
        api = trt.tensorrt()
        self.device, self.name = device, name
        self._config = None
        self._runtime = api.Runtime(trt.logger())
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
        if trt.is_rtx(api):
            self._config = config = self.handle.create_runtime_config()
            config.set_execution_context_allocation_strategy(self._allocation)
            if resident:  # else a CUDA graph would freeze in the slow kernels that run meanwhile
                eager = api.DynamicShapesKernelSpecializationStrategy.EAGER
                config.dynamic_shapes_kernel_specialization_strategy = eager
            _require(config.set_runtime_cache(kernels.for_config(config)), "take its runtime cache")

    def new_context(self) -> Any:
        context = self.handle.create_execution_context(self._config or self._allocation)
        return _require(context, f"make a context for engine {self.name}")

    def _release(self) -> None:
        self._config = None
        self.handle = None
        self._runtime = None


class Context:
    """An engine at one set of input shapes. None exists without them, so none can run unset."""

    def __init__(self, engine: Engine, arena: Arena, shapes: Mapping[str, Shape]) -> None:
        self.engine, self._stream, self._arena = engine, int(engine.device.stream), arena
        check_shapes(engine.name, engine.limits, shapes)
        self.handle = engine.new_context()
        arena.callback(setattr, self, "handle", None)
        self.set_shapes(shapes)

    def set_shapes(self, shapes: Mapping[str, Shape]) -> None:
        check_shapes(self.engine.name, self.engine.limits, shapes)
        for name in self.engine.inputs:
            _require(self.handle.set_input_shape(name, shapes[name]), f"take shape {shapes[name]} for {name}")

    def for_capture(self, shapes: Mapping[str, Shape]) -> "Context":
        """A context for one more CUDA graph of this engine.

        TensorRT asks for one per graph. But each of TensorRT-RTX's takes 70 MiB, and its graphs stay
        valid when the context moves on to other shapes and addresses.
        """
        if not trt.is_rtx(trt.tensorrt()):
            return Context(self.engine, self._arena, shapes)
        self.set_shapes(shapes)
        return self

    def shape(self, name: str) -> Shape:
        return tuple(self.handle.get_tensor_shape(name))

    def bytes_of(self, name: str) -> int:
        return math.prod(self.shape(name)) * self.engine.dtypes[name].itemsize

    def set_address(self, name: str, address: int) -> None:
        _require(self.handle.set_tensor_address(name, address), f"bind tensor {name}")

    def enqueue(self) -> None:
        _require(self.handle.execute_async_v3(self._stream), f"run engine {self.engine.name}")


class Memory:
    """For contexts that run one after another: a buffer per tensor name, and one scratch."""

    def __init__(
        self, contexts: list[Context], arena: Arena, given: Mapping[str, int], any_shape: bool = False
    ) -> None:
        """Buffers fit the present shapes. With `any_shape`, the scratch fits the whole profiles."""
        sizes: dict[str, int] = {}
        for context in contexts:
            for name in context.engine.dtypes.keys() - given.keys():
                sizes[name] = max(sizes.get(name, 0), context.bytes_of(name))
        self.addresses = {name: arena.device_memory(size) for name, size in sizes.items()}
        for name, size in sizes.items():
            contexts[0].engine.device.clear(self.addresses[name], size)
        self.addresses |= given
        needs = [context.handle.update_device_memory_size_for_shapes() for context in contexts]
        needs += [context.engine.handle.device_memory_size_v2 for context in contexts if any_shape]
        self._scratch = arena.device_memory(max(needs)), max(needs)
        for context in contexts:
            self.bind(context, {})

    def bind(self, context: Context, instead: Mapping[str, int]) -> None:
        context.handle.set_device_memory(*self._scratch)
        for name in context.engine.dtypes:
            context.set_address(name, instead.get(name) or self.addresses[name])

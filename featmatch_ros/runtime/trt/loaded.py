"""TensorRT's own objects for one engine. They belong to a CUDA context, and may outlast a `Device` on it."""

from typing import Any

from featmatch_ros.runtime.driver.memory import Shape
from featmatch_ros.runtime.trt.flavour import is_rtx, tensorrt
from featmatch_ros.runtime.trt.logger import require, tensorrt_logger
from featmatch_ros.runtime.trt.runtime_cache import RuntimeCache

MAX_SHAPES = 8  # TensorRT-RTX holds some 20 MiB of host memory for each at which an engine has run
WORN_SHAPES = 2 * MAX_SHAPES  # it gives that back only when the engine is destroyed


class LoadedEngine:
    """A deserialised engine. A `resident` one runs inside CUDA graphs, on scratch memory that it is given."""

    def __init__(self, name: str, plan: bytes, cache: RuntimeCache, resident: bool) -> None:
        self.name = name
        self.cache = cache
        self.only_context: Any = None  # on TensorRT-RTX
        self._plan = plan if resident and is_rtx() else b""  # for `renew`
        self._resident = resident
        self._shapes: set[tuple[Shape, ...]] = set()
        try:
            self._load(plan, resident)
        except BaseException:
            self.close()  # now, since the traceback may outlast the CUDA context
            raise

    def _load(self, plan: bytes, resident: bool) -> None:
        api = tensorrt()
        self._runtime = api.Runtime(tensorrt_logger())
        self.handle = self._runtime.deserialize_cuda_engine(plan)
        require(self.handle is not None, f"load engine {self.name}")
        strategies = api.ExecutionContextAllocationStrategy
        allocation = strategies.USER_MANAGED if resident else strategies.STATIC
        self._config = self.handle.create_runtime_config() if is_rtx() else allocation
        if is_rtx():
            self._config.set_execution_context_allocation_strategy(allocation)
            if resident:  # else a CUDA graph would freeze in the slow kernels that run meanwhile
                eager = api.DynamicShapesKernelSpecializationStrategy.EAGER
                self._config.dynamic_shapes_kernel_specialization_strategy = eager
            kernels = self.cache.for_config(self._config)
            require(self._config.set_runtime_cache(kernels), "take its runtime cache")

    def context(self) -> Any:
        """An `IExecutionContext` for one more CUDA graph. An engine's graphs must not run at once.

        TensorRT asks for a context per graph. But each of TensorRT-RTX's takes 70 MiB, and its graphs stay
        valid when it moves on to other shapes and addresses, so there an engine has only one.
        """
        if self.only_context is not None:
            return self.only_context
        context = self.handle.create_execution_context(self._config)
        require(context, f"make a context for engine {self.name}")
        if is_rtx():
            self.only_context = context
        return context

    def note_run(self, shapes: tuple[Shape, ...]) -> None:
        """Count the shapes of a run's inputs against `is_small` and `is_worn`."""
        if self._plan:
            self._shapes.add(shapes)

    @property
    def is_small(self) -> bool:
        """Whether it is resident, and holds little for the shapes that it has met."""
        return self._resident and self.handle is not None and len(self._shapes) <= MAX_SHAPES

    @property
    def is_worn(self) -> bool:
        """Whether it should be renewed before it meets another shape."""
        return len(self._shapes) >= WORN_SHAPES

    def renew(self) -> None:
        """Load it anew, which frees what it holds for its shapes. Its contexts and graphs must be gone."""
        self.close()
        self._load(self._plan, self._resident)
        self._shapes.clear()

    def close(self) -> None:
        """Destroy TensorRT's objects, each before the one that it was made from."""
        self.only_context = None
        self._config = None
        self.cache.close()
        self.handle = None
        self._runtime = None

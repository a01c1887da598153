"""Picks the TensorRT flavour, and builds engines with it. One path serves 10.3, 11 and RTX."""

import functools
import importlib
import logging
from collections import deque
from typing import Any

import onnx

from featmatch_ros.errors import InputError
from featmatch_ros.runtime.parts import Profile, input_shapes

log = logging.getLogger(__name__)

# In order of preference. The last is TensorRT-RTX's two wheels without their wrapper package.
FLAVOURS = (["tensorrt"], ["tensorrt_rtx"], ["tensorrt_rtx_libs", "tensorrt_rtx_bindings"])
_errors: deque[str] = deque(maxlen=4)


@functools.cache
def tensorrt() -> Any:
    problem = "neither tensorrt nor tensorrt_rtx is installed"
    for modules in FLAVOURS:
        try:
            *_, api = map(importlib.import_module, modules)
        except (ImportError, OSError) as error:
            if getattr(error, "name", None) not in modules:
                problem = f"{modules[-1]} is installed but does not load: {error}"
            continue
        if not is_rtx(api) and [int(n) for n in api.__version__.split(".")[:2]] < [10, 3]:
            problem = f"TensorRT {api.__version__} is too old; 10.3 or newer is needed"
            continue
        return api
    raise InputError(problem)


def is_rtx(api: Any) -> bool:
    return "rtx" in api.__name__


def version() -> str:
    return f"TensorRT{'-RTX' * is_rtx(tensorrt())} {tensorrt().__version__}"


@functools.cache
def logger() -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    api = tensorrt()

    class Logger(api.ILogger):  # type: ignore[name-defined, misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                _errors.append(message)
            if int(severity) <= int(api.ILogger.Severity.WARNING):
                log.debug("TensorRT: %s", message)

    return Logger()


def recent_errors() -> str:
    """What TensorRT has logged since the last call. It reports failure only by False or None."""
    text = "; ".join(_errors) or "it gave no reason"
    _errors.clear()
    return text


def build_engine(model: onnx.ModelProto, profile: Profile, capability: int = 0) -> bytes:
    """Build for the current GPU or, with TensorRT-RTX and no GPU, for a `capability` such as 86."""
    api, name = tensorrt(), model.graph.name
    builder = api.Builder(logger())
    network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = api.OnnxParser(network, logger())
    if not parser.parse(model.SerializeToString()):
        reasons = "; ".join(parser.get_error(i).desc() for i in range(min(3, parser.num_errors)))
        raise InputError(f"{version()} cannot parse graph {name}: {reasons}")

    config = builder.create_builder_config()
    shapes = builder.create_optimization_profile()
    for tensor, (smallest, usual, largest) in input_shapes(model, profile).items():
        shapes.set_shape(tensor, smallest, usual, largest)
    if config.add_optimization_profile(shapes) < 0:
        raise InputError(f"{version()} refuses the profile of graph {name}: {recent_errors()}")
    if is_rtx(api):
        # No REQUIRE_USER_ALLOCATION: with it, 1.4 crashes on any engine whose shapes are dynamic.
        config.num_compute_capabilities = 1
        target = getattr(api.ComputeCapability, f"SM{capability}" if capability else "CURRENT")
        if not config.set_compute_capability(target, 0):
            raise InputError(f"{version()} does not support this GPU: {recent_errors()}")
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise InputError(f"{version()} cannot build graph {name}: {recent_errors()}")
    return bytes(engine)

"""Picks the TensorRT that is installed: classic, 10.3 or newer, or TensorRT-RTX."""

import functools
import importlib
from types import ModuleType

from featmatch_ros.errors import MissingDependencyError

# In order of preference, each as the modules to import. The last one of each is the API.
FLAVOURS = (
    ["tensorrt"],
    ["tensorrt_rtx"],
    ["tensorrt_rtx_libs", "tensorrt_rtx_bindings"],  # TensorRT-RTX's two wheels without their wrapper
)
OLDEST_CLASSIC = [10, 3]


@functools.cache
def tensorrt() -> ModuleType:
    """TensorRT's API, or an error that says why there is none."""
    problem = "neither tensorrt nor tensorrt_rtx is installed"
    for modules in FLAVOURS:
        try:
            *_, api = map(importlib.import_module, modules)
        except (ImportError, OSError) as error:
            if getattr(error, "name", None) not in modules:
                problem = f"{modules[-1]} is installed but does not load: {error}"
            continue
        if "rtx" in api.__name__ or [int(n) for n in api.__version__.split(".")[:2]] >= OLDEST_CLASSIC:
            return api
        problem = f"TensorRT {api.__version__} is too old; 10.3 or newer is needed"
    raise MissingDependencyError(problem)


def is_rtx() -> bool:
    """Whether the flavour in use is TensorRT-RTX."""
    return "rtx" in tensorrt().__name__


def tensorrt_version() -> str:
    """The flavour and its version, such as "TensorRT-RTX 1.4.0.76"."""
    name = "TensorRT-RTX" if is_rtx() else "TensorRT"
    return f"{name} {tensorrt().__version__}"

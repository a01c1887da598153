"""Imports ONNX Runtime, which on some machines aborts the process that tries."""

import functools
import os
import signal
import subprocess
import sys
from types import ModuleType

from featmatch_ros.errors import MissingDependencyError

# Its telemetry starts a thread at import, which a forked child would wait for at exit, for ever.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}


@functools.cache
def probe_onnx_runtime() -> str:
    """Its version, as another process finds it; or an error that says how that process ended."""
    command = [sys.executable, "-c", "import onnxruntime; print(onnxruntime.__version__)"]
    environment = {**NO_TELEMETRY, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    last_words = done.stderr.strip().rpartition("\n")[2]
    if done.returncode < 0:
        raise MissingDependencyError(
            f"importing ONNX Runtime kills the process ({signal.Signals(-done.returncode).name}: "
            f"{last_words}). On a Jetson, choose a power mode with all CPU cores online"
        )
    if done.returncode:
        raise MissingDependencyError(f"ONNX Runtime does not load: {last_words}")
    return done.stdout.strip()


@functools.cache
def onnx_runtime() -> ModuleType:
    """Its API. It is slow to import, and a warm TensorRT start never needs it."""
    if os.sysconf("SC_NPROCESSORS_ONLN") < os.sysconf("SC_NPROCESSORS_CONF"):
        probe_onnx_runtime()  # cores that are offline are what makes it abort
    for name, value in NO_TELEMETRY.items():
        os.environ.setdefault(name, value)
    import onnxruntime

    api: ModuleType = onnxruntime
    return api

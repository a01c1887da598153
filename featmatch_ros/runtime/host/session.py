"""One graph on ONNX Runtime."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from featmatch_ros.errors import BackendError, InputError
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.runtime.forks import never_free_in_child
from featmatch_ros.runtime.host.library import onnx_runtime

Arrays = dict[str, np.ndarray]
# Runs one graph: takes the inputs that it names, ignores the rest, and gives every output by name.
Session = Callable[[Arrays], Arrays]

_LIBM = ctypes.PyDLL("libm.so.6") if (platform.system(), platform.machine()) == ("Linux", "x86_64") else None
_Environment = ctypes.c_uint32 * 8  # fenv_t, which ends with MXCSR
FLUSH_TO_ZERO = 0x8040  # MXCSR's bits for results and for operands


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Flush denormal floats to zero. Attention's softmax is full of them, which triples its time on Intel.

    ONNX Runtime's option covers its own threads. The caller's it either misses or changes for good.
    """
    if _LIBM is None:
        yield
        return
    before = _Environment()
    _LIBM.fegetenv(before)
    _LIBM.fesetenv(_Environment(*before[:-1], before[-1] | FLUSH_TO_ZERO))
    try:
        yield
    finally:
        _LIBM.fesetenv(before)


def thread_count() -> int:
    """How many threads to compute on. ONNX Runtime's default counts cores that we may not use."""
    return min(8, len(os.sched_getaffinity(0)))


class CpuSession:
    """A `Session` on the CPU. By default it has `thread_count` threads."""

    def __init__(self, model: onnx.ModelProto, threads: int = 0) -> None:
        onnxruntime = onnx_runtime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors reach us as exceptions
        options.intra_op_num_threads = threads or thread_count()
        # Several sessions take turns; an idle one that spins would steal the others' cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.set_denormal_as_zero", "1" if _LIBM else "0")
        self._name = model.graph.name
        try:
            with _without_denormals():
                self._session = onnxruntime.InferenceSession(
                    model.SerializeToString(), options, providers=["CPUExecutionProvider"]
                )
        except Exception as error:  # its exceptions share no narrower base
            raise InputError(f"ONNX Runtime cannot load graph {self._name}: {error}") from error
        never_free_in_child(self)
        types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
        self._inputs = {
            value.name: onnx.helper.tensor_dtype_to_np_dtype(types[value.name])
            for value in self._session.get_inputs()
        }
        self._outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, tensors: Arrays) -> Arrays:
        inputs = {name: np.ascontiguousarray(tensors[name], dtype) for name, dtype in self._inputs.items()}
        try:
            with _without_denormals():
                return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed in graph {self._name}: {error}") from error

    def close(self) -> None:
        """Free the graph and its threads."""
        del self._session

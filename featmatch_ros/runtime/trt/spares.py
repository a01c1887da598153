"""Keeps the engines of closed pipelines, with their execution contexts, for the next one that needs them.

Each execution context of TensorRT-RTX leaves 0.6 MiB in the CUDA context, even after it is destroyed.
"""

import atexit
import threading
from collections.abc import Hashable

from featmatch_ros.runtime.driver.context import CudaContext
from featmatch_ros.runtime.driver.memory import Arena
from featmatch_ros.runtime.trt.loaded import LoadedEngine

MAX_ENGINES = 4  # the most that one pipeline has


class Spares:
    """The idle engines of one CUDA context, which must be current. The oldest give way."""

    def __init__(self, context: CudaContext) -> None:
        self._engines: list[tuple[Hashable, LoadedEngine]] = []
        self._lock = threading.Lock()
        at_exit = Arena()
        at_exit.callback(self._evict, 0)
        atexit.register(context.release, at_exit)

    def take(self, key: Hashable) -> LoadedEngine | None:
        """An engine that was kept under this key. It is the caller's alone."""
        with self._lock:
            for index, (kept_as, engine) in enumerate(self._engines):
                if kept_as == key:
                    del self._engines[index]
                    return engine
        return None

    def keep(self, key: Hashable, engine: LoadedEngine) -> None:
        """Take over an engine that nothing uses any more. Only a small one is kept."""
        if not engine.is_small:
            engine.close()
            return
        with self._lock:
            self._engines.append((key, engine))
            self._evict(MAX_ENGINES)

    def _evict(self, keep: int) -> None:
        while len(self._engines) > keep:
            _, oldest = self._engines.pop(0)
            oldest.close()


_by_context: dict[Hashable, Spares] = {}


def spares_of(context: CudaContext) -> Spares:
    """The spares of a primary context, which TensorRT-RTX holds on to until the process ends."""
    return _by_context.get(context.key) or _by_context.setdefault(context.key, Spares(context))

"""A CUDA context, which a fork or a fault can take from under the objects that live in it."""

import os
from collections.abc import Hashable
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.memory import Arena
from featmatch_ros.runtime.forks import never_free


def _key(handle: Any) -> Hashable:
    """The address and the id. Only the id changes when another library resets the GPU."""
    _, number = cuda.driver().cuCtxGetId(handle)
    return int(handle), number


class CudaContext:
    """A context that a `Device` has made or retained. No other context of this process has its `key`."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.address = int(handle)
        self.key = _key(handle)
        self._process = os.getpid()

    def enter(self) -> None:
        """Make it the calling thread's."""
        if os.getpid() != self._process:
            raise InputError("CUDA does not survive a fork: start the process with multiprocessing's spawn")
        cuda.call("cuCtxSetCurrent", self.handle)

    def _is_usable(self, stream: object) -> bool:
        if os.getpid() != self._process:
            return False
        api = cuda.driver()
        api.cuCtxSetCurrent(self.handle)
        if stream is not None:
            api.cuStreamSynchronize(stream)
        return _key(self.handle) == self.key and not cuda.sticky_error()

    def release(self, arena: Arena, after: object = None) -> None:
        """Close an arena, once the stream `after` is idle.

        It is abandoned if the context is the parent's, or is lost: freeing engines then corrupts the heap.
        """
        if self._is_usable(after):
            arena.close()
        else:
            never_free(arena)

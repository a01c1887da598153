"""LightGlue's assignment on the GPU, by the kernels of `assignment.cu`."""

from collections.abc import Mapping

import numpy as np

from featmatch_ros.runtime.driver.kernel import Kernels, blocks
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray
from featmatch_ros.runtime.gpu.kernels.program import ASSIGNMENT_ROWS, ASSIGNMENT_THREADS
from featmatch_ros.runtime.gpu.kernels.structs import ARG_MAX


class GpuAssignment:
    """From the `projected`, `matchability` and `valid` of `inputs` to `matches` and `scores` on the host."""

    def __init__(
        self, arena: Arena, kernels: Kernels, inputs: Mapping[str, DeviceArray], capacity: int
    ) -> None:
        self._kernels = kernels
        self._inputs = inputs
        self._bias = arena.empty((2, capacity), np.float32)
        self._nearest = arena.empty((2, capacity), ARG_MAX)
        self.matches = arena.pinned((capacity,), np.int32)
        self.scores = arena.pinned((capacity,), np.float32)

    def enqueue(self, size: int) -> None:
        """Queue the kernels, for inputs that are padded to `size` points a side."""
        grid = size // ASSIGNMENT_ROWS, 2
        self._kernels["assignment_bias"](
            grid,
            ASSIGNMENT_THREADS,
            projected=self._inputs["projected"],
            n=size,
            matchability=self._inputs["matchability"],
            valid=self._inputs["valid"],
            bias=self._bias,
        )
        self._kernels["assignment_argmax"](
            grid,
            ASSIGNMENT_THREADS,
            projected=self._inputs["projected"],
            n=size,
            bias=self._bias,
            nearest=self._nearest,
        )
        self._kernels["mutual_matches"](
            (blocks(size, ASSIGNMENT_THREADS), 1),
            ASSIGNMENT_THREADS,
            n=size,
            bias=self._bias,
            nearest=self._nearest,
            matches=DeviceArray.of_pinned(self.matches),
            scores=DeviceArray.of_pinned(self.scores),
        )

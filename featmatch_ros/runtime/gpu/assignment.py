"""LightGlue's assignment on the GPU, by the kernels of `assignment.cu`."""

import numpy as np

from featmatch_ros.runtime.driver.kernel import Argument, Kernels, blocks
from featmatch_ros.runtime.driver.memory import Arena, DeviceArray
from featmatch_ros.runtime.gpu.kernels.program import ASSIGNMENT_THREADS, ASSIGNMENT_TILE
from featmatch_ros.runtime.gpu.kernels.structs import ARG_MAX, LOG_SUM_EXP


class GpuAssignment:
    """From the last layer's heads to `matches` and `scores` [capacity], on the device and the host."""

    def __init__(self, arena: Arena, kernels: Kernels, capacity: int) -> None:
        self._kernels = kernels
        self._capacity = capacity
        self._bias = arena.empty((2, capacity), np.float32)
        by_tile = 2, blocks(capacity, ASSIGNMENT_TILE), capacity
        self._sums = arena.empty(by_tile, LOG_SUM_EXP)
        self._nearest = arena.empty(by_tile, ARG_MAX)
        self.matches = arena.empty((capacity,), np.int32)
        self.scores = arena.empty((capacity,), np.float32)
        self.matches_on_host = arena.pinned((capacity,), np.int32)
        self.scores_on_host = arena.pinned((capacity,), np.float32)

    def enqueue(
        self, pair: DeviceArray, projected: DeviceArray, matchability: DeviceArray, size: int
    ) -> None:
        """Queue the kernels for a pair whose images have `size` rows of input."""
        common: dict[str, Argument] = {"pair": pair, "n": size}
        tiles = blocks(size, ASSIGNMENT_TILE)
        grid = tiles, tiles
        self._kernels["assignment_sums"](
            grid, ASSIGNMENT_THREADS, projected=projected, sums=self._sums, **common
        )
        self._kernels["assignment_argmax"](
            grid,
            ASSIGNMENT_THREADS,
            projected=projected,
            matchability=matchability,
            sums=self._sums,
            bias=self._bias,
            nearest=self._nearest,
            **common,
        )
        self._kernels["mutual_matches"](
            (blocks(self._capacity, ASSIGNMENT_THREADS), 1),
            ASSIGNMENT_THREADS,
            bias=self._bias,
            nearest=self._nearest,
            matches=self.matches,
            scores=self.scores,
            matches_on_host=DeviceArray.of_pinned(self.matches_on_host),
            scores_on_host=DeviceArray.of_pinned(self.scores_on_host),
            **common,
        )

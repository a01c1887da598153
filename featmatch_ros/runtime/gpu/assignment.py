"""LightGlue's assignment on the GPU, by the kernels of `assignment.cu`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from featmatch_ros.runtime.driver.cuda import Device
from featmatch_ros.runtime.gpu.kernels.library import blocks

ROWS, THREADS = 32, 256


class GpuAssignment:
    """`inputs` has the addresses of `projected`, `matchability` and `valid`. The results land on the host."""

    def __init__(self, device: Device, kernels: dict[str, Any], inputs: Mapping[str, int], room: int) -> None:
        self._device, self._kernels, self._inputs = device, kernels, inputs
        self._own, self._choices = (device.arena.device_memory(2 * room * size) for size in (4, 8))
        self.matches = device.arena.pinned_memory(4 * room).view(np.int32)
        self.scores = device.arena.pinned_memory(4 * room).view(np.float32)

    def enqueue(self, size: int) -> None:
        launch, kernels, grid = self._device.launch, self._kernels, (size // ROWS, 2)
        projected, *per_point = (self._inputs[name] for name in ("projected", "matchability", "valid"))
        between, results = (self._own, self._choices), (self.matches.ctypes.data, self.scores.ctypes.data)
        launch(kernels["weigh"], grid, THREADS, projected, size, *per_point, self._own)
        launch(kernels["choose"], grid, THREADS, projected, size, *between)
        launch(kernels["pair_up"], (blocks(size, THREADS), 1), THREADS, size, *between, *results)

"""Matching on the GPU: what is the same whether TensorRT or our kernels run LightGlue's layers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.event import Event
from featmatch_ros.runtime.driver.kernel import Kernels
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.gpu.assignment import GpuAssignment
from featmatch_ros.runtime.gpu.kernels.structs import MAX_LAYERS, PAIR, PAIR_REQUEST
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.runtime.pipeline import Assignment

SlotPair = tuple[GpuSlot, GpuSlot]


@dataclass(frozen=True)
class PendingMatch:
    """What `GpuPipeline.start_match` gives. It is valid until the next matching, or a change to a slot.

    Kernels that are queued later may read `matches` and `scores` below the first slot's count. Their
    addresses never change.
    """

    matches: DeviceArray  # int32
    scores: DeviceArray  # float32
    result: Callable[[], Assignment]  # waits for the matcher, and not for what is queued behind it


class GpuMatcher(ABC):
    """Matches one pair of slots at a time. A subclass runs the layers."""

    def __init__(self, device: Device, kernels: Kernels, bucket_sizes: list[int], depth: int) -> None:
        self.bucket_sizes = bucket_sizes
        self.depth = depth
        self._device = device
        self._kernels = kernels
        self._capacity = bucket_sizes[-1]
        self._request = device.arena.pinned((), PAIR_REQUEST)
        self._pair = device.constant(np.zeros((), PAIR))
        self._layers = device.arena.pinned((), np.int32)
        self._done = Event(device, device.arena)
        self.assignment = GpuAssignment(device.arena, kernels, self._capacity)

    @abstractmethod
    def start(self, pair: SlotPair, in_flight: Collection[GpuSlot]) -> None:
        """Queue its matching. The host does not know yet how many keypoints the slots `in_flight` hold."""

    @abstractmethod
    def start_at(self, pair: SlotPair, size: int, depth: int) -> None:
        """For checks: queue a pair in this size's bucket, through `depth` layers with no early exit."""

    @abstractmethod
    def read_tensors(self, size: int) -> dict[str, np.ndarray]:
        """For checks: what the last `start_at` has left of the tensors [2, size, ...] of `network.stage`."""

    def forget(self, slot: GpuSlot) -> None:  # noqa: B027
        """Drop whatever is kept of a slot's features, which are about to change."""

    def _write_request(self, pair: SlotPair, depth: int, may_exit: bool) -> None:
        self._done.wait()  # the last matching has read its request
        first, second = pair
        self._request["slots"] = first.features.address, second.features.address
        self._request["sizes"] = (first.fit.width, first.fit.height), (second.fit.width, second.fit.height)
        self._request["depth"] = depth
        self._request["may_exit"] = may_exit

    def _open_pair(self) -> None:
        on_host = DeviceArray.of_pinned(self._request)
        self._kernels["open_pair"]((1, 1), MAX_LAYERS, on_host=on_host, pair=self._pair)

    def result(self, pair: SlotPair) -> Assignment:
        """Wait for the last matching, which was of this pair."""
        self._done.wait()
        first, second = pair
        count = first.count
        if not count or not second.count:
            return Assignment.none(count)
        matches = self.assignment.matches_on_host[:count].copy()
        scores = self.assignment.scores_on_host[:count].copy()
        return Assignment(matches, scores, int(self._layers))

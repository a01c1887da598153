"""The refinement of matches as one CUDA graph, which is queued behind the matcher."""

from collections.abc import Callable
from functools import partial

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.driver.side_stream import SideStream
from featmatch_ros.tracking.backend import Refinement
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.guides import GuideBuffer, Members
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.state import NO_TRACKS


class RefineGraph:
    """Its request and its result are in pinned memory. A tracker's launches may be queued on its `stream`."""

    def __init__(self, device: Device, kernels: TrackingKernels, stream: SideStream) -> None:
        arena = device.arena
        self._device = device
        self._stream = stream
        self._guide = GuideBuffer(arena)
        self._request = arena.pinned((), structs.REFINE_REQUEST)
        self._points = arena.pinned((structs.CAPACITY, 2), np.float32)
        self._is_running = False
        on_host = map(DeviceArray.of_pinned, (self._request, self._points))
        self._launch = device.capture(
            arena, partial(kernels.refine, arena.empty((), structs.REFINING), *on_host)
        )

    def start(self, job: Refinement, before: Members, after: Members) -> Callable[[], np.ndarray]:
        """`Backend.refine`, with the job's pictures as picture.cuh has them."""
        if self._is_running:  # the last result was not asked for
            self._stream.wait()
        guide = self._guide.write(job.guide, NO_TRACKS, job.config.guiding)
        self._request[...] = before, after, guide, job.match_threshold, job.reach
        self._is_running = True
        self._stream.fork()
        self._stream.start(self._launch)
        return partial(self._finish, job.guide)

    def _finish(self, guide: Guide) -> np.ndarray:
        matches = guide.matches
        ends = matches.points1
        self._device.enter()
        self._stream.wait()
        self._is_running = False
        points = self._points.take(matches.matches[:, 1], axis=0)
        return np.where(np.isnan(points), ends, points)

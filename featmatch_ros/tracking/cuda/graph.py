"""A whole launch as one CUDA graph, which is queued behind the matcher."""

from functools import partial

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.driver.side_stream import SideStream
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.structs import FrameCounts

COPY_BLOCKS = 4  # that read the request from host memory, and write the result there


class LaunchGraph:
    """Fill in the arrays of `request`; then `start`, `wait`, and read `result`. All are in pinned memory."""

    def __init__(self, device: Device, kernels: TrackingKernels) -> None:
        self._device = device
        self._kernels = kernels
        arena = device.arena
        self._request_on_host = arena.pinned((), structs.FRAME_REQUEST)
        self._result_on_host = arena.pinned((), structs.FRAME_RESULT)
        self._frame = arena.empty((), structs.FRAME_REQUEST)
        self._result = arena.empty((), structs.FRAME_RESULT)
        self._following = arena.empty((), structs.FOLLOWING)
        self._located = arena.empty((), structs.LOCATED)
        self._verdicts = arena.empty((), structs.VERDICTS)
        self._seeds = arena.empty((), structs.SEEDS)
        self.request = structs.members(self._request_on_host)
        self.result = structs.members(self._result_on_host)
        self.is_running = False
        self._setup = structs.members(self.request["setup"])
        self._side = SideStream(device)
        self._load = device.capture(arena, self._enqueue_load)
        self._launch_mono = device.capture(arena, partial(self._enqueue, stereo=False))
        self._launch_stereo = device.capture(arena, partial(self._enqueue, stereo=True))

    def _enqueue_load(self) -> None:
        on_host = DeviceArray.of_pinned(self._request_on_host)
        self._kernels.launch_wide("load_frame", COPY_BLOCKS, on_host=on_host, frame=self._frame)
        self._kernels.launch_wide("find_sightings", COPY_BLOCKS, frame=self._frame, following=self._following)

    def _enqueue(self, stereo: bool) -> None:
        kernels = self._kernels
        launch = kernels.launch_wide
        frame, located, result = self._frame, self._located, self._result
        locate, motion, seed = kernels.locate_request, kernels.motion, kernels.seed_request
        state = {"frame": frame, "following": self._following, "result": result}
        verdicts = self._verdicts.field("passed")

        launch("begin_frame", frame=frame, locate=locate, located=located, seed=seed)
        kernels.locate(located)
        launch("describe_motion", located=located, motion=motion, **state)
        kernels.reject(self._verdicts)
        launch("apply_verdicts", located=located, motion=motion, verdicts=verdicts, seed=seed, **state)
        kernels.seed(self._seeds)
        launch("assemble_tracks", seeds=self._seeds, **state)
        if stereo:
            launch("begin_stereo", frame=frame, result=result, locate=locate)
            kernels.locate(located)
            launch("triangulate", locate=locate, located=located, **state)
        launch("store_frame", COPY_BLOCKS, result=result, on_host=DeviceArray.of_pinned(self._result_on_host))

    def start(self, stereo: bool, **setup: object) -> None:
        """Set these members of the request's `setup`, and queue the graph. It loads beside the networks."""
        for name, value in setup.items():
            self._setup[name][...] = value
        self.is_running = True
        self._side.start(self._load)
        self._side.join()
        (self._launch_stereo if stereo else self._launch_mono)()

    def wait(self) -> FrameCounts:
        """Block until `result` is written, and give its counts."""
        self._device.wait()
        self.is_running = False
        return FrameCounts(*self.result["counts"].item())

    def rows(self, name: str, count: int) -> np.ndarray:
        """A copy of the first rows of one of the result's lists of tracks."""
        as_bytes = self.result[name][:count].view(np.uint8)  # which NumPy copies many times faster
        return as_bytes.copy().view(structs.TRACK)

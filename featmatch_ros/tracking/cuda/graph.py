"""A launch as CUDA graphs, on a stream of its own: one for the left image, and one for the right."""

from functools import partial

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.driver.side_stream import SideStream
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.structs import FrameCounts

COPY_BLOCKS = 4  # that read the request from host memory, and write the result there
CHANGING = (  # the members of the setup that every launch has its own values for
    "way before after right mask first_id track_count keyframe_count right_count mover_count interval "
    "correction resident"
).split()


def _words(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.int32).reshape(len(rows), -1)


class LaunchGraph:
    """Fill in the arrays of `request`; then `start`, `start_right` for a pair, `wait`, and read `result`.

    Both are in pinned memory. A graph runs behind all that the device's stream holds when it starts.
    """

    def __init__(self, device: Device, kernels: TrackingKernels, stream: SideStream) -> None:
        self._stream = stream
        self._kernels = kernels
        arena = device.arena
        self._request_on_host = arena.pinned((), structs.FRAME_REQUEST)
        self._result_on_host = arena.pinned((), structs.FRAME_RESULT)
        self._frame = arena.empty((), structs.FRAME_REQUEST)
        self._result = arena.empty((), structs.FRAME_RESULT)
        self._following = arena.empty((), structs.FOLLOWING)
        self._flow = arena.empty((), structs.FLOW)
        self._located = arena.empty((), structs.LOCATED)
        self._verdicts = arena.empty((), structs.VERDICTS)
        self._seeds = arena.empty((), structs.SEEDS)
        self.request = structs.members(self._request_on_host)
        self.result = structs.members(self._result_on_host)
        self.is_running = False
        self._setup = structs.members(self.request["setup"])
        self._changing = self.request["setup"][CHANGING]
        self.words = {name: _words(self.result[name]) for name in ("followed", "movers", "tracks", "right")}
        self._alone = device.capture(arena, partial(self._enqueue_left, is_last=True))
        self._left = device.capture(arena, partial(self._enqueue_left, is_last=False))
        self._right = device.capture(arena, self._enqueue_right)

    def _enqueue_left(self, is_last: bool) -> None:
        kernels = self._kernels
        launch = kernels.launch_wide
        frame, flow, located, result = self._frame, self._flow, self._located, self._result
        locate, motion, seed = kernels.locate_request, kernels.motion, kernels.seed_request
        state = {"frame": frame, "following": self._following, "result": result}
        verdicts = self._verdicts.field("passed")

        request = DeviceArray.of_pinned(self._request_on_host)
        launch("load_frame", COPY_BLOCKS, on_host=request, last=result, frame=frame)
        launch("find_sightings", COPY_BLOCKS, frame=frame, following=self._following)
        kernels.launch_by_point("flow_in_time", frame=frame, flow=flow)
        launch("begin_frame", frame=frame, flow=flow, locate=locate, located=located, seed=seed)
        kernels.locate(located)
        launch("describe_motion", located=located, motion=motion, **state)
        kernels.reject(self._verdicts)
        launch("apply_verdicts", located=located, motion=motion, verdicts=verdicts, seed=seed, **state)
        kernels.seed(self._seeds)
        launch("assemble_tracks", seeds=self._seeds, **state)
        if is_last:
            self._enqueue_store()

    def _enqueue_right(self) -> None:
        kernels, flow, locate = self._kernels, self._flow, self._kernels.locate_request
        state = {"frame": self._frame, "following": self._following, "result": self._result}
        kernels.launch_by_point("flow_in_stereo", flow=flow, **state)
        kernels.launch_wide("begin_stereo", frame=self._frame, result=self._result, flow=flow, locate=locate)
        kernels.locate(self._located)
        kernels.launch_wide("triangulate", locate=locate, located=self._located, **state)
        self._enqueue_store()

    def _enqueue_store(self) -> None:
        on_host = DeviceArray.of_pinned(self._result_on_host)
        self._kernels.launch_wide("store_frame", COPY_BLOCKS, result=self._result, on_host=on_host)

    def set(self, **members: object) -> None:
        """Members of the request's `setup`, which keep their values from launch to launch."""
        for name, value in members.items():
            self._setup[name][...] = value

    def start(self, is_pair: bool, changing: tuple[object, ...]) -> None:
        """Set the members that CHANGING names, and queue the left image's work."""
        self._changing[...] = changing
        self.is_running = True
        self._stream.fork()
        self._stream.start(self._left if is_pair else self._alone)

    def start_right(self) -> None:
        """Queue the right image's."""
        self._stream.fork()
        self._stream.start(self._right)

    def wait(self) -> FrameCounts:
        """Block until `result` is written, and give its counts."""
        self._stream.wait()
        self.is_running = False
        return FrameCounts(*self.result["counts"].item())

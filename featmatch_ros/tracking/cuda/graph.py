"""A launch as CUDA graphs, on a stream of its own: one follows the tracks, and one completes them."""

from functools import partial

import numpy as np

from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.driver.side_stream import SideStream
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.program import TrackingKernels
from featmatch_ros.tracking.cuda.structs import FollowedCounts, FrameCounts

COPY_BLOCKS = 4  # that read the request from host memory, and write the result there
CHANGING = (  # the members of the setup that every launch has its own values for
    "way before after right mask first_id track_count keyframe_count right_count mover_count interval "
    "correction resident"
).split()


def _words(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.int32).reshape(len(rows), -1)


class LaunchGraph:
    """Fill in the arrays of `request`; then `follow` and `complete`, wait for either, and read `result`.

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
        self._follow = device.capture(arena, self._enqueue_following)
        self._complete = [device.capture(arena, partial(self._enqueue_rest, each)) for each in (False, True)]

    def _enqueue_following(self) -> None:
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
        kernels.locate(self._located)
        launch("describe_motion", located=located, motion=motion, **state)
        kernels.reject(self._verdicts)
        launch("apply_verdicts", located=located, motion=motion, verdicts=verdicts, seed=seed, **state)
        self._enqueue_store("store_followed")

    def _enqueue_rest(self, is_pair: bool) -> None:
        kernels, flow, locate = self._kernels, self._flow, self._kernels.locate_request
        launch = kernels.launch_wide
        state = {"frame": self._frame, "following": self._following, "result": self._result}
        kernels.seed(self._seeds)
        launch("assemble_tracks", seeds=self._seeds, **state)
        if is_pair:
            kernels.launch_by_point("flow_in_stereo", flow=flow, **state)
            launch("begin_stereo", frame=self._frame, result=self._result, flow=flow, locate=locate)
            kernels.locate(self._located)
            launch("triangulate", locate=locate, located=self._located, **state)
        self._enqueue_store("store_completed")

    def _enqueue_store(self, name: str) -> None:
        on_host = DeviceArray.of_pinned(self._result_on_host)
        self._kernels.launch_wide(name, COPY_BLOCKS, result=self._result, on_host=on_host)

    def set(self, **members: object) -> None:
        """Members of the request's `setup`, which keep their values from launch to launch."""
        for name, value in members.items():
            self._setup[name][...] = value

    def follow(self, changing: tuple[object, ...]) -> None:
        """Set the members that CHANGING names, and queue the work up to the followed tracks."""
        self._changing[...] = changing
        self.is_running = True
        self._stream.fork()
        self._stream.start(self._follow)
        self._stream.mark()

    def complete(self, is_pair: bool) -> None:
        """Queue the seeding, and a pair's right image."""
        if is_pair:
            self._stream.fork()
        self._stream.start(self._complete[is_pair])

    def wait_for_followed(self) -> FollowedCounts:
        """Block until `follow` has written its part of `result`."""
        self._stream.wait_for_mark()
        return FollowedCounts(*self.result["followed_counts"].item())

    def wait(self) -> FrameCounts:
        """Block until all of `result` is written."""
        self._stream.wait()
        self.is_running = False
        return FrameCounts(*self.result["counts"].item())

"""Gives the kernels a guide: where the matcher has left it on the GPU, or else through pinned memory."""

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Matching, View
from featmatch_ros.runtime.driver.memory import Arena
from featmatch_ros.runtime.gpu.slot import GpuSlot
from featmatch_ros.tracking.config import GuideTuning
from featmatch_ros.tracking.cuda import structs
from featmatch_ros.tracking.cuda.structs import CAPACITY
from featmatch_ros.tracking.guide import BY_FLOW, Guide, Hints
from featmatch_ros.tracking.state import TrackState

Members = tuple[object, ...]  # of a struct of frame.cuh, in order
_NO_KEYPOINTS = 0, 0, (0, 0)
_BY_FLOW = _NO_KEYPOINTS, _NO_KEYPOINTS, 0, 0, 0, 1, 0


def _keypoints_in(view: View) -> Members:
    slot = view.slot
    assert isinstance(slot, GpuSlot)
    fit = slot.fit
    scale = fit.source_width / max(fit.width, 1), fit.source_height / max(fit.height, 1)
    return slot.count_on_device.address, slot.positions_on_device.address, scale


class GuideBuffer:
    """Holds one guide at a time. The kernels read it in place, so none may be running while it is written."""

    def __init__(self, arena: Arena) -> None:
        self._counts = arena.pinned((2,), np.int32)
        self._keypoints = arena.pinned((2, CAPACITY, 2), np.float32)
        self._matches = arena.pinned((CAPACITY,), np.int32)
        self._scores = arena.pinned((CAPACITY,), np.float32)
        self._hints = arena.pinned((), structs.HINTS)

    def write(self, guide: Guide | None, tracks: TrackState, tuning: GuideTuning) -> Members | int:
        """The `Guide` of frame.cuh, which leads these tracks. 0 stands for all zeros."""
        if guide is None:
            return 0
        if guide is BY_FLOW:
            return _BY_FLOW
        hints = self._write_hints(guide.hints(tracks, tuning)) if guide.motion else 0
        matching = guide.matching
        if not isinstance(matching, Matching) or matching.pending is None:
            return *self._write_matches(guide.matches), hints, 0, 0
        first, second = _keypoints_in(matching.first), _keypoints_in(matching.second)
        pending = matching.pending
        return first, second, pending.matches.address, pending.scores.address, hints, 0, 0

    def _write_matches(self, matches: Matches) -> Members:
        sides = []
        for side, keypoints in enumerate((matches.keypoints0, matches.keypoints1)):
            self._counts[side] = len(keypoints)
            self._keypoints[side, : len(keypoints)] = keypoints
            sides.append((self._counts[side:].ctypes.data, self._keypoints[side].ctypes.data, (1, 1)))
        starts, ends = matches.matches.T
        self._matches.fill(-1)
        self._matches[starts] = ends
        self._scores[starts] = matches.scores
        return *sides, self._matches.ctypes.data, self._scores.ctypes.data

    def _write_hints(self, hints: Hints) -> int:
        count, match_count = len(hints.origins), len(hints.starts)
        self._hints["match_count"] = match_count
        self._hints["origins"][:count] = hints.origins
        self._hints["warps"][:count] = hints.warps
        self._hints["starts"][:match_count] = hints.starts
        self._hints["ends"][:match_count] = hints.ends
        return self._hints.ctypes.data

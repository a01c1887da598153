"""Runs every launch on two backends, to see whether the kernels agree with the CPU, their oracle."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from featmatch_ros.runtime.self_check import agreement
from featmatch_ros.sensors.device_image import Grey
from featmatch_ros.tracking.backend import Backend, Outcome, Refinement, RightImage
from featmatch_ros.tracking.config import EmitterTuning
from featmatch_ros.tracking.emitter import Look
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.launches import Launches
from featmatch_ros.tracking.state import Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream

SAME_PLACE = 0.1  # pixels


def _close_share(ours: TrackState, exact: TrackState) -> float:
    """Of the tracks that both have, the share that they put in the same place."""
    _, rows, others = np.intersect1d(ours.ids, exact.ids, return_indices=True)
    is_close = np.hypot(*(ours.points[rows] - exact.points[others]).T) < SAME_PLACE
    return float(is_close.mean()) if len(rows) else float(ours.size == exact.size)


class ComparedBackend(Backend):
    """Gives the outcomes of `examined`. `shares` has, by step and launch, how far the `oracle` agrees.

    The oracle seeds around the examined tracks, and finds those in the right image, so that a step is not
    blamed for an earlier one.
    """

    def __init__(self, examined: Backend, oracle: Backend) -> None:
        self.shares: defaultdict[str, list[float]] = defaultdict(list)
        self._examined = examined
        self._oracle = oracle

    def picture(self, grey: Grey) -> Picture:
        return self._examined.picture(grey)

    def look(self, picture: Picture, tuning: EmitterTuning) -> Look:
        return self._examined.look(picture, tuning)

    def start(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        self._launch = stream, source, target, guide, right
        self._examined.start(*self._launch)

    def finish(self) -> Outcome:
        ours = self._examined.finish()
        stream, source, target, guide, right = self._launch
        if source and source.tracks.size:
            exact = Launches(self._oracle, stream, target).run(source, guide)
            tracks, expected, count = ours.followed.tracks, exact.followed.tracks, source.tracks.size
            as_many = 1 - abs(ours.located - exact.located) / count
            self.shares["locate"].append(min(as_many, _close_share(tracks, expected)))
            self.shares["reject"].append(1 - len(np.setxor1d(tracks.ids, expected.ids)) / count)
        completed = ours.completed
        if guide:
            with_movers = copy(stream)
            with_movers.movers = stream.movers.joined(ours.followed.moving)
            followed = replace(target, tracks=ours.followed.tracks)
            seeded = Launches(self._oracle, with_movers, followed).run(None, guide).completed
            self.shares["seed"].append(agreement(completed.tracks.points, seeded.tracks.points, SAME_PLACE))
        if completed.stereo and completed.tracks.size:
            whole = replace(target, tracks=completed.tracks)
            stereo = Launches(self._oracle, stream, whole, right).run(None, None).completed.stereo
            assert stereo
            same_verdicts = float(np.mean(completed.stereo.has_right == stereo.has_right))
            self.shares["stereo"].append(
                min(same_verdicts, _close_share(completed.stereo.right, stereo.right))
            )
        return ours

    def refine(self, job: Refinement) -> Callable[[], np.ndarray]:
        return self._examined.refine(job)

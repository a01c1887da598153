"""The tracker's arithmetic on the CPU. It is also the oracle of the kernels."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.runtime.pipeline import host_grey
from featmatch_ros.sensors.device_image import Grey
from featmatch_ros.tracking.backend import Backend, Completed, Outcome, Refinement, RightImage
from featmatch_ros.tracking.config import EmitterTuning
from featmatch_ros.tracking.cpu.build import build_steps
from featmatch_ros.tracking.cpu.dots import look_at
from featmatch_ros.tracking.cpu.follow import find, judge
from featmatch_ros.tracking.cpu.locate import Located
from featmatch_ros.tracking.cpu.refine import refine
from featmatch_ros.tracking.cpu.seed import seed
from featmatch_ros.tracking.cpu.stereo import match_stereo
from featmatch_ros.tracking.emitter import Look
from featmatch_ros.tracking.guide import BY_FLOW, Guide
from featmatch_ros.tracking.keyframe import overlap_between
from featmatch_ros.tracking.state import NO_TRACKS, Followed, Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream


class CpuOutcome:
    """Works each part out when it is first read, from the tracks and movers that were there at the start."""

    def __init__(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        self._stream = stream
        self._source = source
        self._target = target
        self._guide = guide
        self._right = right
        self._tracks = (source or target).tracks
        self._movers = stream.movers

    @cached_property
    def _located(self) -> Located:
        if self._source is None or self._guide is None:
            return Located.in_place(self._tracks.points, found=True)
        source, target, tracks = self._source, self._target, self._tracks
        guesses = np.where(tracks.ages[:, None] > 0, tracks.velocities * target.seconds_since(source), np.nan)
        return find(source.picture, target.picture, tracks, self._guide, guesses, self._stream.config)

    @property
    def located(self) -> int:
        """See `Outcome`."""
        return int(self._located.found.sum())

    @cached_property
    def followed(self) -> Followed:
        """See `Outcome`."""
        if self._source is None:
            return Followed(self._tracks, self._tracks.size, NO_TRACKS)
        return judge(
            self._stream, self._tracks, self._located, self._source, self._target, self._movers.points
        )

    @cached_property
    def completed(self) -> Completed:
        """See `Outcome`."""
        stream, target = self._stream, self._target
        tracks, _, moving = self.followed
        ids_used, stereo = 0, None
        if self._guide:
            movers, budget = self._movers.joined(moving).points, stream.settings.max_tracks
            offer: Matches | np.ndarray
            if self._guide is BY_FLOW:
                offer = tracks.velocities * target.seconds_since(self._source or stream.previous or target)
            else:
                offer = self._guide.matches
            kept, points = seed(target, tracks.points, offer, movers, budget, stream.config.seeding)
            new = TrackState.new(stream.next_id, points, stream.camera)
            tracks, ids_used = tracks.select(kept).joined(new.with_rays()), new.size
        if self._right:
            tracks, stereo = match_stereo(stream, target, tracks, self._right)
        overlap = overlap_between(tracks, stream.keyframe, stream.config.keyframe)
        return Completed(tracks, ids_used, overlap, stereo)


class CpuBackend(Backend):
    """A launch costs nothing until its outcome is read."""

    def __init__(self) -> None:
        build_steps()

    def picture(self, grey: Grey) -> Picture:
        return Picture(host_grey(grey).copy)

    def look(self, picture: Picture, tuning: EmitterTuning) -> Look:
        return look_at(picture.grey, tuning)

    def start(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        self._outcome = CpuOutcome(stream, source, target, guide, right)

    def finish(self) -> Outcome:
        return self._outcome

    def refine(self, job: Refinement) -> Callable[[], np.ndarray]:
        def run() -> np.ndarray:
            matches = job.guide.matches
            return refine(
                job.before.grey, job.after.grey, matches.points0, matches.points1, job.reach, job.config
            )

        return run

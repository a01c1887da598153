"""The tracker's arithmetic, behind one interface that `cpu/` and `cuda/` implement.

A launch follows a source frame's tracks into a target, rejects outliers, seeds new tracks, and finds all in
the right image. It changes nothing, so it may be repeated with another guide, or its outcome dropped.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from featmatch_ros.sensors.device_image import Grey
from featmatch_ros.tracking.config import EmitterTuning, TrackerConfig
from featmatch_ros.tracking.emitter import Look
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.keyframe import Overlap
from featmatch_ros.tracking.state import Followed, Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Stream


class RightImage(NamedTuple):
    """The target's stereo partner, and the guide that leads there.

    That guide is optical flow, or else the launch has no source and no guide of its own.
    """

    picture: Picture
    guide: Guide


class Stereo(NamedTuple):
    """What the right image shows of N tracks."""

    has_right: np.ndarray  # [N]
    right: TrackState  # a row for each of those
    candidates: np.ndarray  # as `Tracks.right_candidates`


class Completed(NamedTuple):
    """All of the target's tracks."""

    tracks: TrackState  # the followed ones that are not crowded, and then the new ones
    ids_used: int
    overlap: Overlap  # with the keyframe
    stereo: Stereo | None


class Refinement(NamedTuple):
    """Matches whose second points are to be aligned."""

    before: Picture
    after: Picture
    guide: Guide  # without a motion
    match_threshold: float
    reach: float  # pixels by which a point may leave its keypoint
    config: TrackerConfig


class Outcome(Protocol):
    """What a launch has found. A part may be worked out or waited for when it is first read."""

    @property
    def located(self) -> int:
        """How many of the source's tracks were found, before any was rejected."""

    @property
    def followed(self) -> Followed:
        """The source's tracks in the target."""

    @property
    def completed(self) -> Completed:
        """Those with the new ones, and their depths."""


class Backend(Protocol):
    """Serves one launch at a time."""

    def picture(self, grey: Grey) -> Picture:
        """An image for later launches. It is copied when it is loaded or read, and must not change before."""

    def look(self, picture: Picture, tuning: EmitterTuning) -> Look:
        """What one of those shows of an emitter's dots. It must have been loaded, and have `min_side`."""

    def start(
        self,
        stream: Stream,
        source: TrackedFrame | None,
        target: TrackedFrame,
        guide: Guide | None,
        right: RightImage | None,
    ) -> None:
        """Begin a launch, which a GPU works on until `finish`.

        Without a `source`, the target's own tracks count as followed. Then the `guide` only offers the
        seeds, and without one no track starts.
        """

    def finish(self) -> Outcome:
        """Wait for the launch. Later launches leave its outcome as it is."""

    def refine(self, job: Refinement) -> Callable[[], np.ndarray]:
        """Begin to align matches, of which there must be some by the time that the call is made.

        The call gives their second points [M, 2], until the next `refine`. Launches may come in between.
        """

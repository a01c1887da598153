"""Follows tracks by the networks' matches, and decides when a known motion gets a launch as well."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Backend, Outcome, RightImage
from featmatch_ros.tracking.guide import (
    Guide,
    KnownMotion,
    expected_points,
)
from featmatch_ros.tracking.look_alikes import SteadyFlow, has_jumped, prefers_expected, strays_from
from featmatch_ros.tracking.state import TrackedFrame
from featmatch_ros.tracking.stream import Stream

# The camera at a stamp from the one at the last frame [4, 4], if anything can predict that.
Predictor = Callable[[int], np.ndarray | None]


@dataclass
class Launches:
    """Launches into one `frame`, each of which is waited for."""

    backend: Backend
    stream: Stream
    frame: TrackedFrame
    right: RightImage | None = None
    predict: Predictor | None = None

    def run(self, source: TrackedFrame | None, guide: Guide | None) -> Outcome:
        """One launch, as `Backend.start` describes it."""
        self.backend.start(self.stream, source, self.frame, guide, self.right)
        return self.backend.finish()

    def follow(self, source: TrackedFrame, matches: Matches, first_try: Outcome | None = None) -> Outcome:
        """The source's tracks by the matches, or by a known motion too if that finds clearly more.

        A wrong motion finds fewer, so it costs no tracks. `first_try` is the matches' launch, if it has run.
        """
        if is_same(source.grey, self.frame.grey):
            return self.run(source, Guide(matches, is_repeat=True))
        tuning, count = self.stream.config.guiding, source.tracks.size
        known_motion = cache(partial(self._known_motion, source))
        best = first_try or self.run(source, Guide(matches))
        if best.located < tuning.enough * count and (motion := known_motion()):
            second_try = self.run(source, Guide(matches, motion))
            if second_try.located > best.located + tuning.gain * count:
                best = second_try
        if source is self.stream.previous and count >= MIN_POINTS:
            return self._among_look_alikes(source, matches, best, known_motion)
        return best

    def _among_look_alikes(
        self,
        source: TrackedFrame,
        matches: Matches,
        best: Outcome,
        known_motion: Callable[[], KnownMotion | None],
    ) -> Outcome:
        """`best`, or else a launch without the matches that contradict the expected motion.

        That is tried if the tracks have jumped, or if many are lost, as when only some of the matches slip.
        """
        config, interval = self.stream.config, self.frame.seconds_since(source)
        tuning, before, followed = config.look_alikes, source.tracks, best.followed
        is_whole = followed.tracks.size >= config.guiding.enough * followed.in_view
        if is_whole and before.ages.any() and not has_jumped(before, followed.tracks, interval, tuning):
            return best
        known = known_motion()
        if (
            is_whole
            and known
            and not strays_from(expected_points(known, before), before, followed.tracks, tuning)
        ):
            return best
        has_parallax = known and known.translation is not None and before.depths.any()
        motion = known if has_parallax else SteadyFlow.of(before, interval)
        if motion is None:
            return best
        guide = Guide(matches, motion, reach=tuning.min_period)
        if len(guide.hints(before, config.guiding).starts) >= (1 - tuning.slipped) * len(matches):
            return best
        expected = self.run(source, guide)
        return expected if prefers_expected(source, self.frame, followed, expected.followed, tuning) else best

    def _known_motion(self, source: TrackedFrame) -> KnownMotion | None:
        """The gyro's rotation or else the prediction's, and the prediction's translation."""
        camera = self.stream.camera
        if camera is None:
            return None
        rotation = rotation_between(source.attitude, self.frame.attitude)
        adds_to_gyro = rotation is None or source.tracks.depths.any()
        is_last = source is self.stream.previous and self.stream.lit is None
        predict = self.predict if is_last and adds_to_gyro else None
        predicted = predict(self.frame.stamp_ns) if predict else None
        if predicted is None or not np.isfinite(predicted).all():
            return None if rotation is None else KnownMotion(camera, camera, rotation)
        rotation = predicted[:3, :3] if rotation is None else rotation
        return KnownMotion(camera, camera, rotation, predicted[:3, 3])

"""Decides which launches a frame needs, whatever the backend. An ordinary frame needs one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Backend, Completed, Outcome, RightImage
from featmatch_ros.tracking.corners import has_texture, looks_like_noise
from featmatch_ros.tracking.guide import (
    Guide,
    KnownMotion,
    expected_points,
    is_rolled,
    match_unrolled,
    reversed_matches,
)
from featmatch_ros.tracking.look_alikes import SteadyFlow, has_jumped, prefers_expected, strays_from
from featmatch_ros.tracking.state import Followed, Picture, TrackedFrame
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


class FrameTracking:
    """Making one starts the launch of an ordinary frame, behind its matching. `finish` adds any others.

    `right` is the right image, and the view that it was extracted into unless the pair is rolled.
    `spare` is a view for an image that is not kept.
    """

    def __init__(
        self,
        networks: Networks,
        launches: Launches,
        right: tuple[Picture, View | None] | None,
        spare: View,
        descriptors: bool,
    ) -> None:
        self._networks = networks
        self._launches = launches
        self._spare = spare
        self._stream = stream = launches.stream
        self._frame = frame = launches.frame
        self.right_picture = right[0] if right else None
        right_view = right[1] if right else None
        previous = stream.previous
        pairs = [(previous.view, frame.view)] if previous else []
        if right_view:
            pairs.append((frame.view, right_view))
        matchings = networks.start_matches(pairs, descriptors and previous is not None)
        if self.right_picture and right_view:
            launches.right = RightImage(self.right_picture, Guide(matchings[-1]))
        if previous:
            self.guide = Guide(matchings[0])
            stream.movers = stream.movers.carried_into(
                frame, frame.seconds_since(previous), stream.config.movers
            )
        else:
            self.guide = Guide(Matches.none(networks.features(frame.view, descriptors)))
        launches.backend.start(stream, previous, frame, self.guide, launches.right)

    def drop(self) -> None:
        """Instead of `finish`, for a frame that gets no tracks."""
        _ = self.guide.matches  # fetched before further matching overwrites them on a GPU
        self._fetch_right_matches()
        self._launches.backend.finish()

    def finish(self) -> tuple[Matches, Completed, Matches | None]:
        """The matches from the previous frame, the frame's tracks, and the matches to the right image."""
        launches, stream, frame = self._launches, self._stream, self._frame
        matches = self.guide.matches
        self._fetch_right_matches()
        outcome = launches.backend.finish()
        if stream.previous:
            outcome = self._follow_and_recover(stream.previous, matches, outcome)
        if not frame.tracks.size and not self._shows_anything(matches):
            outcome = launches.run(None, None)  # the extractor finds keypoints even in a dark camera's noise
        completed = outcome.completed
        stream.next_id += completed.ids_used
        if self.right_picture and not launches.right:
            frame.tracks = completed.tracks
            launches.right = self._unrolled_right(self.right_picture)
            completed = launches.run(None, None).completed
        return matches, completed, launches.right.guide.matches if launches.right else None

    def _fetch_right_matches(self) -> None:
        """Further matching would overwrite them on a GPU."""
        if right := self._launches.right:
            self._launches.right = right._replace(guide=Guide(right.guide.matches))

    def _shows_anything(self, matches: Matches) -> bool:
        """Whether the frame has more than noise to start tracks on."""
        grey, tuning = self._frame.grey, self._stream.config.seeding
        is_matched = len(matches) > tuning.noise_matches * len(matches.keypoints1)
        return has_texture(grey, tuning) and (is_matched or not looks_like_noise(grey, tuning))

    def _follow_and_recover(self, previous: TrackedFrame, matches: Matches, first_try: Outcome) -> Outcome:
        """Give the frame the previous one's tracks, and those of a recent loss."""
        launches, stream, frame = self._launches, self._stream, self._frame
        best = self._best_matches(previous, matches)
        outcome = launches.follow(previous, best, first_try if best is matches else None)
        frame.tracks, in_view, moving = outcome.followed
        stream.inertial.note(frame.tracks, frame.stamp_ns)
        stream.note_movers(moving)
        if stream.recovery.frames:
            frame.tracks = stream.recovery.restore(frame.tracks, self._follow_held)
            outcome = launches.run(None, Guide(best))
        stream.recovery.note_loss(previous, stream.keyframe, in_view - moving.size, frame.tracks.size)
        return outcome

    def _follow_held(self, held: TrackedFrame) -> Followed:
        matches = self._best_matches(held, self._networks.match(held.view, self._frame.view))
        return Launches(self._launches.backend, self._stream, self._frame).follow(held, matches).followed

    def _best_matches(self, source: TrackedFrame, matches: Matches) -> Matches:
        """These, or better ones once the gyro's roll is undone."""
        rotation = rotation_between(self._frame.attitude, source.attitude)
        if rotation is None or not is_rolled(rotation, self._stream.config.guiding):
            return matches
        unrolled = reversed_matches(match_unrolled(source.grey, rotation, self._match_image))
        return max(matches, unrolled, key=lambda each: each.scores.sum())

    def _unrolled_right(self, picture: Picture) -> RightImage:
        """For a right camera that is rolled against the left."""
        stream = self._stream
        assert stream.camera and stream.right_camera and stream.left_from_right is not None
        motion = KnownMotion(stream.camera, stream.right_camera, stream.left_from_right[:3, :3].T)
        return RightImage(
            picture, Guide(match_unrolled(picture.grey, motion.rotation, self._match_image), motion)
        )

    def _match_image(self, grey: np.ndarray) -> Matches:
        """From the frame to an image that is not kept."""
        self._networks.extract(self._spare, grey)
        return self._networks.match(self._frame.view, self._spare)

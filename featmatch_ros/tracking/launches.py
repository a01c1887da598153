"""Decides which launches a frame needs, whatever the backend. An ordinary frame needs one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Backend, Completed, Outcome, RightImage
from featmatch_ros.tracking.corners import has_texture
from featmatch_ros.tracking.guide import Guide, KnownMotion, is_rolled, match_unrolled, reversed_matches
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
        first_try = first_try or self.run(source, Guide(matches))
        if first_try.located >= tuning.enough * count or not (motion := self._known_motion(source)):
            return first_try
        second_try = self.run(source, Guide(matches, motion))
        return second_try if second_try.located > first_try.located + tuning.gain * count else first_try

    def _known_motion(self, source: TrackedFrame) -> KnownMotion | None:
        """The gyro's rotation or else the prediction's, and the prediction's translation."""
        camera = self.stream.camera
        if camera is None:
            return None
        rotation = rotation_between(source.attitude, self.frame.attitude)
        adds_to_gyro = rotation is None or source.tracks.depths.any()
        predict = self.predict if source is self.stream.previous and adds_to_gyro else None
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
            self._guide = Guide(matchings[0])
            stream.movers = stream.movers.carried_into(
                frame, frame.seconds_since(previous), stream.config.movers
            )
        else:
            self._guide = Guide(Matches.none(networks.features(frame.view, descriptors)))
        launches.backend.start(stream, previous, frame, self._guide, launches.right)

    def finish(self) -> tuple[Matches, Completed, Matches | None]:
        """The matches from the previous frame, the frame's tracks, and the matches to the right image."""
        launches, stream, frame = self._launches, self._stream, self._frame
        matches = self._guide.matches
        if launches.right:  # further matching would overwrite them on a GPU
            launches.right = launches.right._replace(guide=Guide(launches.right.guide.matches))
        outcome = launches.backend.finish()
        if stream.previous:
            outcome = self._follow_and_recover(stream.previous, matches, outcome)
        if not frame.tracks.size and not has_texture(frame.grey, stream.config.seeding):
            outcome = launches.run(None, None)  # the extractor finds keypoints even in a dark camera's noise
        completed = outcome.completed
        stream.next_id += completed.ids_used
        if self.right_picture and not launches.right:
            frame.tracks = completed.tracks
            launches.right = self._unrolled_right(self.right_picture)
            completed = launches.run(None, None).completed
        return matches, completed, launches.right.guide.matches if launches.right else None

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

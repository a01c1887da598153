"""One frame's launches and the networks' part in them, whatever the backend. An ordinary frame has one."""

import numpy as np

from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.backend import Completed, Outcome, RightImage
from featmatch_ros.tracking.copies import sure_in_stereo, sure_in_time
from featmatch_ros.tracking.corners import has_texture, looks_like_noise
from featmatch_ros.tracking.guide import (
    BY_FLOW,
    Guide,
    KnownMotion,
    is_rolled,
    match_unrolled,
    matches_between,
    reversed_matches,
)
from featmatch_ros.tracking.launches import Launches
from featmatch_ros.tracking.look_alikes import keep_disparities
from featmatch_ros.tracking.state import NO_TRACKS, Followed, Picture, TrackedFrame


class FrameTracking:
    """Making one starts the frame's first launch, and `finish` adds any others.

    `spare` is a view for an image that is not kept. `descriptors` is for the matches of `networks_guide`.
    """

    def __init__(
        self, networks: Networks, launches: Launches, right: Picture | None, spare: View, descriptors: bool
    ) -> None:
        self._networks = networks
        self._launches = launches
        self._spare = spare
        self._descriptors = descriptors
        self._stream = stream = launches.stream
        self._frame = frame = launches.frame
        self._guide: Guide | None = None
        self.right = right
        if right and not stream.is_right_rolled:
            launches.right = RightImage(right, BY_FLOW)
        self._is_by_flow = False
        if previous := stream.previous:
            interval = frame.seconds_since(previous)
            stream.movers = stream.movers.carried_into(frame, interval, stream.config.movers)
            self._is_by_flow = stream.choice.tries_flow(previous.tracks) and not stream.recovery.frames
        guide = BY_FLOW if self._is_by_flow else self.networks_guide()
        launches.backend.start(stream, previous, frame, guide, launches.right)

    @property
    def uses_networks(self) -> bool:
        """Whether they have been started on this frame."""
        return self._guide is not None

    def networks_guide(self) -> Guide:
        """The matches from the previous frame. The first call starts the networks on them."""
        networks, previous = self._networks, self._stream.previous
        if self._guide is None and previous:
            pair = previous.extracted(networks), self._frame.extracted(networks)
            self._guide = Guide(networks.start_match(*pair, self._descriptors))
        elif self._guide is None:
            features = networks.features(self._frame.extracted(networks), self._descriptors)
            self._guide = Guide(Matches.none(features))
        return self._guide

    def wait(self) -> Outcome:
        """For the first launch. A frame that gets no tracks ends with this."""
        if self._guide:
            _ = self._guide.matches  # fetched before further matching overwrites them on a GPU
        return self._launches.backend.finish()

    def finish(self, outcome: Outcome, is_repeat: bool) -> tuple[Completed, Matches | None]:
        """From that `outcome`: the frame's tracks, and the matches to the right image if they were needed."""
        launches, stream, frame = self._launches, self._stream, self._frame
        previous = stream.previous
        if previous and self._is_by_flow and is_repeat:
            in_place = matches_between(previous.tracks.points, previous.tracks.points, previous.view.size)
            outcome = launches.run(previous, Guide(in_place, is_repeat=True))
            self._take(previous, outcome.followed)
        elif previous and self._is_by_flow and self._accepts(previous, outcome.followed):
            self._take(previous, outcome.followed)
        else:
            if self._is_by_flow:
                outcome = launches.run(previous, self.networks_guide())
            matches = self.networks_guide().matches
            if previous:
                outcome = self._follow_and_recover(previous, matches, outcome)
            if self._shows_nothing(previous, matches):
                frame.tracks = NO_TRACKS
                outcome = launches.run(None, None)
        completed = outcome.completed
        stream.next_id += completed.ids_used
        if not self.right or self._accepts_stereo(completed, is_repeat):
            return completed, None
        frame.tracks = completed.tracks
        launches.right = self._right_by_networks(self.right)
        completed = launches.run(None, None).completed
        if not self._keeps_disparities(completed) and (by_search := self._right_by_search(self.right)):
            launches.right = by_search
            completed = launches.run(None, None).completed
        stream.choice.note_stereo(self._in_right(completed))
        return completed, launches.right.guide.matches

    def _accepts(self, previous: TrackedFrame, followed: Followed) -> bool:
        return self._stream.choice.accepts(previous.tracks, followed, self._frame.seconds_since(previous))

    def _accepts_stereo(self, completed: Completed, is_repeat: bool) -> bool:
        """Flow needs the last frame's disparities to go on from, or it takes the nearest look-alike."""
        previous, stereo = self._stream.previous, completed.stereo
        if not (previous and stereo):
            return False
        has_gone_on = previous.right.size > 0 if is_repeat else bool(stereo.right.velocities.any())
        return has_gone_on and self._stream.choice.accepts_stereo(self._in_right(completed))

    def _keeps_disparities(self, completed: Completed) -> bool:
        assert completed.stereo
        previous, (has_right, right, _) = self._stream.previous, completed.stereo
        left, tuning = completed.tracks.select(has_right), self._stream.config.look_alikes
        return previous is not None and keep_disparities(
            left, right, self._frame.seconds_since(previous), tuning
        )

    def _in_right(self, completed: Completed) -> np.ndarray:
        """Which tracks [N] the right image has served: with a depth, if the pair is calibrated."""
        assert completed.stereo
        is_calibrated = self._stream.calibrated_rig is not None
        return completed.tracks.depths > 0 if is_calibrated else completed.stereo.has_right

    def _shows_nothing(self, previous: TrackedFrame | None, matches: Matches) -> bool:
        """Whether the frame is blank or mere noise. That has keypoints too, and a few align by chance."""
        frame, tuning = self._frame, self._stream.config.seeding
        if not frame.tracks.size and not has_texture(frame.picture, tuning):
            return True
        is_matched = len(matches) > tuning.noise_matches * len(matches.keypoints1)
        if is_matched or frame.tracks.size > tuning.noise_matches * self._stream.settings.max_tracks:
            return False
        return looks_like_noise(frame.grey, previous.grey if previous else None, tuning)

    def _take(self, previous: TrackedFrame, followed: Followed) -> None:
        """Give the frame the previous one's tracks, and those of a recent loss."""
        stream, frame = self._stream, self._frame
        frame.tracks, in_view, moving = followed
        stream.inertial.note(frame.tracks, frame.stamp_ns)
        stream.note_movers(moving, frame, frame.seconds_since(previous))
        if stream.recovery.frames:
            frame.tracks = stream.recovery.restore(frame.tracks, self._follow_held)
        stream.recovery.note_loss(previous, stream.keyframe, in_view - moving.size, frame.tracks.size)

    def _follow_and_recover(self, previous: TrackedFrame, matches: Matches, first_try: Outcome) -> Outcome:
        launches = self._launches
        best = self._best_matches(previous, matches)
        outcome = launches.follow(previous, best, first_try if best is matches else None)
        may_gain = bool(self._stream.recovery.frames)
        self._take(previous, outcome.followed)
        return launches.run(None, Guide(best)) if may_gain else outcome

    def _follow_held(self, held: TrackedFrame) -> Followed:
        networks = self._networks
        matches = self._best_matches(held, networks.match(held.extracted(networks), self._frame.view))
        return Launches(self._launches.backend, self._stream, self._frame).follow(held, matches).followed

    def _best_matches(self, source: TrackedFrame, matches: Matches) -> Matches:
        """These, or better ones: among copies at a first step, or once the gyro's roll is undone."""
        if source is self._stream.previous and not source.tracks.ages.any():
            tuning = self._stream.config.look_alikes
            sure = sure_in_time(source.picture, self._frame.picture, source.tracks.points, tuning)
            if sure and len(sure.starts):
                return matches_between(*sure, source.view.size)
        rotation = rotation_between(self._frame.attitude, source.attitude)
        if rotation is None or not is_rolled(rotation, self._stream.config.guiding):
            return matches
        unrolled = reversed_matches(match_unrolled(source.grey, rotation, self._match_image))
        return max(matches, unrolled, key=lambda each: each.scores.sum())

    def _right_by_search(self, picture: Picture) -> RightImage | None:
        """None unless the pair is calibrated, and the texture repeats."""
        stream, frame = self._stream, self._frame
        if not (stream.camera and stream.right_camera and stream.left_from_right is not None):
            return None
        right_from_left = inverse(stream.left_from_right)
        rig = KnownMotion(stream.camera, stream.right_camera, right_from_left[:3, :3], right_from_left[:3, 3])
        sure = sure_in_stereo(frame.picture, picture, frame.tracks.points, rig, stream.config.look_alikes)
        if sure is None:
            return None
        stream.stereo_check.is_repeating = not len(sure.starts)
        return RightImage(picture, Guide(matches_between(*sure, picture.size)))

    def _right_by_networks(self, picture: Picture) -> RightImage:
        """A right camera that is rolled against the left has its image turned upright for them."""
        stream = self._stream
        if not stream.is_right_rolled:
            return RightImage(picture, Guide(self._match_image(picture.grey)))
        assert stream.camera and stream.right_camera and stream.left_from_right is not None
        motion = KnownMotion(stream.camera, stream.right_camera, stream.left_from_right[:3, :3].T)
        matches = match_unrolled(picture.grey, motion.rotation, self._match_image)
        return RightImage(picture, Guide(matches, motion))

    def _match_image(self, grey: np.ndarray) -> Matches:
        """From the frame to an image that is not kept."""
        view = self._frame.extracted(self._networks)
        self._networks.extract(self._spare, grey)
        return self._networks.match(view, self._spare)

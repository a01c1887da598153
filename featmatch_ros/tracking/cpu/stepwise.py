"""Tracks any frame, a step at a time, with the host deciding in between."""

from dataclasses import dataclass

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.cpu.follow import Followed, follow
from featmatch_ros.tracking.cpu.seed import has_texture
from featmatch_ros.tracking.cpu.steps import Steps
from featmatch_ros.tracking.cpu.stereo import match_stereo, with_velocities
from featmatch_ros.tracking.keyframe import overlap_between
from featmatch_ros.tracking.movers import moving_together
from featmatch_ros.tracking.rotation import is_rolled, match_unrolled, reversed_matches
from featmatch_ros.tracking.state import Picture, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Outcome, Stream


@dataclass
class Stepwise:
    """The tracking of one frame. `spare` is a view for an image that is not kept."""

    networks: Networks
    steps: Steps
    stream: Stream
    frame: TrackedFrame
    spare: View

    def track(self, matches: Matches, right: np.ndarray | None) -> Outcome:
        """Give the frame its tracks. `matches` lead to it from the previous one."""
        stream = self.stream
        guide = matches
        if stream.previous:
            guide = self._guide(stream.previous, matches)
            self._follow_tracks(stream.previous, guide)
        self._seed_tracks(guide)
        overlap = overlap_between(self.frame, stream.keyframe, stream.keyframing)
        if right is None:
            return Outcome(overlap, np.zeros(self.frame.tracks.size, bool), None)
        return Outcome(overlap, *self._measure_stereo(right))

    def _match_image(self, grey: np.ndarray) -> Matches:
        """From the frame to an image that is not kept."""
        self.networks.extract(self.spare, grey)
        return self.networks.match(self.frame.view, self.spare)

    def _guide(self, source: TrackedFrame, matches: Matches) -> Matches:
        """The matches that guide the tracks: these, or better ones once the gyro's roll is undone."""
        rotation = rotation_between(self.frame.attitude, source.attitude)
        if rotation is None or not is_rolled(rotation):
            return matches
        unrolled = reversed_matches(match_unrolled(source.grey, rotation, self._match_image))
        return max(matches, unrolled, key=lambda each: each.scores.sum())

    def _follow(self, source: TrackedFrame, guide: Matches | None = None) -> Followed:
        if guide is None:
            guide = self._guide(source, self.networks.match(source.view, self.frame.view))
        threshold = self.networks.settings.outlier_threshold
        return follow(self.steps, source, self.frame, guide, self.stream.camera, threshold)

    def _follow_tracks(self, previous: TrackedFrame, guide: Matches) -> None:
        """Carry the previous frame's tracks over, and those of a recent loss."""
        stream, frame = self.stream, self.frame
        followed = self._follow(previous, guide)
        stream.inertial.note(followed.tracks, frame.stamp_ns)
        interval = frame.seconds_since(previous)
        moving = moving_together(followed, frame, interval, stream.moving)
        stream.note_movers(stream.movers.carried_into(frame, interval, stream.moving), moving)
        frame.tracks = stream.recovery.restore(followed.tracks, self._follow)
        stream.recovery.note_loss(
            previous, stream.keyframe, followed.in_view - moving.size, frame.tracks.size
        )

    def _seed_tracks(self, guide: Matches) -> None:
        """End the tracks that crowd older ones, and fill the budget with new ones."""
        stream, frame = self.stream, self.frame
        if not frame.tracks.size and not has_texture(frame.grey):
            return  # the extractor finds keypoints even in a dark camera's noise
        seeds = self.steps.seed(frame, guide, stream.movers.points, self.networks.settings.max_tracks)
        new = TrackState.new(stream.next_id, seeds.points, stream.camera)
        stream.next_id += new.size
        frame.tracks = frame.tracks.select(seeds.kept).joined(new.with_rays())

    def _measure_stereo(self, right: np.ndarray) -> tuple[np.ndarray, Matches, np.ndarray]:
        """Give the tracks their right positions and depths. Returns which have those, and their guide."""
        stream, frame = self.stream, self.frame
        stereo = match_stereo(
            self.steps,
            frame,
            Picture(right, self.spare.slot),
            self._match_image,
            (stream.camera, stream.right_camera),
            stream.left_from_right,
            self.networks.settings.epipolar_threshold,
        )
        frame.right = with_velocities(stereo.right.select(stereo.found), frame, stream.previous)
        frame.tracks = frame.tracks._replace(depths=stereo.depths)
        return stereo.found, stereo.matches, stereo.candidates

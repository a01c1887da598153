"""What becomes of a frame that a tracker has taken in: it is started at once, and finished later."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.tracking.backend import Backend, Stereo
from featmatch_ros.tracking.frame_tracking import FrameTracking
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.inputs import Images
from featmatch_ros.tracking.launches import Launches, Predictor
from featmatch_ros.tracking.movers import NO_MOVERS
from featmatch_ros.tracking.outputs import measure_depth, only, tracks_of
from featmatch_ros.tracking.refine import start_refining
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame
from featmatch_ros.tracking.stream import Stream
from featmatch_ros.tracking.tracks import Tracks, ViewFault

log = logging.getLogger(__name__)

Collected = tuple[Matches | None, Tracks | None]


@dataclass
class FrameWork:
    """Either start gives the call that finishes the `frame`, and makes it the `stream`'s latest."""

    networks: Networks
    backend: Backend
    stream: Stream
    frame: TrackedFrame
    spare: View  # for an image that is not kept
    descriptors: bool  # whether its matches are to have them

    def start_matching(self) -> Callable[[], Collected]:
        """Matches alone. All tracks end."""
        stream, networks, frame = self.stream, self.networks, self.frame
        last, view = stream.lit or stream.previous, frame.extracted(networks)
        if last:
            matching = networks.start_match(last.extracted(networks), view, self.descriptors)
            matched = self._refine(last, Guide(matching))
        else:
            matched = partial(self._match, None)

        def finish() -> Collected:
            stream.inertial.compare()
            matches = matched()
            self._is_lit()
            if any(held.tracks.size for held in stream.held_frames()):
                stream.restart()
            if last:
                stream.fixed.watch_matches(last, frame, matches)
            stream.lit = stream.lit_depth = None
            stream.previous = frame
            return matches, None

        return finish

    def start_tracking(
        self, images: Images, matches: bool, predict: Predictor | None
    ) -> tuple[Callable[[], Collected], bool]:
        """Tracks, and `matches` on request. It also says whether the networks have been started."""
        stream, frame = self.stream, self.frame
        right = None if images.right is None else self.backend.picture(images.right)
        stream.inertial.advance(stream.previous, frame)
        launches = Launches(self.backend, stream, frame, predict=predict)
        tracking = FrameTracking(self.networks, launches, right, self.spare, self.descriptors)
        stream.inertial.cut_window(stream.previous, frame)
        matched: Callable[[], Matches] | None = None
        if matches and stream.reference is stream.previous:
            matched = self._refine(stream.previous, tracking.networks_guide())
        elif matches:
            matched = partial(self._match, stream.reference)
        return partial(self._finish_tracking, tracking, matched, images.depth), tracking.uses_networks

    def _finish_tracking(
        self, tracking: FrameTracking, matched: Callable[[], Matches] | None, depth: np.ndarray | None
    ) -> Collected:
        stream, frame = self.stream, self.frame
        if tracking.right:  # a GPU works meanwhile
            stream.stereo_check.watch(frame.picture, tracking.right)
        stream.inertial.compare()
        is_repeat = stream.previous is not None and is_same(stream.previous.grey, frame.grey)
        outcome = tracking.wait()
        if self._is_lit() and stream.previous:
            matches = matched() if matched else None
            stream.lit, stream.lit_depth = frame, None if depth is None else depth.copy()
            return matches, tracks_of(stream, frame, None, matches, False, ViewFault.LIT)
        (frame.tracks, _, overlap, stereo), right_matches = tracking.finish(outcome, is_repeat)
        matches = matched() if matched else None
        stereo = self._trusted(stereo, right_matches)
        frame.right = stereo.right if stereo else NO_TRACKS
        measure_depth(stream, frame, depth)
        stream.remember(frame, overlap)
        is_scene = stream.fixed.judge(
            frame, stream.camera, stream.inertial.samples, depth is not None, is_repeat
        )
        if is_scene is None:
            tracks = tracks_of(stream, frame, stereo, matches, is_repeat)
            stream.note_creep(frame)
            return matches, tracks
        tracks = tracks_of(stream, *only(is_scene, frame, stereo), matches, is_repeat, ViewFault.FIXED)
        stream.inertial.note(frame.tracks.select(is_scene), frame.stamp_ns)  # the rest would blame the gyro
        stream.end(stream.fixed.ended)
        if stream.fixed.is_contradicted(frame):  # what has moved against those may well be the scene
            stream.movers = NO_MOVERS
        return matches, tracks

    def _is_lit(self) -> bool:
        """Whether an emitter that alternates has lit it. Each frame must be asked about once."""
        tuning, picture = self.stream.config.emitter, self.frame.picture
        is_large = min(self.frame.view.size) >= tuning.min_side
        return is_large and self.stream.emitter.is_lit(self.backend.look(picture, tuning), picture)

    def _match(self, source: TrackedFrame | None) -> Matches:
        networks = self.networks
        view = self.frame.extracted(networks)
        if source is None:
            return Matches.none(networks.features(view, self.descriptors))
        return self._refine(
            source, Guide(networks.match(source.extracted(networks), view, self.descriptors))
        )()

    def _refine(self, source: TrackedFrame | None, guide: Guide) -> Callable[[], Matches]:
        """The matches as users get them. Tracks are guided by the keypoints, whatever `refine_matches` is."""
        if source is None:
            return lambda: guide.matches
        stream, frame = self.stream, self.frame
        pictures = source.picture, frame.picture
        return start_refining(self.backend, stream.config, stream.settings, pictures, frame.view.size, guide)

    def _trusted(self, stereo: Stereo | None, matches: Matches | None) -> Stereo | None:
        """What the right camera sees, unless it has a fault. Then the frame loses its depths too."""
        stream, frame = self.stream, self.frame
        reported, stream.stereo_fault = stream.stereo_fault, None
        if stereo:
            cameras = stream.camera, stream.right_camera
            rig = None if matches is None else stream.left_from_right
            stream.stereo_fault = stream.stereo_check.fault(matches, frame.tracks.depths, cameras, rig)
        if not stream.stereo_fault:
            return stereo
        if stream.stereo_fault != reported:
            log.warning("%s", stream.stereo_fault.value)
        frame.tracks = frame.tracks._replace(depths=np.zeros(frame.tracks.size))
        return None

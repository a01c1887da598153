"""Tracks an ordinary frame on the GPU in one launch, queued behind its matching.

The state stays the host's. It goes along with the request while the GPU runs the networks, and nothing in
it changes until the result is accepted. So a frame that turns out to need a decision of the host's, such
as the gyro's second try, can still be tracked by `Stepwise`, with the same kernels.
"""

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.runtime.gpu.matcher import PendingMatch
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.cpu.follow import ENOUGH
from featmatch_ros.tracking.cpu.seed import cell_side, seed_spacing
from featmatch_ros.tracking.cuda import requests as cuda_structs
from featmatch_ros.tracking.cuda.frame_graph import image_of
from featmatch_ros.tracking.cuda.graphs import TrackingGraphs
from featmatch_ros.tracking.cuda.requests import has_kernel, lens_of, tracks_in
from featmatch_ros.tracking.cuda.structs import CAPACITY
from featmatch_ros.tracking.keyframe import Overlap
from featmatch_ros.tracking.rotation import is_rolled
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame, TrackState
from featmatch_ros.tracking.stream import Outcome, Stream


def is_steady(stream: Stream, stereo: bool) -> bool:
    """Whether the next frame is likely to be ordinary: it has tracks to follow, and no loss to recover."""
    if not stream.previous or not stream.previous.tracks.size or stream.recovery.frames:
        return False
    if stereo and stream.left_from_right is not None and is_rolled(stream.left_from_right):
        return False
    return has_kernel(stream.camera) and has_kernel(stream.right_camera)


def is_ordinary(previous: TrackedFrame, frame: TrackedFrame) -> bool:
    """Whether a frame of a steady stream is not rolled."""
    rotation = rotation_between(previous.attitude, frame.attitude)
    return rotation is None or not is_rolled(rotation)


def _addresses(pending: PendingMatch) -> tuple[int, int]:
    return pending.matches.address, pending.scores.address


def _write_sightings(sightings: np.ndarray, ids: np.ndarray, keyframe: TrackState, right: TrackState) -> None:
    """Where the tracks with these ids were in the keyframe, and in the previous right image."""
    sightings[: len(ids)].view(np.float32).fill(np.nan)
    _, rows, others = np.intersect1d(ids, keyframe.ids, assume_unique=True, return_indices=True)
    sightings["in_keyframe"][rows] = keyframe.points[others]
    if right.size:
        _, rows, others = np.intersect1d(ids, right.ids, assume_unique=True, return_indices=True)
        sightings["in_right"][rows] = right.points[others]
        sightings["in_right_normalised"][rows] = right.normalised[others]


class OneLaunch:
    """Making one queues the frame's matching and tracking. `right` has the right image's features."""

    def __init__(
        self,
        networks: Networks,
        graphs: TrackingGraphs,
        stream: Stream,
        frame: TrackedFrame,
        right: View | None,
    ) -> None:
        assert stream.previous
        self._networks = networks
        self._graph = graphs.frame
        self._stream = stream
        self._previous = stream.previous
        self._frame = frame
        self._right = right
        pairs = [(self._previous.view, frame.view)]
        if right:
            pairs.append((frame.view, right))
        self._pending = networks.start_matches(pairs)
        self._interval = frame.seconds_since(self._previous)
        self._rotation = rotation_between(self._previous.attitude, frame.attitude)
        self._movers = stream.movers.carried_into(frame, self._interval, stream.moving)
        self._start_tracking(graphs)

    def _start_tracking(self, graphs: TrackingGraphs) -> None:
        stream, previous, view = self._stream, self._previous, self._frame.view
        settings = self._networks.settings
        request = self._graph.request
        movers = self._movers.points[-CAPACITY:]
        request["movers"][: len(movers)] = movers
        cuda_structs.write_tracks(request["tracks"], previous.tracks)
        in_keyframe = stream.keyframe.tracks if stream.keyframe else NO_TRACKS
        _write_sightings(request["sightings"], previous.tracks.ids, in_keyframe, previous.right)
        self._graph.start(
            stereo=self._right is not None,
            before=image_of(previous.view.slot),
            after=image_of(view.slot),
            in_time=_addresses(self._pending[0]),
            mask=graphs.mask(view.mask, view.slot),
            half_size=graphs.half_size(self._frame.grey),
            first_id=stream.next_id,
            lens=lens_of(stream.camera),
            track_count=previous.tracks.size,
            mover_count=len(movers),
            budget=settings.max_tracks,
            interval=self._interval,
            match_threshold=settings.match_threshold,
            outlier_threshold=settings.outlier_threshold,
            cell=cell_side(view.size, settings.max_tracks),
            spacing=seed_spacing(view.size, settings.max_tracks, cuda_structs.ORACLE.seeding),
            **cuda_structs.rotation_members(self._rotation),
            **self._stereo_members(),
        )

    def _stereo_members(self) -> dict[str, object]:
        if self._right is None:
            return {}
        rig = self._stream.left_from_right
        right_from_left = np.eye(4) if rig is None else np.linalg.inv(rig)
        return {
            "right": image_of(self._right.slot),
            "in_stereo": _addresses(self._pending[1]),
            "right_lens": lens_of(self._stream.right_camera),
            "rig_rotation": right_from_left[:3, :3],
            "rig_translation": right_from_left[:3, 3],
            "epipolar_threshold": self._networks.settings.epipolar_threshold,
        }

    def matches(self, descriptors: bool) -> Matches:
        """From the previous frame to this one. The GPU goes on tracking meanwhile."""
        return self._networks.finish_match(
            self._previous.view, self._frame.view, self._pending[0], descriptors
        )

    def finish(self) -> Outcome | None:
        """Give the frame its tracks. None, with nothing changed, if it must be tracked step by step."""
        stream, frame, graph = self._stream, self._frame, self._graph
        right_matches = None
        if self._right:
            right_matches = self._networks.finish_match(frame.view, self._right, self._pending[1])
        counts = graph.wait()
        needs_gyro = self._rotation is not None and counts.located < ENOUGH * self._previous.tracks.size
        if needs_gyro or not counts.passed or is_same(self._previous.grey, frame.grey):
            return None

        rows = graph.rows("tracks", counts.tracks)
        frame.tracks = tracks_in(rows)
        stream.next_id += counts.seeds
        stream.inertial.note(tracks_in(rows[: counts.kept]), frame.stamp_ns)
        moving = tracks_in(graph.rows("movers", counts.movers)) if counts.movers else NO_TRACKS
        stream.note_movers(self._movers, moving)
        stream.recovery.note_loss(
            self._previous, stream.keyframe, counts.in_view - counts.movers, counts.passed
        )
        has_right = np.zeros(counts.tracks, bool)
        if self._right:
            has_right[:] = graph.result["has_right"][: counts.tracks]
            frame.right = tracks_in(graph.rows("right", counts.right))
        return Outcome(Overlap(counts.shared, counts.travelled), has_right, right_matches)

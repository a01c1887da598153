"""From a tracked frame to the `Tracks` that users get."""

from dataclasses import replace

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.tracking.backend import Stereo
from featmatch_ros.tracking.emitter import carried_depths
from featmatch_ros.tracking.state import NO_TRACKS, TrackedFrame
from featmatch_ros.tracking.stream import Stream
from featmatch_ros.tracking.tracks import Tracks, ViewFault


def measure_depth(stream: Stream, frame: TrackedFrame, depth: np.ndarray | None) -> None:
    """Fill in from a depth image the depths that stereo has not given, and then from a lit frame's."""

    def fill(depths: np.ndarray) -> None:
        known = frame.tracks.depths
        frame.tracks = frame.tracks._replace(depths=np.where(known > 0, known, depths))

    if depth is not None:
        fill(sample_depth(depth, frame.tracks.points))
    if stream.lit and stream.lit_depth is not None and stream.previous and stream.camera:
        fill(carried_depths(stream.lit_depth, stream.lit.stamp_ns, stream.previous, frame, stream.camera))


def only(kept: np.ndarray, frame: TrackedFrame, stereo: Stereo | None) -> tuple[TrackedFrame, Stereo | None]:
    """Copies of a frame and its stereo with the tracks that are `kept` [N]."""
    if stereo:
        right = stereo.right.select(kept[stereo.has_right])
        stereo = Stereo(stereo.has_right[kept], right, stereo.candidates[kept])
    tracks = frame.tracks.select(kept)
    return replace(frame, tracks=tracks, right=stereo.right if stereo else NO_TRACKS), stereo


def tracks_of(
    stream: Stream,
    frame: TrackedFrame,
    stereo: Stereo | None,
    matches: Matches | None,
    is_repeat: bool,
    view_fault: ViewFault | None = None,
) -> Tracks:
    """Nothing in it is shared with the tracker's state."""
    tracks, inertial = frame.tracks, stream.inertial
    samples, rig = inertial.samples, stream.calibrated_rig
    has_right = stereo.has_right if stereo else np.zeros(tracks.size, bool)
    return Tracks(
        points=tracks.points.astype(np.float32),
        velocities=tracks.velocities.astype(np.float32),
        undistorted=tracks.normalised.astype(np.float32),
        undistorted_velocities=tracks.normalised_velocities.astype(np.float32),
        ids=tracks.ids.astype(np.uint32),
        ages=tracks.ages.astype(np.uint32),
        has_right=has_right,
        right=frame.right.observations(has_right),
        has_depth=tracks.depths > 0,
        depths=tracks.depths.astype(np.float32),
        stamp_ns=frame.stamp_ns,
        is_keyframe=stream.keyframe is not None and frame.view is stream.keyframe.view,
        reset_count=stream.reset_count,
        focal_length=stream.camera.focal_length if stream.camera else 0.0,
        left_from_right=None if rig is None else rig.copy(),
        matches=matches,
        imu=samples and samples.copy(),
        imu_window=inertial.window,
        imu_health=inertial.health,
        stereo_fault=stream.stereo_fault,
        is_repeat=is_repeat,
        view_fault=view_fault,
        right_candidates=stereo.candidates if stereo and rig is not None else None,
    )

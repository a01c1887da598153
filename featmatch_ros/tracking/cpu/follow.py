"""Carries a frame's tracks into another image: locates them, rejects outliers, and picks out objects."""

import numpy as np

from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.sensors.gyro import rotation_between
from featmatch_ros.tracking.config import MoverTuning, TrackerConfig
from featmatch_ros.tracking.cpu.crowding import count_alike, count_near
from featmatch_ros.tracking.cpu.flow import flow
from featmatch_ros.tracking.cpu.locate import Located, locate
from featmatch_ros.tracking.cpu.reject import reject
from featmatch_ros.tracking.guide import BY_FLOW, NO_WARP, Guide, Hints
from featmatch_ros.tracking.state import (
    NO_TRACKS,
    Followed,
    Motion,
    Picture,
    TrackedFrame,
    TrackState,
    ideal_pixels,
    normalise,
)
from featmatch_ros.tracking.stream import Stream


def find(
    before: Picture,
    after: Picture,
    tracks: TrackState,
    guide: Guide,
    guesses: np.ndarray,
    config: TrackerConfig,
    check_edges: bool = False,
) -> Located:
    """Where the tracks of one image are in another. Nothing is looked for in one without keypoints.

    `guesses` [N, 2] are the offsets from which optical flow sets out; NaN where there is none.
    """
    points = tracks.points
    if guide.is_repeat or not tracks.size or (guide is not BY_FLOW and not len(guide.matches.keypoints1)):
        return Located.in_place(points, found=guide.is_repeat)
    if guide is BY_FLOW:
        hints = Hints(points, NO_WARP, *flow(before, after, points, guesses, config.flow))
    else:
        hints = guide.hints(tracks, config.guiding)
    return locate(before, after, points, hints, check_edges, config)


def judge(
    stream: Stream,
    tracks: TrackState,
    located: Located,
    source: TrackedFrame,
    target: TrackedFrame,
    movers: np.ndarray,
) -> Followed:
    """Sort the source's `tracks`, which have been located in the target, by how they move.

    `movers` [M, 2] are the remembered points of objects.
    """
    camera, config = stream.camera, stream.config
    points, in_view = located.points, np.count_nonzero(located.in_view)
    normalised = tracks.normalised if points is tracks.points else normalise(camera, points)
    found = located.found & np.isfinite(normalised[:, 0])
    if target.view.mask is not None:
        x, y = np.rint(points[found]).astype(int).T
        found[found] = target.view.mask[y, x]
    ideal = ideal_pixels(camera, points, normalised)
    if np.count_nonzero(found) < min(MIN_POINTS, config.rejecting.chance * in_view):
        found[:] = False  # too few to check one another, and no more than align by chance
    passed = found.copy()
    rotation = rotation_between(source.attitude, target.attitude)
    motion = Motion(ideal[found], tracks.history[found], tracks.ages[found], tracks.depths[found], rotation)
    passed[found] = reject(motion, camera, stream.settings.outlier_threshold, config)

    interval = target.seconds_since(source)
    moved = TrackState(
        ids=tracks.ids,
        ages=tracks.ages + 1,
        points=points,
        velocities=(points - tracks.points) / interval,
        normalised=normalised,
        normalised_velocities=(normalised - tracks.normalised) / interval,
        history=np.concatenate([ideal[:, None], tracks.history[:, :-1]], 1),
        depths=np.zeros(tracks.size),
    )
    moving = NO_TRACKS
    if np.count_nonzero(passed) >= MIN_POINTS:  # or the scene is unknown
        moving = _moving_together(moved.select(found & ~passed), movers, target, interval, config.movers)
    return Followed(moved.select(passed), int(in_view), moving)


def _moving_together(
    rejected: TrackState, movers: np.ndarray, frame: TrackedFrame, interval: float, tuning: MoverTuning
) -> TrackState:
    """Those of the rejected tracks that belong to an object. They have moved for `interval` seconds.

    A known object gets few new tracks, too few to be one another's companions. So for a track that fails its
    first check, the `movers` around it count as well.
    """
    if rejected.size + len(movers) <= tuning.companions or not rejected.size:
        return NO_TRACKS
    reach = tuning.reach * np.hypot(*frame.view.size)
    companions = count_alike(rejected.points, rejected.velocities * interval, reach, tuning.alike)
    companions += count_near(rejected.points, movers, reach) * (rejected.ages == 1)
    return rejected.select(companions >= tuning.companions)

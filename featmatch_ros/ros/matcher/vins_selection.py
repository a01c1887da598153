"""Which tracks a VINS estimator gets, under which ids, and when it must restart. It needs no ROS."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.tracking.tracks import Tracks

# Ids travel as float32, which is exact below 2^24. Tracks' ids take the lower half, aliases the upper.
ID_RANGE = 1 << 23
MAX_PAUSE = SECOND  # VINS-Mono's own tracker restarts it after as long
MIN_PAIRED = 20  # with fewer stereo points than this, VINS needs the others too
GROSS_ERROR = 8.0  # pixels. Stereo's own noise seldom moves a reprojection this far
MIN_INLIER_SHARE = 0.8  # with less, the scene cannot be told from what moves in it
EARLY_SHARE = 0.25  # of the period, by which a frame may come early and still be sent


class VinsCloud(NamedTuple):
    """A row for each observation: all of camera 0, and then those of camera 1."""

    ids: np.ndarray
    cameras: np.ndarray
    pixels: np.ndarray  # [N, 2]
    undistorted: np.ndarray  # [N, 2], normalised coordinates
    velocities: np.ndarray  # [N, 2], of those, per second


def _wrong_depths(before: Tracks, now: Tracks) -> list[int]:
    """The ids of tracks that are far from where their earlier depth and the camera's motion put them.

    A stereo match on the wrong copy of a repeated pattern passes every epipolar test, and shows only here.
    """
    ids, rows0, rows1 = np.intersect1d(before.ids, now.ids, return_indices=True)
    has_depth = before.has_depth[rows0]
    if np.count_nonzero(has_depth) < MIN_PAIRED:
        return []
    rows0 = rows0[has_depth]
    points = rays(before.undistorted[rows0]).astype(float) * before.depths[rows0, None]
    seen = now.undistorted[rows1[has_depth]].astype(float)
    limit = GROSS_ERROR / now.focal_length
    solution = solve_pnp(points, seen, limit, iterations=100)
    if solution is None:
        return []
    moved = points @ solution.camera_from_points[:3, :3].T + solution.camera_from_points[:3, 3]
    inliers = np.linalg.norm(moved[:, :2] / moved[:, 2:].clip(1e-9) - seen, axis=1) < limit
    if inliers.mean() < MIN_INLIER_SHARE:
        return []
    return [int(track_id) for track_id in ids[has_depth][~inliers]]


def _cloud(tracks: Tracks, rows: np.ndarray, paired: np.ndarray, ids: np.ndarray) -> VinsCloud:
    right = tracks.right
    right_rows = rows[paired]
    return VinsCloud(
        ids=np.concatenate([ids, ids[paired]]),
        cameras=np.repeat([0, 1], [len(rows), len(right_rows)]),
        pixels=np.vstack([tracks.points[rows], right.points[right_rows]]),
        undistorted=np.vstack([tracks.undistorted[rows], right.undistorted[right_rows]]),
        velocities=np.vstack([tracks.undistorted_velocities[rows], right.undistorted_velocities[right_rows]]),
    )


class VinsSelector:
    """Turns one camera's stream of `Tracks` into clouds.

    `restart_due` says that the estimator must be restarted; whoever does so clears it. It starts out
    true, since the estimator may still hold the ids of an earlier run.
    """

    def __init__(self, stereo: bool) -> None:
        self._stereo = stereo
        self._next_alias = 0
        self._rate = 0.0
        self.reset()

    def reset(self) -> None:
        """Ids start anew."""
        self.restart_due = True
        self._reset_count: int | None = None
        self._last_stamp: int | None = None  # of the last frame that had tracks to send
        self._next_due: int | None = None
        self._sent: dict[int, int] = {}  # the last cloud's ids, by track id
        self._last_sent: Tracks | None = None
        self._highest_sent = -1  # of the track ids

    def select(self, tracks: Tracks, limit: int, rate: float = 0) -> VinsCloud | None:
        """The oldest `limit` tracks that are paired or seen twice, or None if this frame sends nothing.

        `rate` is the most clouds a second, by the stamps; 0 is no limit.
        """
        if self._stream_broke(tracks):
            self.reset()
            return None  # the restart travels on another topic, and this gives it a frame's start
        self._reset_count = tracks.reset_count
        if not tracks.calibrated or not tracks.ages.any():
            return None
        self._last_stamp = tracks.stamp_ns
        if not self._take_turn(tracks.stamp_ns, rate):
            return None
        paired = self._paired(tracks)
        if paired.any() and self._last_sent is not None:
            # Under a new id VINS triangulates such a track again, and never joins it to its wrong point.
            for track_id in _wrong_depths(self._last_sent, tracks):
                self._sent.pop(track_id, None)
        self._last_sent = tracks
        rows = np.flatnonzero(self._eligible(tracks, paired))[:limit]
        return _cloud(tracks, rows, paired[rows], self._cloud_ids(tracks.ids[rows].tolist()))

    def _paired(self, tracks: Tracks) -> np.ndarray:
        """Which tracks may have a camera 1. VINS puts a pair whose rays meet behind the cameras at 5 m."""
        if not self._stereo or tracks.left_from_right is None:
            return np.zeros(len(tracks), bool)
        return np.asarray(tracks.has_right & tracks.has_depth)

    def _eligible(self, tracks: Tracks, paired: np.ndarray) -> np.ndarray:
        """Which tracks may be sent. With stereo, one joins only in a frame where it is paired.

        Otherwise VINS triangulates it from its first two clouds, however little it has moved in them, and
        one such point at a wrong depth ruins a PnP that has no RANSAC. A paired track need not wait for its
        second frame: when the view changes fast, the newest may be all that join this cloud to the next.
        """
        seen_twice = tracks.ages > 0
        if np.count_nonzero(seen_twice & paired) < MIN_PAIRED:
            return np.asarray(paired | seen_twice)
        return np.asarray(paired | (seen_twice & np.isin(tracks.ids, list(self._sent))))

    def _stream_broke(self, tracks: Tracks) -> bool:
        if self._reset_count not in (None, tracks.reset_count):
            return True
        return self._last_stamp is not None and not 0 <= tracks.stamp_ns - self._last_stamp <= MAX_PAUSE

    def _take_turn(self, stamp: int, rate: float) -> bool:
        """Whether a cloud is due. Each one puts the next a whole period later, so the mean rate holds."""
        if rate != self._rate:
            self._rate = rate
            self._next_due = None
        if not rate:
            return True
        if self._next_due is not None and stamp < self._next_due:
            return False
        period = round(SECOND / rate)
        earliest = stamp + round((1 - EARLY_SHARE) * period)
        self._next_due = earliest if self._next_due is None else max(self._next_due + period, earliest)
        return True

    def _cloud_ids(self, track_ids: list[int]) -> np.ndarray:
        """VINS takes an id's observations for consecutive clouds, so a track that missed one gets an alias.

        Track ids rise, so one above all that were sent is new, and may travel as it is.
        """
        sent = {}
        for track_id in track_ids:
            if track_id in self._sent:
                sent[track_id] = self._sent[track_id]
            elif track_id > self._highest_sent:
                sent[track_id] = track_id % ID_RANGE
            else:
                sent[track_id] = ID_RANGE + self._next_alias
                self._next_alias = (self._next_alias + 1) % ID_RANGE
        self._sent = sent
        self._highest_sent = max(self._highest_sent, *track_ids)
        return np.array(list(sent.values()))

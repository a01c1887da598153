"""A frame's tracks, as the compiled code takes them."""

import math

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.se3 import inverse
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.landmarks import INVERSE_DEPTH, RAY_X, RAY_Y, TRUST, VARIANCE, Head, View
from featmatch_ros.tracking.tracks import Tracks

PNP_PIXELS, PNP_SAMPLES = 3.0, 100
_NO_STARTS = np.zeros((0, 4, 4))
_NO_POINTS = np.zeros((0, 2), np.float32)


def ranged_in(tracks: Tracks) -> int:
    """How many tracks may have a range."""
    if tracks.right_candidates is not None:
        return int(np.isfinite(tracks.right_candidates[:, 0]).sum())
    return int(np.count_nonzero(tracks.has_depth))


def shared_by(head: Head, ids: np.ndarray) -> int:
    """How many tracks have a landmark."""
    known = head.ids
    return int(np.count_nonzero(known.take(known.searchsorted(ids), mode="clip") == ids)) if len(known) else 0


def view_of(tracks: Tracks) -> View:
    """Tracks from a message have only those right matches that the tracker has accepted."""
    right, count = tracks.right_candidates, len(tracks.ids)
    if right is None and tracks.left_from_right is not None:
        right = np.where(tracks.has_right[:, None], tracks.right.undistorted, math.nan)
    left = tracks.undistorted
    fits = left.shape == (count, 2) and tracks.ids.shape == tracks.depths.shape == tracks.has_depth.shape
    if not fits or (right is not None and right.shape != left.shape):  # compiled code checks no bounds
        raise InputError("the tracks' arrays need an entry for each id")
    return View(
        tracks.ids.astype(np.uint32),
        left.astype(np.float32, "C"),
        _NO_POINTS if right is None else right.astype(np.float32, "C"),
        tracks.depths.astype(np.float32),
        tracks.has_depth.astype(bool),
        _NO_STARTS,
    )


def with_start(view: View, head: Head, config: OdometryConfig) -> View:
    """After a gap, a fit from the prediction may end in a wrong minimum. PnP needs no start."""
    _, tracks, known = np.intersect1d(view.ids, head.ids, return_indices=True)
    table, seen = head.landmarks[:, known], view.left[tracks]
    is_placed = (table[TRUST] >= 0) & (table[INVERSE_DEPTH] > 2 * np.sqrt(table[VARIANCE]))
    is_placed &= np.isfinite(seen).all(1)
    if np.count_nonzero(is_placed) < config.min_inliers / 2:
        return view
    table = table[:, is_placed]
    points = rays(table[[RAY_X, RAY_Y]].T) / table[INVERSE_DEPTH, :, None]
    found = solve_pnp(points, seen[is_placed], PNP_PIXELS / head.focal, PNP_SAMPLES)
    return view._replace(starts=np.array([inverse(found.camera_from_points)])) if found else view

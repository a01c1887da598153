"""Starts new tracks, and keeps the budget spread evenly over the image."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.config import SeedTuning
from featmatch_ros.tracking.corners import best_corners
from featmatch_ros.tracking.spacing import cell_side, clear_of, seed_spacing, spaced, uncrowded
from featmatch_ros.tracking.state import TrackedFrame


class Seeds(NamedTuple):
    """How a frame's budget is spent."""

    kept: np.ndarray  # indices of its tracks that are within the budget, and not crowded by an older one
    points: np.ndarray  # [N, 2], where new ones start


def _cells(points: np.ndarray, side: float) -> np.ndarray:
    """A number for each point's square."""
    columns, rows = (points / side).astype(int).T
    return np.asarray((rows << 20) + columns)


def _earlier_in_cell(cells: np.ndarray) -> np.ndarray:
    """How many earlier entries share each entry's cell."""
    order = np.argsort(cells, kind="stable")
    counts = np.empty(len(cells), int)
    counts[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return counts


def _candidates(
    frame: TrackedFrame, matches: Matches, budget: int, tuning: SeedTuning
) -> tuple[np.ndarray, np.ndarray]:
    """The keypoints, then corners if those are too few or too bunched to choose from; and their costs."""
    points = matches.keypoints1
    costs = np.linspace(0, 1, len(points))
    costs[matches.matches[:, 1]] -= matches.scores
    half_cell = cell_side(frame.view.size, budget) / 2
    if len(np.unique(_cells(points, half_cell))) >= tuning.enough_keypoints * budget:
        return points, costs
    corners = best_corners(frame.grey, half_cell, tuning.min_corner)
    if frame.view.mask is not None:
        x, y = corners.astype(int).T
        corners = corners[frame.view.mask[y, x] > 0]
    corner_costs = tuning.corner_cost + np.linspace(0, 1, len(corners))
    return np.vstack([points, corners]), np.concatenate([costs, corner_costs])


def _flow(points: np.ndarray, matches: Matches) -> np.ndarray:
    """Each candidate's motion [N, 2]: its match's, or else that of an affine fit to all matches."""
    matched = matches.matches[:, 1]
    known = matches.points1 - matches.points0
    homogeneous = rays(points)
    ends = homogeneous.take(matched, 0)
    _, affine = cv2.solve(ends.T @ ends, ends.T @ known, flags=cv2.DECOMP_SVD)
    flow = homogeneous @ affine
    flow[matched] = known
    return np.asarray(flow)


def _leaving(points: np.ndarray, matches: Matches, size: tuple[int, int], tuning: SeedTuning) -> np.ndarray:
    """From 1 for a candidate at the image's edge, to 0 for one that stays in view for `look_ahead` frames."""
    before = points - tuning.edge
    beyond = np.subtract(size, tuning.edge) - points
    flow = _flow(points, matches) if len(matches) else np.zeros(points.shape)
    frames = np.where(flow > 0, beyond, before) / np.abs(flow).clip(1e-6)
    frames[(before < 0) | (beyond < 0)] = 0
    return np.asarray(
        1 - np.log1p(np.minimum(*frames.T).clip(0, tuning.look_ahead)) / math.log1p(tuning.look_ahead)
    )


def _first_spaced(ranked: np.ndarray, count: int, spacing: float) -> np.ndarray:
    """The first `count` points that keep their distance. Batches spare most points the comparison."""
    chosen = ranked[:0]
    batch = count + 32
    for start in range(0, len(ranked), batch):
        merged = np.vstack([chosen, ranked[start : start + batch]])
        chosen = merged[spaced(merged, spacing)]
        if len(chosen) >= count:
            break
    return chosen[:count]


def seed(
    frame: TrackedFrame,
    tracks: np.ndarray,
    matches: Matches,
    movers: np.ndarray,
    budget: int,
    tuning: SeedTuning,
) -> Seeds:
    """Thins the frame's `tracks` [N, 2], oldest first, and fills the budget away from the points `movers`.

    An image in which the extractor sees nothing gets no new tracks.
    """
    size = frame.view.size
    side = cell_side(size, budget)
    spacing = seed_spacing(size, budget, tuning)
    kept = np.flatnonzero(uncrowded(tracks, tuning.crowded * spacing))[:budget]
    taken = tracks[kept]
    if len(taken) == budget or not len(matches.keypoints1):
        return Seeds(kept, taken[:0])
    points, costs = _candidates(frame, matches, budget, tuning)
    costs += tuning.leaving_cost * _leaving(points, matches, size, tuning)

    free = clear_of(taken, points, spacing) & clear_of(movers, points, tuning.mover_reach * side)
    order = np.flatnonzero(free)
    order = order[np.argsort(costs[order], kind="stable")]
    neighbours = _earlier_in_cell(_cells(np.vstack([taken, points[order]]), side))[len(taken) :]
    order = order[np.argsort(costs[order] + tuning.neighbour_cost * neighbours, kind="stable")]
    return Seeds(kept, _first_spaced(points[order], budget - len(taken), spacing))

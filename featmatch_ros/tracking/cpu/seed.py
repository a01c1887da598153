"""Starts new tracks, and keeps the budget spread evenly over the image."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.config import SeedTuning
from featmatch_ros.tracking.corners import best_corners
from featmatch_ros.tracking.cpu.crowding import count_near, first_spaced, uncrowded
from featmatch_ros.tracking.spacing import cell_side, seed_spacing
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


def _corners(frame: TrackedFrame, budget: int, tuning: SeedTuning) -> tuple[np.ndarray, np.ndarray]:
    """The best of each half-cell, outside the mask, and their costs."""
    corners = best_corners(frame.picture, cell_side(frame.view.size, budget) / 2, tuning.min_corner)
    if frame.view.mask is not None:
        x, y = corners.astype(int).T
        corners = corners[frame.view.mask[y, x] > 0]
    return corners, tuning.corner_cost + np.linspace(0, 1, len(corners))


def _affine_flow(points: np.ndarray, ends: np.ndarray, known: np.ndarray) -> np.ndarray:
    """At the points [N, 2], from an affine fit to the flow that is `known` at the `ends` [M, 2]."""
    homogeneous = rays(ends)
    _, affine = cv2.solve(homogeneous.T @ homogeneous, homogeneous.T @ known, flags=cv2.DECOMP_SVD)
    return np.asarray(rays(points) @ affine)


def _candidates(
    frame: TrackedFrame, matches: Matches, budget: int, tuning: SeedTuning
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The keypoints, then corners if those are too few or too bunched; their costs; and their flows."""
    points, matched = matches.keypoints1, matches.matches[:, 1]
    costs = np.linspace(0, 1, len(points))
    costs[matched] -= matches.scores
    half_cells = _cells(points, cell_side(frame.view.size, budget) / 2)
    if len(np.unique(half_cells)) < tuning.enough_keypoints * budget:
        corners, corner_costs = _corners(frame, budget, tuning)
        points, costs = np.vstack([points, corners]), np.concatenate([costs, corner_costs])
    known = matches.points1 - matches.points0
    flow = _affine_flow(points, points[matched], known)
    flow[matched] = known
    return points, costs, flow


def _leaving(points: np.ndarray, flow: np.ndarray, size: tuple[int, int], tuning: SeedTuning) -> np.ndarray:
    """From 1 for a candidate at the image's edge, to 0 for one that stays in view for `look_ahead` frames."""
    before = points - tuning.edge
    beyond = np.subtract(size, tuning.edge) - points
    frames = np.where(flow > 0, beyond, before) / np.abs(flow).clip(1e-6)
    frames[(before < 0) | (beyond < 0)] = 0
    return np.asarray(
        1 - np.log1p(np.minimum(*frames.T).clip(0, tuning.look_ahead)) / math.log1p(tuning.look_ahead)
    )


def seed(
    frame: TrackedFrame,
    tracks: np.ndarray,
    guide: Matches | np.ndarray,
    movers: np.ndarray,
    budget: int,
    tuning: SeedTuning,
) -> Seeds:
    """Thins the frame's `tracks` [N, 2], oldest first, and fills the budget away from the points `movers`.

    The `guide` is the networks' matches, or else the tracks' own flow [N, 2], and then all seeds are corners.
    An image in which the extractor sees nothing gets no new tracks.
    """
    size = frame.view.size
    side = cell_side(size, budget)
    spacing = seed_spacing(size, budget, tuning)
    kept = np.flatnonzero(uncrowded(tracks, tuning.crowded * spacing))[:budget]
    taken = tracks[kept]
    if len(taken) == budget or (isinstance(guide, Matches) and not len(guide.keypoints1)):
        return Seeds(kept, taken[:0])
    if isinstance(guide, Matches):
        points, costs, flow = _candidates(frame, guide, budget, tuning)
    else:
        points, costs = _corners(frame, budget, tuning)
        flow = _affine_flow(points, tracks, guide)
    costs += tuning.leaving_cost * _leaving(points, flow, size, tuning)

    near = count_near(points, taken, spacing) + count_near(points, movers, tuning.mover_reach * side)
    order = np.flatnonzero(near == 0)
    order = order[np.argsort(costs[order], kind="stable")]
    neighbours = _earlier_in_cell(_cells(np.vstack([taken, points[order]]), side))[len(taken) :]
    crowding = tuning.neighbour_cost if isinstance(guide, Matches) else tuning.flow_neighbour_cost
    order = order[np.argsort(costs[order] + crowding * neighbours, kind="stable")]
    return Seeds(kept, first_spaced(points[order], budget - len(taken), spacing))

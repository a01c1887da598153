"""A head's landmarks, and their pairing with a frame's tracks.

A track is aligned from image to image, so its error is a random walk, and its place in the keyframe defines
its landmark: a ray, and an inverse depth

    rho = mean + a . z + noise of its own

The latents z are in the filter's state. They hold what the depths' errors have in common, such as those of
the calibration and of the map's scale, at a cost that is linear in the landmarks.
"""

from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import quantile, zeros
from featmatch_ros.odometry.filter import LATENTS
from featmatch_ros.odometry.lie import inverse

# The rows of a table of landmarks. TRUST is 1 once it has proved still, 0 at first, and negative if it moves.
RAY_X, RAY_Y, INVERSE_DEPTH, VARIANCE, TRUST, IS_RANGED, LOADINGS = range(7)
LANDMARK_ROWS = LOADINGS + LATENTS
# The rows of a table of observations. A depth image counts as a right camera that measures disparity alone.
X, Y, RIGHT_X, RIGHT_Y, HAS_DISPARITY, HAS_RIGHT, PIXELS, IS_KNOWN = range(8)
OBSERVATION_ROWS = IS_KNOWN + 1

FLAT_FIELD = 2.5  # 1 + x^2 + y^2, beyond which the lens is a fisheye whose pixels grow with it
ABSURD = 1e3  # a normalised coordinate or an inverse depth that no camera gives
FIRST_INVERSE_DEPTH = 0.3  # of a map that one camera starts; it defines the map's unit


class Head(NamedTuple):
    """One camera or stereo pair, as the compiled code knows it."""

    number: int
    body_from_camera: np.ndarray  # [4, 4], metres
    left_from_right: np.ndarray  # [4, 4], metres, as calibrated
    is_stereo: bool
    focal: float
    noise: np.ndarray  # [3] pixels, as measured: of a track's step, and of a disparity along and across
    step: np.ndarray  # [4, 4]: its last located frame, in the keyframe of that time
    halves: np.ndarray  # the record that `compare_halves` keeps
    ids: np.ndarray  # [N] uint32, rising
    landmarks: np.ndarray  # [LANDMARK_ROWS, N], in its keyframe


class View(NamedTuple):
    """One frame's tracks."""

    ids: np.ndarray  # [N] uint32
    left: np.ndarray  # [N, 2] float32, normalised coordinates
    right: np.ndarray  # the same in the right camera; NaN or no rows where it has none
    depths: np.ndarray  # [N] float32, metres
    has_depth: np.ndarray  # [N] bool
    starts: np.ndarray  # [K, 4, 4]: poses in the keyframe that were found without the prediction


class Pairs(NamedTuple):
    """A frame's observations, each beside its landmark."""

    ids: np.ndarray  # [N] uint32, rising
    known: np.ndarray  # [LANDMARK_ROWS, N]
    seen: np.ndarray  # [OBSERVATION_ROWS, N]
    inverse_depth: float  # the keyframe's typical one


@compiled
def observations_of(view: View, head: Head) -> tuple[np.ndarray, np.ndarray]:
    """The usable tracks' ids [N] in rising order, and their observations [OBSERVATION_ROWS, N]."""
    order = np.empty(len(view.ids), np.int64)
    count = 0
    for track in range(len(view.ids)):  # an insertion sort, since they come nearly in order
        if abs(view.left[track, 0]) < ABSURD and abs(view.left[track, 1]) < ABSURD:
            place = count
            while place > 0 and view.ids[order[place - 1]] > view.ids[track]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = track
            count += 1

    ids, seen = np.empty(count, np.uint32), zeros(OBSERVATION_ROWS, count)
    rig = inverse(head.left_from_right)
    for i in range(count):
        track = order[i]
        ids[i] = view.ids[track]
        x, y = float(view.left[track, 0]), float(view.left[track, 1])
        seen[X, i] = seen[RIGHT_X, i] = x
        seen[Y, i] = seen[RIGHT_Y, i] = y
        seen[PIXELS, i] = head.focal / max((1.0 + x * x + y * y) / FLAT_FIELD, 1.0)
        if len(view.right) and abs(view.right[track, 0]) < ABSURD and abs(view.right[track, 1]) < ABSURD:
            seen[RIGHT_X, i], seen[RIGHT_Y, i] = view.right[track, 0], view.right[track, 1]
            seen[HAS_DISPARITY, i] = seen[HAS_RIGHT, i] = 1.0
        elif view.has_depth[track] and view.depths[track] > 1.0 / ABSURD:
            rho = 1.0 / view.depths[track]
            z = max(rig[2, 0] * x + rig[2, 1] * y + rig[2, 2] + rig[2, 3] * rho, 1.0 / ABSURD)
            seen[RIGHT_X, i] = (rig[0, 0] * x + rig[0, 1] * y + rig[0, 2] + rig[0, 3] * rho) / z
            seen[RIGHT_Y, i] = (rig[1, 0] * x + rig[1, 1] * y + rig[1, 2] + rig[1, 3] * rho) / z
            seen[HAS_DISPARITY, i] = 1.0
    return ids, seen


@compiled
def typical_inverse_depth(landmarks: np.ndarray) -> float:
    """The median of a table's."""
    if not landmarks.shape[1]:
        return FIRST_INVERSE_DEPTH
    return max(quantile(landmarks[INVERSE_DEPTH], np.ones(landmarks.shape[1]), 0.5), 1.0 / ABSURD)


@compiled
def pair(head: Head, view: View, latents: np.ndarray) -> Pairs:
    """The landmarks are at the `latents`' present mean. A new track gets its own ray."""
    ids, seen = observations_of(view, head)
    known = zeros(LANDMARK_ROWS, len(ids))
    place = 0
    for i in range(len(ids)):
        while place < len(head.ids) and head.ids[place] < ids[i]:
            place += 1
        if place < len(head.ids) and head.ids[place] == ids[i]:
            seen[IS_KNOWN, i] = 1.0
            for row in range(LANDMARK_ROWS):
                known[row, i] = head.landmarks[row, place]
            for k in range(LATENTS):
                known[INVERSE_DEPTH, i] += known[LOADINGS + k, i] * latents[k]
        else:
            known[RAY_X, i], known[RAY_Y, i], known[VARIANCE, i] = seen[X, i], seen[Y, i], 1.0
    return Pairs(ids, known, seen, typical_inverse_depth(head.landmarks))

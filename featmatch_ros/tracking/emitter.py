"""A depth camera's emitter that lights every other frame: those are passed over, but their depth is kept."""

import logging
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.two_view import MIN_POINTS, median
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.tracking.config import EmitterTuning
from featmatch_ros.tracking.state import TrackedFrame

log = logging.getLogger(__name__)

ALTERNATING = (
    "the dots of an IR projector are in every other image, so only the images without them are tracked"
)

GRID = 3, 4  # rows and columns of the patches that stand for an image
RING = cv2.circle(np.zeros((9, 9), np.uint8), (4, 4), 4, (1,))  # around a dot
NEIGHBOURS = np.ones((3, 3), np.uint8)
PNP_LIMIT = 3.0  # pixels


class _Look(NamedTuple):
    """What patches of an image show."""

    dots: np.ndarray  # how many small bright spots each has
    brightness: float  # the mean grey level


def _look_at(grey: np.ndarray, tuning: EmitterTuning) -> _Look:
    step = max(1, min(grey.shape) // 400)  # dots grow with the resolution
    grey = grey[::step, ::step]
    side = min(tuning.patch_side, *(length // n for length, n in zip(grey.shape, GRID, strict=True)))
    tops, lefts = (
        [(2 * i + 1) * length // (2 * n) - side // 2 for i in range(n)]
        for length, n in zip(grey.shape, GRID, strict=True)
    )
    # Side by side, since OpenCV's filters are quicker on long rows.
    patches = np.hstack([grey[top : top + side, left : left + side] for top in tops for left in lefts])
    smooth = cv2.GaussianBlur(patches, (3, 3), 0)
    around = cv2.dilate(smooth, RING)
    is_dot = cv2.subtract(smooth, around) >= tuning.dot_height
    is_dot &= smooth == cv2.dilate(smooth, NEIGHBOURS)
    columns = np.flatnonzero(is_dot) % patches.shape[1]
    return _Look(np.bincount(columns // side, minlength=GRID[0] * GRID[1]), cv2.mean(smooth)[0] + 1)


class EmitterCheck:
    """Follows one stream of images."""

    def __init__(self, tuning: EmitterTuning) -> None:
        self._tuning = tuning
        self._dark: _Look | None = None  # the last image that was not lit
        self._lit_run = 0  # lit images since
        self._dark_run = 0
        self._flashes = 0  # runs of lit images that have followed one another closely

    @property
    def alternates(self) -> bool:
        """Whether the dots have come, gone and come again."""
        return self._flashes >= 2

    def is_lit(self, grey: np.ndarray) -> bool:
        """Whether the next image has dots all over that the last dark one lacks, unless they stay."""
        tuning = self._tuning
        if min(grey.shape) < tuning.min_side:
            return False
        look, dark = _look_at(grey, tuning), self._dark
        may_be_lit = self._lit_run < (tuning.max_run if self.alternates else 1)
        if dark and may_be_lit and self._has_new_dots(look, dark):
            self._flashes += not self._lit_run
            if self._flashes == 2 and not self._lit_run:
                log.warning("%s", ALTERNATING)
            self._lit_run, self._dark_run = self._lit_run + 1, 0
            return True
        self._dark, self._lit_run, self._dark_run = look, 0, self._dark_run + 1
        if self._dark_run > tuning.max_run:
            self._flashes = 0
        return False

    def _has_new_dots(self, look: _Look, dark: _Look) -> bool:
        tuning = self._tuning
        is_as_bright = look.brightness < tuning.max_gain * dark.brightness
        return is_as_bright and bool(median(look.dots - tuning.rise * dark.dots) >= tuning.dots_per_patch)


def carried_depths(
    depth: np.ndarray, lit_ns: int, previous: TrackedFrame, frame: TrackedFrame, camera: Camera
) -> np.ndarray:
    """The depths [N] of the frame's tracks, 0 where unknown, from a lit frame's `depth` since the previous.

    They are read where the tracks were then, and moved by the camera's motion since.
    """
    tracks, depths = frame.tracks, np.zeros(frame.tracks.size)
    rows = np.flatnonzero(np.isin(tracks.ids, previous.tracks.ids))
    since = frame.seconds_since(previous) * (frame.stamp_ns - lit_ns) / (frame.stamp_ns - previous.stamp_ns)
    sampled = sample_depth(depth, tracks.points[rows] - since * tracks.velocities[rows])
    rows, sampled = rows[sampled > 0], sampled[sampled > 0]
    if len(rows) < MIN_POINTS:
        return depths
    points = rays(tracks.normalised[rows] - since * tracks.normalised_velocities[rows]) * sampled[:, None]
    solution = solve_pnp(points, tracks.normalised[rows], PNP_LIMIT / camera.focal_length, iterations=20)
    if solution:
        forward = solution.camera_from_points[2]
        depths[rows[solution.inliers]] = (points[solution.inliers] @ forward[:3] + forward[3]).clip(0)
    return depths

"""A depth camera's emitter that lights every other frame: those are passed over, but their depth is kept."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.tracking.config import EmitterTuning
from featmatch_ros.tracking.state import Picture, TrackedFrame

log = logging.getLogger(__name__)

ALTERNATING = (
    "the dots of an IR projector are in every other image, so only the images without them are tracked"
)

GRID = 3, 4  # rows and columns of the patches that stand for an image
RADIUS = 4  # of the ring around a dot: the pixels that are at most this far, and over one less
PNP_LIMIT = 3.0  # pixels


class Look(NamedTuple):
    """What patches of an image show."""

    dots: list[int]  # how many small bright spots each has
    brightness: float  # the mean grey level


def patch_layout(shape: tuple[int, ...], tuning: EmitterTuning) -> tuple[int, int]:
    """The pixels between a patch's samples, as dots grow with the resolution, and the samples a side."""
    step = max(1, min(shape) // 400)
    return step, min(tuning.patch_side, shape[0] // step // GRID[0], shape[1] // step // GRID[1])


def dots_all_over(grey: np.ndarray, tuning: EmitterTuning) -> list[float]:
    """A `Look`'s dots, as the mean of all patches in each cell of the GRID, and not from its middle one."""
    step, side = patch_layout(grey.shape, tuning)
    smooth = cv2.GaussianBlur(grey[::step, ::step], (3, 3), 0)
    distances = np.hypot(*np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1])
    beside, ring = (
        cv2.dilate(smooth, each.astype(np.uint8)).astype(np.int16)
        for each in (distances < 2, np.ceil(distances) == RADIUS)
    )
    is_dot = (smooth >= beside) & (smooth >= ring + tuning.dot_height)
    shares = cv2.resize(is_dot.astype(np.float32), GRID[::-1], interpolation=cv2.INTER_AREA)
    return list(shares.ravel() * (side - 2 - 2 * RADIUS) ** 2)


class EmitterCheck:
    """Follows one stream of images."""

    def __init__(self, tuning: EmitterTuning) -> None:
        self._tuning = tuning
        self._dark: tuple[Look, Picture] | None = None  # the last image that was not lit
        self._lit_run = 0  # lit images since
        self._dark_run = 0
        self._flashes = 0  # runs of lit images that have followed one another closely

    @property
    def alternates(self) -> bool:
        """Whether the dots have come, gone and come again."""
        return self._flashes >= 2

    def is_lit(self, look: Look, picture: Picture) -> bool:
        """Whether the next image has dots all over that the last dark one lacks, unless they stay."""
        tuning, dark = self._tuning, self._dark
        may_be_lit = self._lit_run < (tuning.max_run if self.alternates else 1)
        if dark and may_be_lit and self._has_new_dots(look, picture, *dark):
            self._flashes += not self._lit_run
            if self._flashes == 2 and not self._lit_run:
                log.warning("%s", ALTERNATING)
            self._lit_run, self._dark_run = self._lit_run + 1, 0
            return True
        self._dark, self._lit_run, self._dark_run = (look, picture), 0, self._dark_run + 1
        if self._dark_run > tuning.max_run:
            self._flashes = 0
        return False

    def _has_new_dots(self, look: Look, picture: Picture, dark: Look, dark_picture: Picture) -> bool:
        """Foliage may have moved into the patches. So until the emitter is known, the whole images decide."""
        tuning = self._tuning
        if look.brightness >= tuning.max_gain * dark.brightness or not self._have_risen(dark.dots, look.dots):
            return False
        if self.alternates:
            return True
        return self._have_risen(dots_all_over(dark_picture.grey, tuning), dots_all_over(picture.grey, tuning))

    def _have_risen(self, before: Sequence[float], after: Sequence[float]) -> bool:
        rise, least = self._tuning.rise, self._tuning.dots_per_patch
        has_new = [now >= rise * then + least for then, now in zip(before, after, strict=True)]
        return 2 * int(sum(has_new)) >= len(has_new)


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

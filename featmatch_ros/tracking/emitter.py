"""A depth camera's emitter that lights every other frame: those are passed over, but their depth is kept."""

import logging
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.sensors.depth import sample_depth
from featmatch_ros.tracking.config import EmitterTuning
from featmatch_ros.tracking.state import TrackedFrame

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


class EmitterCheck:
    """Follows one stream of images."""

    def __init__(self, tuning: EmitterTuning) -> None:
        self._tuning = tuning
        self._dark: Look | None = None  # the last image that was not lit
        self._lit_run = 0  # lit images since
        self._dark_run = 0
        self._flashes = 0  # runs of lit images that have followed one another closely

    @property
    def alternates(self) -> bool:
        """Whether the dots have come, gone and come again."""
        return self._flashes >= 2

    def is_lit(self, look: Look) -> bool:
        """Whether the next image has dots all over that the last dark one lacks, unless they stay."""
        tuning, dark = self._tuning, self._dark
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

    def _has_new_dots(self, look: Look, dark: Look) -> bool:
        tuning = self._tuning
        is_as_bright = look.brightness < tuning.max_gain * dark.brightness
        rise, least = tuning.rise, tuning.dots_per_patch
        has_new = [now >= rise * then + least for now, then in zip(look.dots, dark.dots, strict=True)]
        return is_as_bright and 2 * sum(has_new) >= len(has_new)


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

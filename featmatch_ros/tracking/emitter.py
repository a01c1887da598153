"""A depth camera's emitter that lights every other frame: those are passed over, but their depth is kept."""

import logging
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.compiled import compiled, entry, native, read_only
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
RADIUS = 4  # of the ring around a dot
RING = cv2.circle(np.zeros((2 * RADIUS + 1,) * 2, np.uint8), (RADIUS, RADIUS), RADIUS, (1,))
# Each pixel that a dot must not be below: its offsets y and x, and 1 if by the dot's height.
AROUND = np.array(
    [(y - 1, x - 1, 0) for y, x in np.ndindex(3, 3)] + [(*place, 1) for place in np.argwhere(RING) - RADIUS]
)
PNP_LIMIT = 3.0  # pixels


class _Look(NamedTuple):
    """What patches of an image show."""

    dots: np.ndarray  # how many small bright spots each has
    brightness: float  # the mean grey level


def _look_at(grey: np.ndarray, tuning: EmitterTuning) -> _Look:
    step = max(1, min(grey.shape) // 400)  # dots grow with the resolution
    side = min(tuning.patch_side, grey.shape[0] // step // GRID[0], grey.shape[1] // step // GRID[1])
    return _Look(*native(count_dots)(np.ascontiguousarray(grey), step, side, tuning.dot_height))


@entry(read_only(np.zeros((2, 2), np.uint8)), 1, 1, 1)
def count_dots(grey: np.ndarray, step: int, side: int, height: int) -> tuple[np.ndarray, float]:
    """A `_Look` from patches of every `step`-th pixel. A dot is a peak that is `height` above its ring."""
    counts, total, area = np.zeros(GRID[0] * GRID[1], np.int64), 0, side * side
    patch, across = np.zeros(area + 2, np.int16), np.zeros(area + 2 * side, np.int16)
    smooth, peaks = np.zeros(area, np.int16), np.zeros(area + 8 - area % 8, np.uint8)
    middle, below = across[side:], across[2 * side :]
    for index in range(len(counts)):
        top = (2 * (index // GRID[1]) + 1) * grey.shape[0] // (2 * GRID[0]) - step * (side // 2)
        left = (2 * (index % GRID[1]) + 1) * grey.shape[1] // (2 * GRID[1]) - step * (side // 2)
        for y in range(side):
            row = top + y * step
            if step == 1:  # with unsigned indices, this becomes vector code
                for x in range(side):
                    patch[np.uint64(y * side + x)] = grey[row, np.uint64(left + x)]
            else:
                for x in range(side):
                    patch[np.uint64(y * side + x)] = grey[row, np.uint64(left + x * step)]
        for i in range(area):
            across[i] = patch[i] + 2 * patch[i + 1] + patch[i + 2]
        for i in range(area):
            smooth[i] = np.int16(across[i] + 2 * middle[i] + below[i] + 8) >> 4
        for i in range(0, area, 16):
            total += 16 * patch[i]
        counts[index] = _dots_in(smooth, side, height, peaks)
    return counts, total / (len(counts) * area) + 1


@compiled
def _dots_in(smooth: np.ndarray, side: int, height: int, peaks: np.ndarray) -> int:
    """Of a flat patch, whose last two rows and columns are void. A few neighbours rule most pixels out."""
    start, inner = RADIUS * (side + 1), side - 2 - 2 * RADIUS
    centre, next_one, last = smooth[start:], smooth[start + 1 :], smooth[start - 1 :]
    up, down = smooth[start - RADIUS * side :], smooth[start + RADIUS * side :]
    before, after = smooth[start - RADIUS :], smooth[start + RADIUS :]
    for i in range(inner * side):
        around = np.int16(max(up[i], down[i], before[i], after[i]) + height)
        peaks[i] = centre[i] >= max(around, next_one[i], last[i])
    count, words = 0, peaks.view(np.uint64)
    for word in range(len(words)):
        for i in range(8 * word, 8 * word + 8 if words[word] else 0):
            is_dot = peaks[i] > 0 and i % side < inner
            for k in range(len(AROUND) if is_dot else 0):
                if centre[i] - smooth[start + i + AROUND[k, 0] * side + AROUND[k, 1]] < AROUND[k, 2] * height:
                    is_dot = False
                    break
            count += is_dot
    return count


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
        has_new = look.dots >= tuning.rise * dark.dots + tuning.dots_per_patch
        return is_as_bright and 2 * int(np.count_nonzero(has_new)) >= len(has_new)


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

"""Recognises the dots of a depth camera's IR projector.

They travel with the camera, so tracks on them say that it stands still. Dots on a surface are told from
them in two ways. A projector's keep their pixels while the scene passes underneath; or, if it alternates,
they vanish for a frame and come back in place. A steady projector on a camera at rest, or before a blank
wall, looks like a dotted surface and is not reported.
"""

import logging
from functools import cached_property

import cv2
import numpy as np

from featmatch_ros.tracking.config import ProjectorTuning

log = logging.getLogger(__name__)

STEADY = (
    "the images show the dots of an IR projector. They move with the camera, so tracks on them hide its "
    "motion. Switch the emitter off, or track the colour camera"
)
ALTERNATING = (
    "the dots of an IR projector are in every other image. They move with the camera, and break the tracks. "
    "Switch the emitter off, or pass on only the images without them"
)

GRID = 3, 4  # rows and columns of the patches that stand for an image
DOT_WINDOW = np.ones((9, 9), np.uint8)  # no dot fills this
RING = cv2.circle(np.zeros((9, 9), np.uint8), (4, 4), 4, (1,))
NEIGHBOURS = np.ones((3, 3), np.uint8)
SMALL_MOTION = np.ones((5, 5), np.uint8)  # reaches a pixel farther than a dot that counts as in place
SHADING = 7  # pixels around a point, whose mean is the light there
MIN_SIDE = 100  # of an image that is worth a look
MARGIN = 9  # pixels of each patch that the filters mix with the next patch


class _Look:
    """Patches of one image, side by side, split into small bright spots and the scene."""

    def __init__(self, grey: np.ndarray, tuning: ProjectorTuning) -> None:
        self._tuning = tuning
        self.image_shape = grey.shape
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
        self.scene = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, DOT_WINDOW)
        self._height = smooth - self.scene
        self._side = side

        y, x = np.divmod(np.flatnonzero(self._peaks(tuning.dot_height)), patches.shape[1])
        inside = (np.minimum(y, x % side) >= MARGIN) & (np.maximum(y, x % side) < side - MARGIN)
        dots = (y * patches.shape[1] + x)[inside]
        ring_y, ring_x = RING.nonzero()
        ring = (ring_y - 4) * patches.shape[1] + ring_x - 4
        is_round = self._height.take(dots[:, None] + ring).max(1) <= self._height.take(dots) // 2
        self.dots = dots[is_round]  # as flat indices
        self.is_dotted = bool(np.median(self.per_patch(self.dots)) >= tuning.dots_per_patch)

    def _peaks(self, lowest: int) -> np.ndarray:
        return np.asarray((self._height >= lowest) & (self._height == cv2.dilate(self._height, NEIGHBOURS)))

    def per_patch(self, dots: np.ndarray) -> np.ndarray:
        """How many of these each patch holds."""
        return np.bincount(dots % self.scene.shape[1] // self._side, minlength=GRID[0] * GRID[1])

    def has_spots_at(self, dots: np.ndarray) -> np.ndarray:
        """For each of another look's dots, whether this one has even a faint spot within a pixel."""
        spots = self._peaks(self._tuning.dot_height // 2).view(np.uint8)
        return np.asarray(cv2.dilate(spots, NEIGHBOURS).take(dots) != 0)

    @cached_property
    def brightness(self) -> float:
        """The scene's mean grey level."""
        return cv2.mean(self.scene)[0] + 1

    @cached_property
    def _detail(self) -> np.ndarray:
        """The scene without its shading: 128 where it is as bright as its surroundings."""
        return cv2.divide(self.scene, cv2.blur(self.scene, (2 * SHADING + 1,) * 2), scale=128)

    def scene_moved(self, later: "_Look") -> np.ndarray:
        """For each dot, whether the scene under it has changed by more than a small motion explains."""
        before = self.scene.take(self.dots) + 1.0
        after = later.scene.take(self.dots) + 1.0
        gain = np.median(before / after)  # of the exposure
        # The detail alone also changes beside a passer-by, and the grey level alone under a soft shadow.
        changed = np.abs(gain * after - before) >= self._tuning.scene_change
        if np.count_nonzero(changed) < self._tuning.min_crossed:
            return np.zeros(len(self.dots), bool)
        lowest = cv2.erode(self._detail, SMALL_MOTION).take(self.dots)
        highest = cv2.dilate(self._detail, SMALL_MOTION).take(self.dots)
        now = later._detail.take(self.dots).astype(float)
        unexplained = np.maximum(lowest - now, now - highest) * before / 128
        return np.asarray(changed & (unexplained >= self._tuning.scene_change))


class ProjectorCheck:
    """Follows one stream of images. `problem` is empty, or names the projector; it is also logged."""

    def __init__(self, tuning: ProjectorTuning) -> None:
        self.problem = ""
        self._tuning = tuning
        self._frame = -1  # within the period
        self._is_looking = False
        self._dotted: _Look | None = None  # the first dotted look of this series
        self._went_out = False

    def watch(self, grey: np.ndarray) -> None:
        """Call this with every image. Most cost nothing."""
        self._frame = (self._frame + 1) % self._tuning.period
        if self._frame == 0:
            self._is_looking = True
            self._dotted = None
            self._went_out = False
        if not self._is_looking or self._frame not in self._tuning.looks or min(grey.shape) < MIN_SIDE:
            return
        verdict = self._judge(_Look(grey, self._tuning))
        if verdict is not None:
            if verdict and verdict != self.problem:
                log.warning("%s", verdict)
            self.problem = verdict
            self._is_looking = False

    def _judge(self, look: _Look) -> str | None:
        """The problem, "" for none, or None to look again."""
        tuning = self._tuning
        first = self._dotted
        if first is None:
            if look.is_dotted:
                self._dotted = look
            return "" if self._frame > 0 and not look.is_dotted else None
        if look.image_shape != first.image_shape:
            return self.problem

        in_place = look.has_spots_at(first.dots)
        if in_place.mean() < tuning.share_in_place:
            # Dots that are gone for longer, or with the light, or only elsewhere, are no projector's doing.
            is_as_bright = look.brightness > first.brightness / 2
            if self._frame <= 2 and is_as_bright and len(look.dots) < len(first.dots) / 3:
                self._went_out = True
                return None
            return "" if self._frame <= 3 else self.problem  # in time, a projector's shift with the depth
        if self._went_out:
            return ALTERNATING
        crossed = first.scene_moved(look)
        evidence = first.per_patch(first.dots[crossed & in_place])
        is_enough = evidence.sum() >= max(tuning.min_crossed, tuning.share_in_place * crossed.sum())
        return STEADY if is_enough and np.count_nonzero(evidence) >= tuning.min_patches else None

"""What leads tracks from one image to another: optical flow, or matches and any motion that is known."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.matching.features import Features
from featmatch_ros.matching.matches import Matches
from featmatch_ros.matching.networks import Matching
from featmatch_ros.tracking.config import GuideTuning
from featmatch_ros.tracking.look_alikes import SteadyFlow
from featmatch_ros.tracking.spacing import nearest
from featmatch_ros.tracking.state import TrackState

MIN_FORWARD = 0.05  # z of a moved ray; one that turns further away has left any lens's view
NO_WARP = np.eye(2, dtype=np.float32)[None]


class KnownMotion(NamedTuple):
    """The target from the source, which are two cameras or two frames of one."""

    source: Camera
    target: Camera
    rotation: np.ndarray  # [3, 3]
    translation: np.ndarray | None = None  # [3], metres

    def moved(self, pixels: np.ndarray, inverse_depths: np.ndarray) -> np.ndarray:
        """Where the source's pixels [N or 1, 2] are in the target; NaN where they have no ray."""
        moved = rays(self.source.undistort(pixels)) @ self.rotation.T
        if self.translation is not None:
            moved = moved + inverse_depths[:, None] * self.translation
        return self.target.project(moved[:, :2] / moved[:, 2:].clip(MIN_FORWARD)).astype(np.float32)


class Hints(NamedTuple):
    """What predicts N points: a known motion, and then M matches for the rest."""

    origins: np.ndarray  # [N, 2]: where the motion takes the points
    warps: np.ndarray  # [N, 2, 2], or [1, 2, 2] for all: how it warps their surroundings
    starts: np.ndarray  # [M, 2]: where it takes the matches' starts
    ends: np.ndarray  # [M, 2]


class Guide(NamedTuple):
    """It says where to look for a track, and has no say in whether one is kept."""

    # None for optical flow. A `Matching` must be the networks' latest, and a GPU reads it in place.
    matching: Matches | Matching | None
    motion: KnownMotion | SteadyFlow | None = None
    is_repeat: bool = False  # the two images are the same, so no track may creep
    reach: float = math.inf  # pixels; a match that ends farther from where the motion leads is left out

    @property
    def matches(self) -> Matches:
        """The matches on the host. It waits for them if it must."""
        assert self.matching is not None
        return self.matching if isinstance(self.matching, Matches) else self.matching.result()

    def hints(self, tracks: TrackState, tuning: GuideTuning) -> Hints:
        """The motion predicts the tracks, and the matches what it leaves: parallax, and its own error."""
        points, matches, motion = tracks.points, self.matches, self.motion
        if motion is None:
            return Hints(points, NO_WARP, matches.points0, matches.points1)
        starts = motion.moved(matches.points0, _inverse_depths(matches.points0, tracks))
        usable = np.hypot(*(matches.points1 - starts).T) < self.reach
        if usable.sum() < tuning.min_matches:
            usable[:] = False
        probes = points[:, None] + np.array([[0, 0], [1, 0], [0, 1]], np.float32)
        moved = motion.moved(probes.reshape(-1, 2), _inverse_depths(points, tracks).repeat(3))
        moved = np.nan_to_num(moved, nan=-1).reshape(probes.shape)
        jacobians = (moved[:, 1:] - moved[:, :1]).transpose(0, 2, 1)
        return Hints(moved[:, 0], jacobians, starts[usable], matches.points1[usable])


BY_FLOW = Guide(None)


def expected_points(motion: KnownMotion | SteadyFlow, tracks: TrackState) -> np.ndarray:
    """Where the motion alone takes the tracks [N, 2]."""
    return motion.moved(tracks.points, _inverse_depths(tracks.points, tracks))


def _inverse_depths(pixels: np.ndarray, tracks: TrackState) -> np.ndarray:
    """For each pixel [N, 2], that of the nearest track with a depth. Without any, all are infinitely far."""
    known = tracks.depths > 0
    if not known.any() or not len(pixels):
        return np.zeros(len(pixels))
    return np.asarray(1 / tracks.depths[known][nearest(pixels, tracks.points[known])])


def _roll(rotation: np.ndarray) -> float:
    """The angle by which a rotation [3, 3] turns the middle of the image, from x towards y."""
    return math.atan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])


def is_rolled(rotation: np.ndarray, tuning: GuideTuning) -> bool:
    """Whether two views that differ by this rotation match better with the roll undone."""
    return abs(_roll(rotation)) > tuning.max_roll


def match_unrolled(grey: np.ndarray, rotation: np.ndarray, match: Callable[[np.ndarray], Matches]) -> Matches:
    """The matches from a reference to `grey`, whose camera is at `rotation` from the reference's.

    `match` gets the image rolled upright, and its keypoints are then put back in the image's own pixels.
    """
    height, width = grey.shape
    upright = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), math.degrees(_roll(rotation)), 1)
    matches = match(cv2.warpAffine(grey, upright, (width, height), borderMode=cv2.BORDER_REPLICATE))
    keypoints = rays(matches.keypoints1) @ cv2.invertAffineTransform(upright).T
    return replace(matches, features1=replace(matches.features1, keypoints=keypoints.astype(np.float32)))


def matches_between(starts: np.ndarray, ends: np.ndarray, size: tuple[int, int]) -> Matches:
    """Pairs of points [M, 2] that have been found without the networks, in images of this size."""
    scores, rows = np.ones(len(starts), np.float32), np.arange(len(starts), dtype=np.int32)
    first, second = (Features(*size, points.astype(np.float32), scores) for points in (starts, ends))
    return Matches(first, second, np.stack([rows, rows], 1), scores, 0)


def reversed_matches(matches: Matches) -> Matches:
    """The same pairs, from image 1 to image 0."""
    assert matches.features0 is not None
    return replace(
        matches, features0=matches.features1, features1=matches.features0, matches=matches.matches[:, ::-1]
    )

"""A frame with its tracks, and the step that carries them into a later frame."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.two_view import moves_with_scene
from featmatch_ros.frontend.networks import View
from featmatch_ros.frontend.results import Matches, Observations
from featmatch_ros.frontend.tracking.flow import carry

MEMORY = 4  # frames; a slow drift passes the check between two frames, but not the one over this many
DRIFT = 1.8  # outlier thresholds allowed in that time
UNKNOWN_LENS = 0.05  # of a point's motion, by which a lens without a calibration may bend its path


class Live(NamedTuple):
    """Tracks as one camera sees them."""

    ids: np.ndarray
    ages: np.ndarray
    points: np.ndarray
    velocities: np.ndarray
    undistorted: np.ndarray
    undistorted_velocities: np.ndarray
    past: np.ndarray  # [N, MEMORY, 2]: ideal pixels, from this frame backwards; NaN where unknown

    @classmethod
    def born(cls, first_id: int, points: np.ndarray, camera: Camera | None) -> "Live":
        count, still, plane = len(points), np.zeros(points.shape, np.float32), undistort(camera, points)
        past = np.full((count, MEMORY, 2), np.nan)
        past[:, 0] = _ideal(camera, points, plane)
        return cls(first_id + np.arange(count), np.zeros(count, int), points, still, plane, still, past)

    @classmethod
    @functools.cache
    def none(cls) -> "Live":
        return cls.born(0, np.zeros((0, 2), np.float32), None)

    @property
    def size(self) -> int:
        return len(self.ids)

    def only(self, which: np.ndarray) -> "Live":
        """`which` is a mask or indices."""
        index = which.nonzero()[0] if which.dtype == bool else which
        return Live(*(column.take(index, 0) for column in self))

    def joined(self, other: "Live") -> "Live":
        return Live(*map(np.concatenate, zip(self, other, strict=True)))

    def finite(self) -> "Live":
        """Without those that have no ray under the camera's model."""
        return self.only(np.isfinite(self.undistorted[:, 0]))

    def seen_at(self, points: np.ndarray, camera: Camera | None) -> "Live":
        """The same tracks in another camera, where they have no past."""
        return Live.born(0, points, camera)._replace(ids=self.ids, ages=self.ages)

    def observations(self, rows: np.ndarray | None = None) -> Observations:
        """Copies, which the caller may change. A mask of `rows` spreads them out among zeros."""
        columns = np.zeros((4, self.size if rows is None else len(rows), 2), np.float32)
        where = slice(None) if rows is None else rows
        columns[:, where] = self.points, self.velocities, self.undistorted, self.undistorted_velocities
        return Observations(*columns)


@dataclass(eq=False)
class Frame:
    view: View
    grey: np.ndarray
    stamp: float
    tracks: Live = field(default_factory=Live.none)
    right: Live = field(default_factory=Live.none)


def undistort(camera: Camera | None, points: np.ndarray) -> np.ndarray:
    return camera.undistort(points) if camera else np.zeros(points.shape)


def _ideal(camera: Camera | None, points: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """Pixels of a camera without distortion, as far as we know the lens."""
    return plane * camera.fx if camera else points.astype(float)


def _rigid(before: np.ndarray, after: np.ndarray, camera: Camera | None, threshold: float) -> np.ndarray:
    """Which ideal pixels move with the scene. Those that have no `before` pass."""
    passed = np.isnan(before[:, 0])
    before, after = before[~passed], after[~passed]
    slack = (
        camera.magnification(after / camera.fx)
        if camera
        else 1 + UNKNOWN_LENS * np.hypot(*(after - before).T)
    )
    passed[~passed] = moves_with_scene(before, after, threshold, slack)
    return passed


def follow(
    source: Frame, target: Frame, matches: Matches, camera: Camera | None, threshold: float
) -> tuple[Live, int]:
    """Those of the source's tracks that are found in the target, and how many should be in view."""
    tracks = source.tracks
    moved, found, in_view = carry(source.grey, target.grey, tracks.points, matches)
    if (mask := target.view.mask) is not None:
        x, y = np.rint(moved[found]).astype(int).T
        found[found] = mask[y, x]
    plane = undistort(camera, moved)
    found &= np.isfinite(plane[:, 0])
    ideal, interval = _ideal(camera, moved, plane), target.stamp - source.stamp
    for back, allowed in ((0, threshold), (MEMORY - 1, DRIFT * threshold)):
        found[found] = _rigid(tracks.past[found, back], ideal[found], camera, allowed)
    velocities = (moved - tracks.points) / interval, (plane - tracks.undistorted) / interval
    past = np.concatenate([ideal[:, None], tracks.past[:, :-1]], 1)
    carried = Live(tracks.ids, tracks.ages + 1, moved, velocities[0], plane, velocities[1], past)
    return carried.only(found), int(in_view.sum())

"""A frame with its tracks, and the step that carries them into a later frame."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.flow import carry
from featmatch_ros.frontend.geometry import moves_with_scene
from featmatch_ros.frontend.networks import View
from featmatch_ros.frontend.results import Matches, Observations


class Live(NamedTuple):
    """Tracks as one camera sees them. The last four are the fields of `Observations`."""

    ids: np.ndarray
    ages: np.ndarray
    points: np.ndarray
    velocities: np.ndarray
    undistorted: np.ndarray
    undistorted_velocities: np.ndarray

    @classmethod
    def born(cls, first_id: int, points: np.ndarray, camera: Camera | None) -> "Live":
        count, still = len(points), np.zeros(points.shape, np.float32)
        return cls(first_id + np.arange(count), np.zeros(count, int), points, still, undistort(camera, points), still)

    @classmethod
    def none(cls) -> "Live":
        return cls.born(0, np.zeros((0, 2), np.float32), None)

    @property
    def size(self) -> int:
        return len(self.ids)

    def only(self, which: np.ndarray | slice) -> "Live":
        return Live(*(column[which] for column in self))

    def joined(self, other: "Live") -> "Live":
        return Live(*map(np.concatenate, zip(self, other, strict=True)))

    def observations(self) -> Observations:
        """Copies, which the caller may change."""
        return Observations(*(column.astype(np.float32) for column in self[2:]))


@dataclass(eq=False)
class Frame:
    view: View
    grey: np.ndarray
    stamp: float
    tracks: Live = field(default_factory=Live.none)
    right: Live = field(default_factory=Live.none)


def undistort(camera: Camera | None, points: np.ndarray) -> np.ndarray:
    return camera.undistort(points) if camera else np.zeros(points.shape)


def follow(
    tracks: Live, source: Frame, target: Frame, matches: Matches, camera: Camera | None, threshold: float
) -> tuple[Live, int]:
    """Those of the source's `tracks` that are found in the target, and how many should be in view."""
    moved, found, in_view = carry(source.grey, target.grey, tracks.points, matches)
    if (mask := target.view.mask) is not None:
        x, y = np.rint(moved[found]).astype(int).T
        found[found] = mask[y, x]
    plane = undistort(camera, moved)
    found &= np.isfinite(plane[:, 0])
    old, moved, plane = tracks.only(found), moved[found], plane[found]
    if camera:
        rigid = moves_with_scene(old.undistorted * camera.fx, plane * camera.fx, threshold, camera.magnification(plane))
    else:  # a lens that we do not know bends the epipolar lines
        rigid = moves_with_scene(old.points, moved, threshold, 1 + 0.05 * np.hypot(*(moved - old.points).T))
    interval = target.stamp - source.stamp
    new = Live(old.ids, old.ages + 1, moved, (moved - old.points) / interval, plane, (plane - old.undistorted) / interval)
    return new.only(rigid), int(in_view.sum())

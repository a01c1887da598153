"""What the tracker remembers: the state of its tracks, and the frames that hold them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.runtime.pipeline import Slot
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.gyro import Attitude
from featmatch_ros.tracking.rows import compare_rows, packed, shared_rows, spread_out
from featmatch_ros.tracking.tracks import Observations

HISTORY = 4  # frames for which a track's positions are kept


def normalise(camera: Camera | None, points: np.ndarray) -> np.ndarray:
    """Pixels [N, 2] -> normalised coordinates; zeros without a calibration."""
    return camera.undistort(points) if camera else np.zeros(points.shape)


def ideal_pixels(camera: Camera | None, points: np.ndarray, normalised: np.ndarray) -> np.ndarray:
    """Pixels of a camera without distortion, as far as the lens is known."""
    return normalised * camera.focal_length if camera else points.astype(float)


class TrackState(NamedTuple):
    """Tracks as one camera sees them, a row each. No method changes one in place."""

    ids: np.ndarray
    ages: np.ndarray
    points: np.ndarray  # [N, 2] pixels
    velocities: np.ndarray
    normalised: np.ndarray  # [N, 2] on the plane z = 1
    normalised_velocities: np.ndarray
    history: np.ndarray  # [N, HISTORY, 2]: ideal pixels, from this frame backwards; NaN where unknown
    depths: np.ndarray  # metres; 0 where unknown

    @classmethod
    def new(cls, first_id: int, points: np.ndarray, camera: Camera | None) -> "TrackState":
        """Tracks that start at `points`, with consecutive ids."""
        count = len(points)
        at_rest = np.zeros(points.shape, np.float32)
        normalised = normalise(camera, points)
        history = np.full((count, HISTORY, 2), np.nan)
        history[:, 0] = ideal_pixels(camera, points, normalised)
        ids = first_id + np.arange(count)
        return cls(ids, np.zeros(count, int), points, at_rest, normalised, at_rest, history, np.zeros(count))

    @property
    def size(self) -> int:
        """The number of tracks."""
        return len(self.ids)

    def select(self, which: np.ndarray) -> "TrackState":
        """The rows that a mask or an array of indices names."""
        index = which.nonzero()[0] if which.dtype == bool else which
        if which.dtype == bool and len(index) == self.size:
            return self
        return TrackState(*(column.take(index, 0) for column in self))

    def joined(self, other: "TrackState") -> "TrackState":
        """These tracks, and then the other's."""
        return TrackState(*map(np.concatenate, zip(self, other, strict=True)))

    def shared_with(self, other: "TrackState") -> tuple["TrackState", "TrackState"]:
        """These tracks and the other's, each with the ids that both have, in the same order."""
        rows, others = shared_rows(self.ids, other.ids)
        return self.select(rows), other.select(others)

    def count_near(
        self, later: "TrackState", column: str, limit: float, min_age: int
    ) -> tuple[int, int, int]:
        """Of the tracks that are this old and go on: their number, that of those whose `column` [N, 2] has
        changed by less than the limit, and the highest id."""
        integers = [np.ascontiguousarray(each, np.int64) for each in (self.ids, self.ages, later.ids)]
        values = packed(getattr(self, column)), packed(getattr(later, column))
        return native(compare_rows)(integers[0], integers[1], integers[2], *values, limit, min_age)

    def with_rays(self) -> "TrackState":
        """Without those that have no ray under the camera's model."""
        return self.select(np.isfinite(self.normalised[:, 0]))

    def seen_at(self, points: np.ndarray, camera: Camera | None) -> "TrackState":
        """The same tracks in another camera, where they have no history."""
        return TrackState.new(0, points, camera)._replace(ids=self.ids, ages=self.ages)

    def observations(self, rows: np.ndarray) -> Observations:
        """Copies, spread out among zeros into the `rows` of a mask that has as many."""
        columns = self.points, self.velocities, self.normalised, self.normalised_velocities
        spread = native(spread_out)(np.ascontiguousarray(rows), *map(packed, columns))
        return Observations(spread[0], spread[1], spread[2], spread[3])


NO_TRACKS = TrackState.new(0, np.zeros((0, 2), np.float32), None)


class Motion(NamedTuple):
    """How N tracks have moved from a source frame into this one, in ideal pixels."""

    now: np.ndarray  # [N, 2]
    history: np.ndarray  # [N, HISTORY, 2], from the source frame backwards; NaN where unknown
    ages: np.ndarray  # in the source frame
    depths: np.ndarray  # in the source frame; 0 where unknown
    rotation: np.ndarray | None = None  # this frame from the source, by the gyro


class Followed(NamedTuple):
    """What became of a frame's tracks in a later one."""

    tracks: TrackState  # those that were found, and move with the scene
    in_view: int  # how many should have been found
    moving: TrackState  # those that were found, but move with an object


class Picture:
    """A grey image, and the slot that holds it on a GPU, if any.

    `grey` may be a call that gives the image. It is made at first need, so that a GPU can be started before.
    """

    def __init__(self, grey: np.ndarray | Callable[[], np.ndarray], slot: Slot | None = None) -> None:
        self._grey = grey
        self._levels: list[np.ndarray] = []
        self.slot = slot

    @property
    def grey(self) -> np.ndarray:
        """The image, uint8 [H, W]."""
        if not isinstance(self._grey, np.ndarray):
            self._grey = self._grey()
        return self._grey

    def load(self) -> None:
        """Take the image in now, and not at first need."""
        _ = self.grey

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height."""
        return self.grey.shape[1], self.grey.shape[0]

    def shrunk(self, level: int) -> np.ndarray:
        """The image, halved so many times, and at least once. Pixel (x, y) of one level is (2x, 2y) above."""
        while len(self._levels) < level:
            self._levels.append(cv2.pyrDown(self._levels[-1] if self._levels else self.grey))
        return self._levels[level - 1]


@dataclass(eq=False)
class TrackedFrame:
    """An image and its tracks. The view gets its features only if they are needed."""

    view: View
    picture: Picture
    stamp_ns: int
    tracks: TrackState = NO_TRACKS
    right: TrackState = NO_TRACKS  # those that the right camera also sees
    attitude: Attitude | None = None  # by the gyro
    has_features: bool = False

    def extracted(self, networks: Networks) -> View:
        """The view, with the image's features in it."""
        if not self.has_features:
            networks.extract(self.view, self.grey)
            self.has_features = True
        return self.view

    def seconds_since(self, earlier: "TrackedFrame") -> float:
        """The time from another frame to this one."""
        return (self.stamp_ns - earlier.stamp_ns) / SECOND

    @property
    def grey(self) -> np.ndarray:
        """Its image, uint8 [H, W]."""
        return self.picture.grey

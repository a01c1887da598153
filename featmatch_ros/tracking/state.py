"""What the tracker remembers: the state of its tracks, and the frames that hold them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.compiled import entry, native, read_only
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.matching.networks import Networks, View
from featmatch_ros.runtime.pipeline import Slot
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.gyro import Attitude
from featmatch_ros.tracking.tracks import Observations

HISTORY = 4  # frames for which a track's positions are kept


def normalise(camera: Camera | None, points: np.ndarray) -> np.ndarray:
    """Pixels [N, 2] -> normalised coordinates; zeros without a calibration."""
    return camera.undistort(points) if camera else np.zeros(points.shape)


def ideal_pixels(camera: Camera | None, points: np.ndarray, normalised: np.ndarray) -> np.ndarray:
    """Pixels of a camera without distortion, as far as the lens is known."""
    return normalised * camera.focal_length if camera else points.astype(float)


def shared_rows(ids: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the ids that both arrays have are in each, in the order of the `others`."""
    return native(find_shared)(np.ascontiguousarray(ids, np.int64), np.ascontiguousarray(others, np.int64))


@entry(*[read_only(np.zeros(2, np.int64))] * 2)
def find_shared(ids: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`shared_rows`, for arrays of int64. Each search goes on from the last find, as the orders are alike."""
    rows, shared = np.empty(len(others), np.int64), np.empty(len(others), np.int64)
    count, row, newest = 0, 0, -1
    for each in ids:
        newest = max(newest, each)
    for other in range(len(others)):
        for _ in range(len(ids) if others[other] <= newest else 0):
            if ids[row] == others[other]:
                rows[count], shared[count] = row, other
                count += 1
                break
            row = row + 1 if row + 1 < len(ids) else 0
    return rows[:count], shared[:count]


def count_within(offsets: np.ndarray, distance: float) -> int:
    """How many of the offsets [N, 2] are shorter than the distance."""
    squares = np.square(offsets)
    return int(np.count_nonzero(squares[:, 0] + squares[:, 1] < distance * distance))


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

    def with_rays(self) -> "TrackState":
        """Without those that have no ray under the camera's model."""
        return self.select(np.isfinite(self.normalised[:, 0]))

    def seen_at(self, points: np.ndarray, camera: Camera | None) -> "TrackState":
        """The same tracks in another camera, where they have no history."""
        return TrackState.new(0, points, camera)._replace(ids=self.ids, ages=self.ages)

    def observations(self, rows: np.ndarray | None = None) -> Observations:
        """Copies, which the caller may change. A mask of `rows` spreads them out among zeros."""
        columns = self.points, self.velocities, self.normalised, self.normalised_velocities
        if rows is None:
            return Observations(*(column.astype(np.float32) for column in columns))
        padded = np.zeros((len(columns), self.size + 1, 2), np.float32)
        for kept, column in zip(padded[:, 1:], columns, strict=True):
            kept[:] = column
        return Observations(*padded.take(rows.cumsum() * rows, 1))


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

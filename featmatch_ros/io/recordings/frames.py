"""`Recording`: streams in; frames out, each with everything that belongs to one moment."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration.rig import warn_of_principal_point
from featmatch_ros.io.depth import DepthRegistration, depth_problem
from featmatch_ros.io.encodings import depth_in_metres, split_side_by_side
from featmatch_ros.io.recordings.pairing import ImuFollower, ShotFollower
from featmatch_ros.io.recordings.streams import ImuStream, Shot, Stream
from featmatch_ros.sensors.grey import to_one_channel
from featmatch_ros.sensors.imu import ImuSample

log = logging.getLogger(__name__)

STEREO_TOLERANCE = 0.005  # seconds
DEPTH_TOLERANCE = 0.02
MAX_WARNINGS = 5


class Frame(NamedTuple):
    """A recording's grey image, with its stereo partner, its depth and the IMU's samples."""

    stamp_ns: int
    image: np.ndarray  # [H, W] at its own depth; a `GreyConverter` makes it 8 bits
    right: np.ndarray | None
    depth: np.ndarray | None  # metres, registered to the image
    imu: tuple[ImuSample, ...] = ()  # since the frame before, up to the first at or after this one
    names: tuple[str, str] = ("", "")  # of the left and the right image, as `Shot.name`


@dataclass
class Recording:
    """The streams of one rig. With `side_by_side`, the right camera's images are in the left stream's."""

    left: Stream
    right: Stream | None = None
    depth: Stream | None = None
    skipped: int = 0  # images that could not be read
    imu: ImuStream | None = None
    side_by_side: bool = False
    registration: DepthRegistration | None = None

    def __post_init__(self) -> None:
        self._last_error = ""
        self._has_seen_image = False
        self._has_seen_depth = False

    @property
    def cameras(self) -> list[Camera]:
        """Left first, as far as they are known. The left one has the IMU's mounting if an IMU is used."""
        if self.left.camera is None:
            return []
        if self.right and self.right.camera:
            return [self.left.camera, self.right.camera]
        return [self.left.camera]

    def _load(self, shot: Shot | None, grey: bool = True) -> np.ndarray | None:
        if shot is None:
            return None
        try:
            return to_one_channel(shot.load()) if grey else shot.load()
        except InputError as error:
            self.skipped += 1
            if self.skipped <= MAX_WARNINGS and str(error) != self._last_error:
                log.warning("skipping an image: %s", error)
            self._last_error = str(error)
            return None

    def _load_depth(self, shot: Shot | None, shape: tuple[int, ...]) -> np.ndarray | None:
        samples = self._load(shot, grey=False)
        if samples is None or self.depth is None:
            return None
        depth = depth_in_metres(samples, self.depth.depth_scale)
        if not self._has_seen_depth and (depth > 0).any():
            self._has_seen_depth = True
            if problem := depth_problem(depth, "--depth-scale"):
                log.warning("%s: %s", self.depth.name, problem)
        return self.registration(depth, shape) if self.registration else depth

    def _check_size(self, image: np.ndarray) -> None:
        """Warn of what the first image's size shows about the calibration."""
        camera = self.left.camera
        if camera is None or self._has_seen_image:
            return
        self._has_seen_image = True
        height, width = image.shape
        if not camera.width:
            warn_of_principal_point(camera, (width, height))
        elif (2 * camera.width, camera.height) == (width, height):
            log.warning(
                "the images are twice as wide as the calibration. For stereo pairs, give --side-by-side"
            )

    def _follower(self, other: Stream | None, tolerance: float) -> ShotFollower:
        if other is None:
            return ShotFollower(iter(()), None)
        return ShotFollower(other.shots(), tolerance if other.timed and self.left.timed else None)

    def frames(self, stride: int = 1, tolerance: float = STEREO_TOLERANCE) -> Iterator[Frame]:
        """Every `stride`th frame that can be read. The IMU's samples of the others go to the next one."""
        # Every stream is opened before any is read, so that a bag serves them all in one pass.
        shots = self.left.shots()
        rights = self._follower(self.right, tolerance)
        depths = self._follower(self.depth, max(tolerance, DEPTH_TOLERANCE))
        imu = ImuFollower(self.imu.samples() if self.imu else iter(()))
        mounting = self.left.camera.imu if self.left.camera else None
        imu_offset_ns = round(mounting.time_offset * 1e9) if mounting else 0

        has_read_any = False
        for index, shot in enumerate(shots):
            right_shot = rights.partner(shot.stamp_ns)
            depth_shot = depths.partner(shot.stamp_ns)
            image = None if index % stride else self._load(shot)
            if image is None:
                continue
            has_read_any = True
            right = self._load(right_shot)
            if self.side_by_side:
                image, right = split_side_by_side(image)
            self._check_size(image)
            samples = tuple(imu.until(shot.stamp_ns + imu_offset_ns))
            depth = self._load_depth(depth_shot, image.shape)
            names = shot.name, (right_shot or shot).name
            yield Frame(shot.stamp_ns, image, right, depth, samples, names)
        if not has_read_any:
            cause = f": {self._last_error}" if self._last_error else ""
            raise InputError(f"{self.left.name} holds no image that can be read{cause}")

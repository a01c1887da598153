"""`Recording`: streams in; frames out, each with everything that belongs to one moment."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration.checks import check_intrinsics
from featmatch_ros.io.depth import DepthRegistration, DepthUnit, at_size
from featmatch_ros.io.encodings import depth_in_metres, split_side_by_side
from featmatch_ros.io.recordings.pairing import Follower
from featmatch_ros.io.recordings.recorded_rig import RecordedRig, RigFollower
from featmatch_ros.io.recordings.streams import ImuStream, Shot, Stream
from featmatch_ros.sensors.cadence import Cadence
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.grey import to_one_channel
from featmatch_ros.sensors.sync import DEPTH_TOLERANCE, STEREO_TOLERANCE, ImuFollower

log = logging.getLogger(__name__)

MAX_WARNINGS = 5


def _moments(
    shots: Iterator[Shot], deputy: Follower | None, tolerance: float
) -> Iterator[tuple[int, Shot | None]]:
    """The frames' stamps, and the first camera's shots. Where it has lost frames, `deputy` gives stamps."""
    cadence = Cadence()
    for shot in chain(shots, [None]):
        stamp = cadence.newest
        has_gap = shot is None or any(cadence.add(shot.stamp_ns))
        while deputy and has_gap and stamp is not None:
            stamp = deputy.stamp_after(stamp, tolerance)
            if stamp is None or (shot and stamp >= shot.stamp_ns - nanoseconds(tolerance)):
                break
            yield stamp, None
        if shot:
            yield shot.stamp_ns, shot


@dataclass
class Recording:
    """The streams of one rig. With `side_by_side`, the second camera's images are in the first's stream."""

    streams: list[Stream]  # one for each camera
    depth: Stream | None = None  # of the first camera
    skipped: int = 0  # images that could not be read
    imu: ImuStream | None = None
    side_by_side: bool = False
    registration: DepthRegistration | None = None
    is_one_head: bool = True  # two cameras are known to be left and right; else their poses decide
    recorded_rig: RecordedRig | None = None  # which follows a camera_info that changes

    def __post_init__(self) -> None:
        self._last_error = ""
        self._has_seen_image = False
        self._depth_scale = 0.0

    @property
    def left(self) -> Stream:
        """The first camera's stream."""
        return self.streams[0]

    @property
    def rig(self) -> Rig:
        """Its cameras have the IMU's mounting if an IMU is used."""
        cameras = [stream.camera for stream in self.streams]
        return Rig.of_heads([cameras]) if self.is_one_head else Rig.of(cameras)

    @property
    def cameras(self) -> list[Camera]:
        """The rig's cameras, up to the first that has no calibration."""
        return [camera for camera in takewhile(bool, self.rig.cameras) if camera]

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

    def _load_depth(
        self, shot: Shot | None, shape: tuple[int, ...], registration: DepthRegistration | None
    ) -> np.ndarray | None:
        """The first image that has measured anything settles the unit."""
        samples = self._load(shot, grey=False)
        if samples is None or self.depth is None:
            return None
        if not self._depth_scale:
            stated = self.left.camera.labels.depth_scale if self.left.camera else 0.0
            unit = DepthUnit(self.depth.depth_scale, stated, self.depth.usual_depth_scale)
            try:
                self._depth_scale = unit.scale_of(samples, "--depth-scale")
            except InputError as error:
                raise InputError(f"cannot use {self.depth.name}: {error}") from error
            if self._depth_scale:
                log.info("reading %s at %g units per metre", self.depth.name, self._depth_scale)
        depth = depth_in_metres(samples, self._depth_scale)
        return registration(depth, shape) if registration else at_size(depth, shape)

    def _check_size(self, image: np.ndarray) -> None:
        """Judge what the first image's size shows about the calibration."""
        camera = self.left.camera
        if camera is None or self._has_seen_image:
            return
        self._has_seen_image = True
        height, width = image.shape
        if not camera.width:
            check_intrinsics(camera, width, height)
        elif (2 * camera.width, camera.height) == (width, height):
            log.warning(
                "the images are twice as wide as the calibration. For stereo pairs, give --side-by-side"
            )

    def frames(
        self, stride: int = 1, tolerance: float = STEREO_TOLERANCE, imu_lead_ns: int = 0
    ) -> Iterator[Frame]:
        """Every `stride`th frame in which a head has an image. The others' IMU samples go to the next one.

        Images are grey [H, W] at their own depth; a `GreyConverter` makes them 8 bits. A frame has the IMU's
        samples until `imu_lead_ns` after it.
        """
        # Every stream is opened before any is read, so that a bag serves them all in one pass.
        first_shots = self.left.shots()
        others = [Follower(stream, self.left) for stream in self.streams[1:]]
        depths = Follower(self.depth, self.left, DEPTH_TOLERANCE)
        follower = self.recorded_rig and RigFollower(self.recorded_rig, self.depth, self.registration)
        imu = ImuFollower(self.imu.samples() if self.imu else iter(()))
        mounting = self.left.camera.imu if self.left.camera else None
        imu_offset_ns = imu_lead_ns + (nanoseconds(mounting.time_offset) if mounting else 0)
        heads = self.rig.heads
        deputy = others[heads[1].left - 1] if len(heads) > 1 and self.left.timed else None

        has_read_any = False
        for index, (stamp_ns, first) in enumerate(_moments(first_shots, deputy, tolerance)):
            recorded_ns = stamp_ns if first is None or first.recorded_ns is None else first.recorded_ns
            shots = [first, *(other.partner(index, recorded_ns, tolerance) for other in others)]
            depth_shot = depths.partner(index, recorded_ns, tolerance)
            if index % stride:
                continue
            images: list[np.ndarray | None] = [None] * len(shots)
            for left, right in heads:
                images[left] = self._load(shots[left])
                if right is not None and images[left] is not None:
                    images[right] = self._load(shots[right])
            if all(image is None for image in images):
                continue
            has_read_any = True
            if follower:
                follower.advance(recorded_ns)
            depth = None
            if (image := images[0]) is not None:
                if self.side_by_side:
                    image, right_half = split_side_by_side(image)
                    images, shots = [image, right_half], [first, first]
                self._check_size(image)
                depth = self._load_depth(depth_shot, image.shape, (follower or self).registration)
            samples = tuple(imu.until(stamp_ns + imu_offset_ns))
            names = [shot.name if shot else "" for shot in shots]
            yield Frame(stamp_ns, images, [depth], (), samples, names, follower.cameras if follower else ())
        if not has_read_any:
            cause = f": {self._last_error}" if self._last_error else ""
            raise InputError(f"{self.left.name} holds no image that can be read{cause}")

"""A recording's calibration: from the user's files, from those beside the images, from camera_info and TF."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.camera_info import rectified_choice
from featmatch_ros.io.calibration.checks import baseline_problem
from featmatch_ros.io.calibration.rig import beside
from featmatch_ros.io.calibration.tf_links import DepthSource, TfLinks
from featmatch_ros.io.depth import DepthRegistration
from featmatch_ros.io.recordings.picture_files import calibrations_in
from featmatch_ros.io.recordings.streams import Stream
from featmatch_ros.sensors.clock import has_jumped_back, nanoseconds
from featmatch_ros.sensors.sync import STEREO_TOLERANCE

log = logging.getLogger(__name__)

NAMELESS_FOLDERS = "data", "images", "left", "right"  # whose parents say what they hold


def label_of(stream: Stream) -> str:
    """A stream's topic, or the end of its path: the folders above that say nothing about it."""
    if stream.is_topic:
        return stream.name
    path = Path(stream.name).absolute()
    return f"{path.parent.name}/{path.name}" if path.name in NAMELESS_FOLDERS else path.name


def _files_beside(stream: Stream) -> list[Path]:
    """The calibrations in a stream's folder, or else beside its folder or its listing."""
    return calibrations_in(Path(stream.name)) or calibrations_in(Path(stream.name).parent)


def _read_together(streams: list[Stream], rectified: bool | None) -> None:
    """Read the files that lie in the cameras' folders as one rig, and for the kind of image that they are."""
    calibrated = list(takewhile(lambda stream: stream.camera, streams))
    files = [path for stream in calibrated for path in _files_beside(stream)[:1]]
    if not files or len(set(files)) < len(calibrated) or (len(files) == 1 and not rectified):
        return
    with suppress(InputError):  # each stream has warned of its own file
        if read_rig(files[:1], None)[0] != streams[0].camera:  # the layout has a calibration of its own
            return
        try:
            cameras: Sequence[Camera | None] = read_rig(files, rectified)
        except InputError as error:
            log.warning("%s", error)
            cameras = [None] * len(files)
        for stream, camera in zip(calibrated, cameras, strict=False):
            stream.camera = camera


class _Changes:
    """Follows the cameras of one stream's camera_info through a recording."""

    def __init__(self, stream: Stream | None, is_used: bool) -> None:
        self.camera = stream.published if stream else None
        self._coming = stream.infos() if is_used and stream and stream.infos else iter(())
        self._next: tuple[int, Camera] | None = None
        self._lap = 0  # of `_next`: how often time has jumped back before it

    def until(self, lap: int, stamp_ns: int) -> bool:
        """Take in those up to this frame. Gives whether the camera has changed."""
        before = self.camera
        self._next = self._next or next(self._coming, None)
        while self._next and (self._lap, self._next[0]) <= (lap, stamp_ns + nanoseconds(STEREO_TOLERANCE)):
            taken_ns, self.camera = self._next
            self._next = next(self._coming, None)
            self._lap += bool(self._next and has_jumped_back(taken_ns, self._next[0]))
        return self.camera is not before


class RecordedRig:
    """Gives the streams their cameras, and leaves out those after the second that get none.

    `rectified` is what the user states, and `present` a bag's image topics.
    """

    def __init__(
        self,
        streams: list[Stream],
        links: TfLinks,
        files: Sequence[Path],
        rectified: bool | None,
        present: Collection[str],
    ) -> None:
        if len(files) > len(streams):
            raise InputError(f"{len(files)} calibration files were given for {len(streams)} camera(s)")
        self.streams = streams
        self._links = links
        left = streams[0]
        rectified = rectified_choice(label_of(left), left.is_rectified if rectified is None else rectified)
        if not (left.is_topic or len(files) > 1):
            _read_together(streams, rectified)
            left.published = left.camera
        stored = read_rig(files, rectified, [label_of(stream) for stream in streams], present)
        self.stored = len(stored)  # so many cameras come from the user's files
        for stream, camera in zip(streams, stored, strict=False):
            stream.camera = camera
        for stream in streams[max(2, len(stored)) :]:
            if files or stream.camera is None:  # its own pose may be in another frame than the files'
                log.warning("found no calibration for %s, so it is left out", stream.name)
                streams.remove(stream)

    def place_right_cameras(self, is_one_head: bool) -> None:
        """Give each pair its baseline. One that cannot be right is refused."""
        streams = self.streams
        cameras = [stream.camera for stream in streams]
        for left, right in (Rig.of_heads([cameras]) if is_one_head else Rig.of(cameras)).heads:
            if right is None or not (first := cameras[left]) or not (second := cameras[right]):
                continue
            if left == 0:
                streams[1].camera = self.right_camera(first, second, streams[0].published)
            elif problem := baseline_problem(first, second):
                raise InputError(f"cannot use {streams[right].name}: {problem}")

    def right_camera(self, left: Camera, right: Camera, published: Camera | None) -> Camera:
        """The second camera in its place. `published` is the first as its camera_info has it."""
        is_from_info = self.streams[0].is_topic and self.stored < 2
        if is_from_info and self.stored and published:
            right = beside(left, published, right)
        return self._links.right_camera(left, right, is_from_info)

    def depth_registration(
        self, depth: Stream, camera: Camera, published: Camera | None, own: Camera | None
    ) -> DepthRegistration | None:
        """What moves the depth, whose camera is `own`, into the first camera."""
        source = DepthSource(label_of(depth), depth.frame_id, own, depth.is_aligned)
        return self._links.depth_registration(camera, published, source)


class RigFollower:
    """The calibration at each frame of one pass, as it changes with a zoom, a refocus or another binning.

    `cameras` is empty as long as they are the streams' own. The user's files replace all of it.
    """

    def __init__(
        self, rig: RecordedRig, depth: Stream | None, registration: DepthRegistration | None
    ) -> None:
        self.cameras: list[Camera | None] = []
        self.registration = registration
        self._rig = rig
        self._depth = depth
        self._changes = [_Changes(stream, side >= rig.stored) for side, stream in enumerate(rig.streams[:2])]
        self._changes.append(_Changes(depth, is_used=not rig.stored))
        self._lap = 0
        self._stamp_ns: int | None = None

    def advance(self, stamp_ns: int) -> None:
        """Go on to the frame with this stamp."""
        self._lap += self._stamp_ns is not None and has_jumped_back(self._stamp_ns, stamp_ns)
        self._stamp_ns = stamp_ns
        have_changed = [each.until(self._lap, stamp_ns) for each in self._changes]
        if any(have_changed):
            try:
                self._calibrate()
            except InputError as error:
                raise InputError(
                    f"camera_info changes at {stamp_ns / 1e9:.3f} s, and then {error}"
                ) from error

    def _calibrate(self) -> None:
        rig = self._rig
        *published, own = (each.camera for each in self._changes)
        cameras = [stream.camera for stream in rig.streams]
        for side in range(rig.stored, len(published)):
            if (first := cameras[side]) and (latest := published[side]):
                cameras[side] = replace(latest, imu=first.imu)
        if len(cameras) > 1 and rig.stored < 2 and (left := cameras[0]) and (right := cameras[1]):
            cameras[1] = rig.right_camera(left, right, published[0])
        if self._depth and (left := cameras[0]):
            self.registration = rig.depth_registration(self._depth, left, published[0], own)
        if rig.stored < len(published):
            if not self.cameras:
                log.info("camera_info changes, and the calibration follows it")
            self.cameras = cameras

"""`open_recording`: finds the streams of any recording, and their calibration."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.rig import checked_pair
from featmatch_ros.io.recordings import rig
from featmatch_ros.io.recordings.bags.bag import Bag
from featmatch_ros.io.recordings.bags.files import bag_files
from featmatch_ros.io.recordings.folders import open_file, open_folder
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.imu_files import imu_file
from featmatch_ros.io.recordings.picture_files import calibrations_in
from featmatch_ros.io.recordings.streams import ImuStream, Layout, Shot, Stream
from featmatch_ros.sensors.clock import NOMINAL_RATE

log = logging.getLogger(__name__)


class _Source:
    """A recording's path, and its bag if it is one."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        files = bag_files(path)
        self.path = path
        self.bag = Bag(path, files) if files else None
        self.lookup: rig.Lookup = self.bag.transforms.lookup if self.bag else rig.no_transforms

    def layout(self, topic: str | None, stereo: bool, taken: Sequence[str]) -> Layout:
        if self.bag:
            return self.bag.layout(topic, stereo, taken)
        if topic:
            raise InputError(f"--topic is for bags, and {self.path} is none")
        return self._files(depth=False)

    def _files(self, depth: bool) -> Layout:
        return open_folder(self.path, depth) if self.path.is_dir() else open_file(self.path, depth)

    def _find(self, name: str) -> Path:
        """A path that the user gave, inside the recording or else from the working folder."""
        return self.path / name if (self.path / name).exists() else Path(name)

    def companion(self, name: str, depth: bool) -> Stream:
        """A topic of this bag, or the images of another recording."""
        if self.bag and not Path(name).exists():
            return self.bag.stream(name, depth)
        other = _Source(self._find(name))
        if other.bag:
            return other.bag.stream(other.bag.layout(None).left.name, depth)
        return other._files(depth).left

    def imu(self, name: str, left: Stream) -> ImuStream:
        """A topic of this bag, a table, or the IMU of another bag."""
        if self.bag and not self._find(name).exists():
            return self.bag.imu(name, left)
        other = _Source(self._find(name))
        return other.bag.imu(None, left) if other.bag else imu_file(other.path)


def _open_further(openers: Sequence[Callable[[], Stream]]) -> Iterator[Stream]:
    """The cameras after the first two, up to one that cannot be opened."""
    try:
        yield from (opener() for opener in openers)
    except InputError as error:
        log.warning("%s. Going on without that camera and those after it", error)


def _calibrate(streams: list[Stream], files: Sequence[Path], rectified: bool | None) -> None:
    """The user's calibration. It may have another frame than a further camera's own, which is dropped."""
    if len(files) > len(streams):
        raise InputError(f"{len(files)} calibration files were given for {len(streams)} camera(s)")
    for stream in streams[2:] if files else ():
        stream.camera = None
    for stream, camera in zip(streams, read_rig(files, rectified), strict=False):
        stream.camera = camera


def _calibrate_together(streams: list[Stream]) -> None:
    """Read the files that lie in the cameras' folders as one rig, so that the baseline is checked."""
    calibrated = list(takewhile(lambda stream: stream.camera, streams))
    files = [path for stream in calibrated for path in calibrations_in(Path(stream.name))[:1]]
    if len(files) == len(calibrated) > 1:
        with suppress(InputError):  # each stream has warned of its own file
            cameras = read_rig(files, None)
            if cameras[0] == streams[0].camera:  # else the layout has a calibration of its own
                for stream, camera in zip(streams[1:], cameras[1:], strict=False):
                    stream.camera = camera


def _set_rate(stream: Stream, rate: float | None) -> None:
    """Stamp the images at the user's rate. Without one, say so if the rate is a guess."""
    own_shots = stream.shots

    def evenly_stamped() -> Iterator[Shot]:
        return (shot._replace(stamp_ns=round(index * period_ns)) for index, shot in enumerate(own_shots()))

    if rate:
        period_ns = 1e9 / rate
        stream.shots = evenly_stamped
        stream.timed = False
        stream.has_rate = True
    elif not stream.has_rate and stream.count > 1:
        log.warning(
            "the images of %s have no times, so %d Hz is assumed for their stamps, and results have no "
            "velocities. Give --fps, or put a times.txt beside them",
            stream.name,
            NOMINAL_RATE,
        )


def _add_imu(
    recording: Recording, source: _Source, layout: Layout, choice: str | bool, is_restamped: bool
) -> None:
    """The cameras keep a mounting only if there is an IMU to go with it."""
    left = recording.left
    mounting = None
    try:
        if isinstance(choice, str):
            imu: ImuStream | None = source.imu(choice, left)
        else:
            imu = layout.imu() if choice and layout.imu else None
        if imu:
            try:
                if is_restamped:
                    raise InputError("--fps replaces the images' own times, by which its samples are found")
                mounting = rig.imu_mounting(left, imu, source.lookup)
            except InputError as error:
                raise InputError(f"cannot use the IMU {imu.name}: {error}") from error
            log.info("using the IMU %s", imu.name)
            recording.imu = imu
    except InputError as error:
        if isinstance(choice, str):
            raise
        log.warning("%s. Going on without the IMU", error)
    for stream in recording.streams:
        if stream.camera and not (mounting and left.camera):
            stream.camera = replace(stream.camera, imu=None)
        elif stream.camera and mounting and left.camera and not stream.camera.imu:
            camera_from_left = np.linalg.inv(stream.camera.pose) @ left.camera.pose
            own = replace(mounting, camera_from_imu=camera_from_left @ mounting.camera_from_imu)
            stream.camera = replace(stream.camera, imu=own)


def open_recording(
    path: Path,
    *,
    topic: str | None = None,
    stereo: bool = False,
    right: str | None = None,
    depth: str | None = None,
    depth_scale: float = 0.0,
    calibration: Sequence[Path] = (),
    rectified: bool | None = None,
    find_range: bool = False,
    every_camera: bool = False,
    imu: str | bool = True,
    side_by_side: bool = False,
    rate: float | None = None,
) -> Recording:
    """A bag, a folder, a listing, a video or a picture.

    `right`, `depth` and `imu` are paths, or topics of the same bag; `imu` may also say whether to
    use the recording's own. With `find_range`, a right camera or else depth images are used if the
    recording has them. With `every_camera`, so are all of cam0 to camN that have a calibration, unless
    the other sensors are named. `rate`, in Hz, replaces the images' times.
    """
    if side_by_side and right:
        raise InputError("--side-by-side and --right both say where the right camera is; give one")
    source = _Source(path)
    taken = [name for name in (right, depth) if name]
    layout = source.layout(topic, (stereo or find_range) and not (taken or side_by_side), taken)
    left = layout.left
    streams = [left]
    recording = Recording(streams, side_by_side=side_by_side)
    is_restamped = bool(rate) and left.timed
    _set_rate(left, rate)

    if side_by_side:
        streams.append(Stream(left.name, 0, lambda: iter(())))
    elif right:
        streams.append(source.companion(right, depth=False))
    elif every_camera and layout.others and not (stereo or depth):
        streams += [layout.others[0](), *_open_further(layout.others[1:])]
        recording.is_one_head = False
    elif layout.right and (stereo or (find_range and not depth)):
        streams.append(layout.right())
    elif stereo:
        raise InputError(f"found no right camera in {path}. Name it with --right, or give --side-by-side")
    if depth:
        recording.depth = source.companion(depth, depth=True)
    elif layout.depth and find_range and len(streams) == 1:
        recording.depth = layout.depth()

    recorded_camera = left.camera
    if not (source.bag or side_by_side or len(calibration) > 1):
        _calibrate_together(streams)
    _calibrate(streams, calibration, rectified)
    for stream in streams[2:]:
        if stream.camera is None:
            log.warning("found no calibration for %s, so it is left out", stream.name)
            streams.remove(stream)
    if len(streams) > 1:
        rig.complete_baseline(left, streams[1], source.lookup)
        if source.bag and not calibration and left.camera and streams[1].camera:
            streams[1].camera = checked_pair(left.camera, streams[1].camera)
    if recording.depth:
        recording.depth.depth_scale = depth_scale or recording.depth.depth_scale
        try:
            recording.registration = rig.depth_registration(
                left, recording.depth, recorded_camera, source.lookup
            )
        except InputError as error:
            if depth:
                raise
            log.warning("%s. Going on without depth", error)
            recording.depth = None
    _add_imu(recording, source, layout, imu, is_restamped)
    return recording

"""`open_recording`: finds the streams of any recording, and their calibration."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.calibration.tf_links import TfLinks, no_transforms
from featmatch_ros.io.recordings.bags.bag import Bag
from featmatch_ros.io.recordings.bags.files import bag_files
from featmatch_ros.io.recordings.folders import open_file, open_folder
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.imu_clock import on_images_clock
from featmatch_ros.io.recordings.imu_files import imu_file
from featmatch_ros.io.recordings.pairing import places_in_time
from featmatch_ros.io.recordings.recorded_rig import RecordedRig
from featmatch_ros.io.recordings.streams import ImuStream, Layout, Shot, Stream
from featmatch_ros.sensors.clock import NOMINAL_RATE
from featmatch_ros.sensors.imu import ImuSample

log = logging.getLogger(__name__)


class _Source:
    """A recording's path, and its bag if it is one."""

    def __init__(self, path: Path, rectified: bool | None = None) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        files = bag_files(path)
        self.path = path
        self.bag = Bag(path, files, rectified) if files else None
        self._rectified = rectified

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
        other = _Source(self._find(name), self._rectified)
        if other.bag:
            return other.bag.stream(other.bag.layout(None).left.name, depth)
        return other._files(depth).left

    def imu(self, name: str, left: Stream) -> ImuStream:
        """A topic of this bag, a table, or the IMU of another bag."""
        if self.bag and not self._find(name).exists():
            return self.bag.imu(name, left)
        other = _Source(self._find(name))
        if other.bag:  # whose recorder's clock says nothing of these images
            return replace(other.bag.imu(None, left), delays=lambda: None)
        return imu_file(other.path)


def _open_further(openers: Sequence[Callable[[], Stream]]) -> Iterator[Stream]:
    """The cameras after the first two, up to one that cannot be opened."""
    try:
        yield from (opener() for opener in openers)
    except InputError as error:
        log.warning("%s. Going on without that camera and those after it", error)


def _set_rate(stream: Stream, rate: float | None) -> None:
    """Stamp the images at the user's rate. Without one, say so if the rate is a guess."""
    own_shots = stream.shots

    def evenly_stamped() -> Iterator[Shot]:
        places = count() if stream.is_restamped or not stream.files else places_in_time(stream.files)
        return (
            shot._replace(stamp_ns=round(place * period_ns), recorded_ns=shot.stamp_ns)
            for place, shot in zip(places, own_shots(), strict=False)
        )

    if rate:
        period_ns = 1e9 / rate
        stream.shots = evenly_stamped
        stream.is_restamped, stream.timed = stream.timed, False
        stream.has_rate = True
    elif stream.times_problem:
        raise InputError(f"{stream.times_problem}. Mend it, move it away, or give --fps")
    elif not stream.has_rate and stream.count != 1:
        log.warning(
            "the images of %s have no times, so %d Hz is assumed for their stamps, and results have no "
            "velocities. Give --fps, or put a times.txt beside them",
            stream.name,
            NOMINAL_RATE,
        )


def _imu_mounting(left: Stream, imu: ImuStream, links: TfLinks) -> ImuCalibration:
    """From the camera's calibration, else from TF. The error says why there is none."""
    if left.camera is None:
        raise InputError("the camera has no calibration. Give it with --calibration")
    if left.camera.imu:
        return left.camera.imu
    if mounting := links.imu_mounting(imu.frame_id):
        return mounting
    problem = "its mounting is not in the calibration"
    if imu.frame_id:
        problem += f", and no TF links '{imu.frame_id}' to '{left.frame_id}'"
    raise InputError(f"{problem}. Give a --calibration that has it, such as Kalibr's camchain-imucam.yaml")


def _add_depth(recording: Recording, rig: RecordedRig, is_named: bool) -> None:
    """Have the depth registered to the first camera. Only depth that the user has named must be usable."""
    depth, left = recording.depth, recording.left
    if depth and left.camera:
        try:
            recording.registration = rig.depth_registration(depth, left.camera, left.published, depth.camera)
        except InputError as error:
            if is_named:
                raise InputError(f"cannot use {depth.name}: {error}") from error
            log.warning("cannot use %s: %s. Going on without depth", depth.name, error)
            recording.depth = None


def _scaled(imu: ImuStream, factor: float) -> ImuStream:
    """The IMU with its accelerations multiplied."""

    def samples() -> Iterator[ImuSample]:
        for sample in imu.samples():
            x, y, z = sample.accel
            yield sample._replace(accel=(factor * x, factor * y, factor * z))

    return imu if factor == 1 else replace(imu, samples=samples)


def _add_imu(
    recording: Recording,
    source: _Source,
    layout: Layout,
    links: TfLinks,
    choice: str | bool,
    offset: float | None,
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
                if left.is_restamped:
                    raise InputError("--fps replaces the images' own times, by which its samples are found")
                found = _imu_mounting(left, imu, links)
                imu, mounting = on_images_clock(left, imu, found, offset), found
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
    aligned_depth: bool = False,
    calibration: Sequence[Path] = (),
    rectified: bool | None = None,
    find_range: bool = False,
    every_camera: bool = False,
    imu: str | bool = True,
    imu_offset: float | None = None,
    accel_scale: float = 1.0,
    side_by_side: bool = False,
    rate: float | None = None,
) -> Recording:
    """A bag, a folder, a listing, a video or a picture.

    `right`, `depth` and `imu` are paths, or topics of the same bag; `imu` may also say whether to
    use the recording's own. With `find_range`, a right camera or else depth images are used if the
    recording has them. With `every_camera`, so are all of cam0 to camN that have a calibration, unless
    the other sensors are named. `rate`, in Hz, replaces the images' times. `imu_offset` is the seconds
    by which the IMU's clock is further ahead than its calibration says, and `accel_scale` a factor on its
    accelerations.
    """
    if side_by_side and right:
        raise InputError("--side-by-side and --right both say where the right camera is; give one")
    source = _Source(path, rectified)
    taken = [name for name in (right, depth) if name]
    layout = source.layout(topic, (stereo or find_range) and not (taken or side_by_side), taken)
    left = layout.left
    streams = [left]
    recording = Recording(streams, side_by_side=side_by_side)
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

    lookup = source.bag.transforms.lookup if source.bag else no_transforms
    links = TfLinks(lookup, left.frame_id, streams[1].frame_id if len(streams) > 1 else "")
    rig = RecordedRig(streams, links, calibration, rectified, source.bag.image_topics if source.bag else ())
    rig.place_right_cameras(recording.is_one_head)
    recording.recorded_rig = rig
    if recording.depth:
        recording.depth.depth_scale = depth_scale or recording.depth.depth_scale
        recording.depth.is_aligned = aligned_depth
    _add_depth(recording, rig, is_named=bool(depth))
    _add_imu(recording, source, layout, links, imu, imu_offset)
    recording.imu = recording.imu and _scaled(recording.imu, accel_scale)
    return recording

"""Opens any recording, and pairs its streams into frames."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.encodings import depth_in_metres
from featmatch_ros.io.recordings.bag_files import bag_files
from featmatch_ros.io.recordings.bags import Bag
from featmatch_ros.io.recordings.folders import open_folder, picture_stream, tum_listing
from featmatch_ros.io.recordings.streams import Layout, Shot, Stream
from featmatch_ros.io.recordings.video import open_video
from featmatch_ros.pictures import SUFFIXES

log = logging.getLogger(__name__)

STEREO_TOLERANCE = 0.005  # seconds
DEPTH_TOLERANCE = 0.02
MAX_WARNINGS = 5
LOOK_AHEAD = 16  # shots


class Frame(NamedTuple):
    stamp_ns: int
    image: np.ndarray
    right: np.ndarray | None
    depth: np.ndarray | None  # metres


def _follower(other: Stream | None, left: Stream, tolerance: float) -> Callable[[Shot], Shot | None]:
    """Gives the other stream's partner for each shot of the left one, in order."""
    shots = chain(other.shots() if other else (), repeat(None))
    if not (other and other.timed and left.timed):
        return lambda _: next(shots)
    ahead = deque(islice(shots, LOOK_AHEAD))

    def partner(shot: Shot) -> Shot | None:
        def gap(candidate: Shot | None) -> float:
            return abs(candidate.stamp_ns - shot.stamp_ns) / 1e9 if candidate else math.inf

        def drop(count: int) -> None:
            for _ in range(count):
                ahead.popleft()
                ahead.append(next(shots))

        def approach() -> None:
            while ahead[1] and gap(ahead[1]) <= gap(ahead[0]):
                drop(1)

        approach()
        # An odd stamp, or the end of a lap before time jumped back, may stand in the way.
        drop(next((index for index, candidate in enumerate(ahead) if gap(candidate) <= tolerance), 0))
        approach()
        return ahead[0] if gap(ahead[0]) <= tolerance else None

    return partner


@dataclass
class Recording:
    left: Stream
    right: Stream | None = None
    depth: Stream | None = None
    skipped: int = 0  # images that could not be read

    @property
    def cameras(self) -> list[Camera]:
        """Left first, as far as they are known."""
        left, right = self.left.camera, self.right.camera if self.right else None
        return [left, right] if left and right else [left] if left else []

    def _load(self, shot: Shot | None) -> np.ndarray | None:
        try:
            return shot.load() if shot else None
        except InputError as error:
            self.skipped += 1
            if self.skipped <= MAX_WARNINGS:
                log.warning("skipping an image: %s", error)
            return None

    def frames(self, stride: int = 1, tolerance: float = STEREO_TOLERANCE) -> Iterator[Frame]:
        right_of = _follower(self.right, self.left, tolerance)
        depth_of = _follower(self.depth, self.left, max(tolerance, DEPTH_TOLERANCE))
        shots, read = ((shot, right_of(shot), depth_of(shot)) for shot in self.left.shots()), 0
        for left, right, depth in islice(shots, 0, None, stride):
            if (image := self._load(left)) is not None:
                samples, read = self._load(depth), read + 1
                if samples is not None and self.depth:
                    samples = depth_in_metres(samples, self.depth.depth_scale)
                yield Frame(left.stamp_ns, image, self._load(right), samples)
        if not read:
            raise InputError(f"{self.left.name} holds no image that can be read")


def _open(path: Path, topic: str | None = None, depth: bool = False) -> Layout:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if files := bag_files(path):
        bag = Bag(path, files)
        layout = bag.layout(topic)
        return Layout(bag.stream(layout.left.name, True)) if depth else layout
    if topic:
        raise InputError(f"--topic is for bags, and {path} is none")
    if path.is_dir():
        return open_folder(path, depth)
    if path.suffix.lower() in SUFFIXES:
        return Layout(picture_stream(path, [path], None, depth))
    if path.name in ("rgb.txt", "depth.txt"):
        return Layout(tum_listing(path, depth))
    return Layout(open_video(path))


def _calibrate(streams: list[Stream], files: Sequence[Path], rectified: bool | None) -> None:
    if len(files) > len(streams):
        raise InputError(f"{len(files)} calibration files were given for {len(streams)} camera(s)")
    for stream, camera in zip(streams, read_rig(files, rectified), strict=False):
        stream.camera = camera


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
) -> Recording:
    """`right` and `depth` are paths, or topics of the same bag.

    With `find_range`, a right camera or else depth images are used if the recording has them.
    """
    bag = Bag(path, files) if path.exists() and (files := bag_files(path)) else None
    named = tuple(name for name in (right, depth) if name)
    layout = bag.layout(topic, (stereo or find_range) and not named, named) if bag else _open(path, topic)

    def companion(name: str, is_depth: bool) -> Stream:
        if bag and not Path(name).exists():
            return bag.stream(name, is_depth)
        return _open(path / name if (path / name).exists() else Path(name), depth=is_depth).left

    recording = Recording(layout.left)
    if right:
        recording.right = companion(right, False)
    elif layout.right and (stereo or (find_range and not depth)):
        recording.right = layout.right()
    elif stereo:
        raise InputError(f"found no right camera in {path}. Name it with --right")
    if depth:
        recording.depth = companion(depth, True)
    elif layout.depth and find_range and not recording.right:
        recording.depth = layout.depth()
    if recording.depth and depth_scale:
        recording.depth = replace(recording.depth, depth_scale=depth_scale)
    _calibrate([stream for stream in (recording.left, recording.right) if stream], calibration, rectified)
    return recording

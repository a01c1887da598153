"""What all layouts of picture files share: finding the files and the calibration, and making a stream."""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.recordings.decode_ahead import DecodeAhead
from featmatch_ros.io.recordings.pairing import frame_numbers, places_in_time
from featmatch_ros.io.recordings.streams import NOMINAL_PERIOD_NS, Shot, Stream, natural_order
from featmatch_ros.pictures import SUFFIXES, read_picture

log = logging.getLogger(__name__)

CALIBRATION_NAMES = (
    "camera.yaml",
    "camera_info.yaml",
    "calibration.yaml",
    "sensor.yaml",
    "ost.yaml",
    "ost.txt",
)


def pictures_in(folder: Path, depth: bool = False) -> list[Path]:
    """A folder's pictures in natural order, without hidden files."""
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES and path.is_file()]
    # 7-Scenes and its kin keep both kinds in one folder.
    wanted = [path for path in files if ("depth" in path.name.lower()) == depth]
    return sorted(wanted or files, key=natural_order)


def _in_order(timed_files: list[tuple[int, Path]]) -> list[tuple[int, Path]]:
    """By time, if the names agree or the list is just reversed. Else the clock may have jumped back."""
    by_time = sorted(timed_files, key=lambda entry: entry[0])
    names = (natural_order(path) for _, path in by_time)
    if by_time == timed_files[::-1] or all(earlier < later for earlier, later in pairwise(names)):
        return by_time
    return timed_files


def times_by_number(stamps: list[int], files: list[Path], source: Path) -> list[int]:
    """The times of files that are numbered by their rows from 0, in a list that also has lost ones'."""
    numbers = frame_numbers(files) or [int(path.stem) for path in files[:1] if path.stem.isdecimal()]
    if len(numbers) != len(files) or max(numbers) >= len(stamps):
        raise InputError(f"{source} has {len(stamps)} times for {len(files)} images")
    return [stamps[number] for number in numbers]


def picture_stream(source: Path, files: list[Path], stamps: list[int] | None) -> Stream:
    """The files in order, at their times or else at the nominal rate."""
    if not files:
        raise InputError(f"{source} holds no images ({' '.join(sorted(SUFFIXES))})")
    times = stamps or [round(place * NOMINAL_PERIOD_NS) for place in places_in_time(files)]
    if len(times) != len(files):
        times = times_by_number(times, files, source)
    timed_files = _in_order(list(zip(times, files, strict=True)))

    def load(path: Path) -> np.ndarray:
        camera = stream.camera  # one that was calibrated on the stored pixels keeps them unturned
        return read_picture(path, (camera.width, camera.height) if camera else None)

    def shots() -> Iterator[Shot]:
        folder = source if source.is_dir() else source.parent
        ahead = DecodeAhead([path for _, path in timed_files], load)
        return (
            Shot(time, partial(ahead.load, index), os.path.relpath(path, folder))
            for index, (time, path) in enumerate(timed_files)
        )

    stream = Stream(str(source), len(files), shots, timed=stamps is not None, has_rate=stamps is not None)
    stream.files = [path for _, path in timed_files]
    return stream


def first_camera(candidates: Iterable[Path], index: int = 0, rectified: bool | None = None) -> Camera | None:
    """A calibration that we came upon stops nothing if it is bad: the user may be giving another."""
    for path in filter(Path.is_file, candidates):
        try:
            cameras = read_calibration(path, rectified)
        except InputError as error:
            log.warning("%s", error)
        else:
            return cameras[index] if index < len(cameras) else None
    return None


def calibrations_in(folder: Path) -> list[Path]:
    """The files in a folder that have one of a calibration's usual names."""
    named = [folder / name for name in CALIBRATION_NAMES]
    return [*filter(Path.is_file, named), *sorted(folder.glob("*camchain*.yaml"))]


def camera_beside(folder: Path) -> Camera | None:
    """The calibration that lies in a folder."""
    return first_camera(calibrations_in(folder))

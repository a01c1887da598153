"""A plain folder of images, or left/ and right/. Their times may be in their names, or in a file."""

import logging
from functools import partial
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.listings import TIMES_NAMES, listed_name, listed_stamps, stamps_in_names
from featmatch_ros.io.recordings.pairing import frame_numbers
from featmatch_ros.io.recordings.picture_files import (
    camera_beside,
    picture_stream,
    pictures_in,
)
from featmatch_ros.io.recordings.streams import Layout, Stream
from featmatch_ros.io.recordings.tables import read_table
from featmatch_ros.io.recordings.time_units import SECONDS

log = logging.getLogger(__name__)


def _times_from(path: Path, files: list[Path]) -> list[int]:
    """Rows that name their images may come in any order; others stand for the images in order."""
    table = read_table(path)
    stamps = listed_stamps(table, SECONDS)
    stems = [Path(name).stem if (name := listed_name(row)) else row.fields[0] for row in table.rows]
    by_stem = dict(zip(stems, stamps, strict=True))
    if all(file.stem in by_stem for file in files):
        return [by_stem[file.stem] for file in files]
    numbers = frame_numbers(files)
    if numbers and max(numbers) - min(numbers) + 1 == len(stamps):  # also if some between have been lost
        return [stamps[number - min(numbers)] for number in numbers]
    if len(stamps) != len(files):
        raise InputError(f"{path} has {len(stamps)} times for {len(files)} images")
    return stamps


def _times_nearby(folder: Path, files: list[Path]) -> list[int] | None:
    """A file that we came upon stops nothing if it is bad: it may belong to something else."""
    places = folder, folder.resolve().parent
    for path in (place / name for place in places for name in TIMES_NAMES):
        if files and path.is_file():
            try:
                return _times_from(path, files)
            except InputError as error:
                log.warning("cannot use these times: %s", error)
    return None


def plain_stream(folder: Path, depth: bool = False, named_by_time: bool = False) -> Stream:
    """A folder's images. With `named_by_time`, a long number in their names is a time of any origin."""
    files = pictures_in(folder, depth)
    stamps = stamps_in_names(files, named_by_time)
    if stamps:
        files = [path for _, path in sorted(zip(stamps, files, strict=True))]
        stamps.sort()
    stream = picture_stream(folder, files, stamps or _times_nearby(folder, files))
    stream.camera = camera_beside(folder)
    return stream


def open_plain(folder: Path, depth: bool = False) -> Layout:
    """The folder's own images, or those in its left/ and right/, or in its images/."""
    if (folder / "left").is_dir() and (folder / "right").is_dir():
        return Layout(plain_stream(folder / "left"), partial(plain_stream, folder / "right"))
    if (folder / "images").is_dir() and not pictures_in(folder):
        stream = plain_stream(folder / "images", depth)
        stream.camera = stream.camera or camera_beside(folder)
        return Layout(stream)
    return Layout(plain_stream(folder, depth))

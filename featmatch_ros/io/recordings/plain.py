"""A plain folder of images, or left/ and right/. Their times may be in their names, or in a file."""

import logging
from functools import partial
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.listings import TIMES_NAMES, listed_name, listed_stamps, stamps_in_names
from featmatch_ros.io.recordings.pairing import check_one_series, frame_numbers
from featmatch_ros.io.recordings.picture_files import camera_beside, picture_stream, pictures_in
from featmatch_ros.io.recordings.streams import Layout, Stream
from featmatch_ros.io.recordings.tables import read_table
from featmatch_ros.io.recordings.time_units import SECONDS
from featmatch_ros.io.topic_names import STEREO_NAMES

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


def _stream(folder: Path, files: list[Path], named_by_time: bool = False) -> Stream:
    check_one_series(folder, files)
    stamps = stamps_in_names(files, named_by_time)
    if stamps:
        files = [path for _, path in sorted(zip(stamps, files, strict=True))]
        stamps.sort()
    return picture_stream(folder, files, stamps or _times_nearby(folder, files))


def plain_stream(folder: Path, depth: bool = False, named_by_time: bool = False) -> Stream:
    """A folder's images. With `named_by_time`, a long number in their names is a time of any origin."""
    stream = _stream(folder, pictures_in(folder, depth), named_by_time)
    stream.camera = camera_beside(folder)
    return stream


def _sides(paths: list[Path]) -> tuple[list[Path], list[Path]]:
    """Those that are named as a left camera's, and as its right one's. Empty unless there are both."""
    for words in STEREO_NAMES:
        left, right = ([path for path in paths if word.lower() in path.name.lower()] for word in words)
        if left and right and set(left).isdisjoint(right):
            return left, right
    return [], []


def open_plain(folder: Path, depth: bool = False) -> Layout:
    """The folder's own images, which may be a stereo pair's; or those in its left/ and right/, or images/."""
    files = pictures_in(folder, depth)
    folders = [
        path for path in folder.glob("[!.]*") if path.is_dir() and ("depth" in path.name.lower()) == depth
    ]
    is_usual = (folder / "left").is_dir() and (folder / "right").is_dir()
    left, right = ([folder / "left"], [folder / "right"]) if is_usual else _sides([] if files else folders)
    if len(left) == len(right) == 1:
        return Layout(plain_stream(left[0]), partial(plain_stream, right[0]))
    if (folder / "images").is_dir() and not files:
        layout = open_plain(folder / "images", depth)
        layout.left.camera = layout.left.camera or camera_beside(folder)
        return layout
    left, right = _sides(files)
    if len(left) + len(right) < len(files):
        left, right = files, []
    stream = _stream(folder, left)
    stream.camera = camera_beside(folder)
    return Layout(stream, partial(_stream, folder, right) if right else None)

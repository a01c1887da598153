"""The layout of EuRoC and TUM-VI: mav0/ holds cam0/ to camN/ and imu0/, each with a data.csv."""

import re
from functools import partial
from itertools import count, takewhile
from pathlib import Path

from featmatch_ros.io.recordings.imu_files import imu_file
from featmatch_ros.io.recordings.listings import listed_files, listed_stamps
from featmatch_ros.io.recordings.picture_files import camera_beside, picture_stream, pictures_in
from featmatch_ros.io.recordings.plain import plain_stream
from featmatch_ros.io.recordings.streams import Layout, Stream
from featmatch_ros.io.recordings.tables import read_table
from featmatch_ros.io.recordings.time_units import NANOSECONDS


def _is_camera(folder: Path) -> bool:
    """Without its listing, it must be named like one. Kalibr keeps the images in cam0/ itself."""
    has_data = (folder / "data").is_dir()
    if has_data and (folder / "data.csv").is_file():
        return True
    return bool(re.fullmatch(r"cam\d+", folder.name) and pictures_in(folder / "data" if has_data else folder))


def _camera_stream(folder: Path, depth: bool = False) -> Stream:
    data = folder / "data" if (folder / "data").is_dir() else folder
    if (folder / "data.csv").is_file():
        table = read_table(folder / "data.csv")
        files = listed_files(table, data, pictures_in(data, depth))
        stream = picture_stream(folder, files, listed_stamps(table, NANOSECONDS, files))
    else:
        stream = plain_stream(data, depth, named_by_time=True)
    stream.camera = stream.camera or camera_beside(folder)
    return stream


def open_euroc(folder: Path, depth: bool = False) -> Layout | None:
    """From the data set's root, or any folder on the way down to its images. None if it is no such layout."""
    folder = folder if folder.name not in ("", "..") else folder.resolve()
    candidates = [folder.parent if folder.name == "data" else folder]
    if (folder / "cam0/data.csv").is_file() or not pictures_in(folder):
        candidates = [folder / "mav0/cam0", folder / "cam0", *candidates]
    camera = next(filter(_is_camera, candidates), None)
    if camera is None:
        return None
    further = takewhile(_is_camera, (camera.parent / f"cam{index}" for index in count(1)))
    others = [partial(_camera_stream, other) for other in further] if camera.name == "cam0" else []
    imu = next(filter(Path.is_file, (camera.parent / "imu0/data.csv", camera.parent / "imu0.csv")), None)
    return Layout(
        _camera_stream(camera, depth),
        right=others[0] if others else None,
        imu=partial(imu_file, imu) if imu else None,
        others=others,
    )

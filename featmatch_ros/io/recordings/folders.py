"""Folders of images: plain ones, EuRoC, KITTI and TUM."""

import logging
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.grey import to_grey
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.recordings.streams import NOMINAL_PERIOD_NS, Layout, Shot, Stream, natural_order
from featmatch_ros.io.text import read_rows
from featmatch_ros.pictures import SUFFIXES, read_picture

log = logging.getLogger(__name__)

TUM_DEPTH_SCALE = 5000
CALIBRATION_NAMES = [
    "camera.yaml",
    "camera_info.yaml",
    "calibration.yaml",
    "sensor.yaml",
    "ost.yaml",
    "ost.txt",
]


def _load(path: Path, depth: bool) -> np.ndarray:
    return read_picture(path) if depth else to_grey(read_picture(path))


def _pictures(folder: Path, depth: bool = False) -> list[Path]:
    files = [p for p in folder.glob("*") if p.suffix.lower() in SUFFIXES and p.name[0] != "." and p.is_file()]
    # 7-Scenes and its kin keep both kinds in one folder.
    wanted = [path for path in files if ("depth" in path.name.lower()) == depth]
    return sorted(wanted or files, key=natural_order)


def picture_stream(source: Path, files: list[Path], stamps: list[int] | None, depth: bool = False) -> Stream:
    if not files:
        raise InputError(f"{source} holds no images ({' '.join(sorted(SUFFIXES))})")
    times = stamps or [round(index * NOMINAL_PERIOD_NS) for index in range(len(files))]
    if len(times) < len(files):
        raise InputError(f"{source} has {len(files)} images, but only {len(times)} times")

    def shots() -> Iterator[Shot]:
        return (Shot(time, partial(_load, path, depth)) for time, path in zip(times, files, strict=False))

    return Stream(str(source), len(files), shots, timed=stamps is not None)


def _nanoseconds(fields: list[str]) -> int:
    """Seconds, or KITTI's date and time of day."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", fields[0]):
        clock, _, fraction = fields[1].partition(".")
        moment = datetime.fromisoformat(f"{fields[0]} {clock}").replace(tzinfo=timezone.utc)
        return int(moment.timestamp()) * 10**9 + int(fraction.ljust(9, "0")[:9])
    return int(Decimal(fields[0]) * 10**9)


def _stamps(path: Path, rows: list[list[str]], per_unit: int = 1) -> list[int]:
    try:
        return [_nanoseconds(row) // per_unit for row in rows]
    except (ArithmeticError, ValueError, IndexError) as error:
        raise InputError(f"{path} has a line that does not start with a time") from error


def _first_camera(candidates: Iterable[Path], index: int = 0, rectified: bool | None = None) -> Camera | None:
    """A calibration that we came upon stops nothing if it is bad: the user may be giving another."""
    for path in filter(Path.is_file, candidates):
        try:
            cameras = read_calibration(path, rectified)
        except InputError as error:
            log.warning("%s", error)
        else:
            return cameras[index] if index < len(cameras) else None
    return None


def _camera_beside(folder: Path) -> Camera | None:
    return _first_camera(
        [*(folder / name for name in CALIBRATION_NAMES), *sorted(folder.glob("*camchain*.yaml"))]
    )


def _plain(folder: Path, depth: bool) -> Stream:
    files = _pictures(folder, depth)
    stamps = None
    if all(re.fullmatch(r"\d{19}|\d{10}\.\d+", path.stem) for path in files):  # named by their Unix times
        stamps = sorted(int(p.stem) if "." not in p.stem else _nanoseconds([p.stem]) for p in files)
        files.sort(key=lambda path: Decimal(path.stem))
    stream = picture_stream(folder, files, stamps, depth)
    stream.camera = _camera_beside(folder)
    return stream


def _euroc(folder: Path, depth: bool = False) -> Stream:
    rows = read_rows(folder / "data.csv")
    stamps = _stamps(folder / "data.csv", rows, 10**9)
    stream = picture_stream(folder, [folder / "data" / row[-1] for row in rows], stamps, depth)
    stream.camera = _camera_beside(folder)
    return stream


def tum_listing(listing: Path, depth: bool = False) -> Stream:
    rows = read_rows(listing)
    stream = picture_stream(
        listing, [listing.parent / row[-1] for row in rows], _stamps(listing, rows), depth
    )
    stream.camera, stream.depth_scale = _camera_beside(listing.parent), TUM_DEPTH_SCALE
    return stream


def _kitti(folder: Path) -> Stream:
    """image_0 of the odometry set, or image_00 of a raw drive."""
    drive = folder.resolve().parent
    times = next((p for p in (drive / "times.txt", folder / "timestamps.txt") if p.is_file()), None)
    files = _pictures(folder) or _pictures(folder / "data")
    stream = picture_stream(folder, files, _stamps(times, read_rows(times)) if times else None)
    candidates = drive / "calib.txt", drive / "calib_cam_to_cam.txt", drive.parent / "calib_cam_to_cam.txt"
    stream.camera = _first_camera(candidates, int(folder.name[-1]), not drive.name.endswith("_extract"))
    return stream


def open_folder(folder: Path, depth: bool = False) -> Layout:
    """Takes a data set's root, or any folder on the way down to its images."""
    if (folder / "rgb.txt").is_file():
        listing = folder / "depth.txt"
        depths = partial(tum_listing, listing, True) if listing.is_file() else None
        return Layout(tum_listing(listing if depth else folder / "rgb.txt", depth), depth=depths)
    if (listing := folder.parent / f"{folder.name}.txt").is_file() and folder.name in ("rgb", "depth"):
        return Layout(tum_listing(listing, depth))
    for camera in (folder / "mav0/cam0", folder / "cam0", folder.parent if folder.name == "data" else folder):
        if (camera / "data.csv").is_file() and (camera / "data").is_dir():
            other = camera.parent / "cam1"
            paired = camera.name == "cam0" and (other / "data.csv").is_file()
            return Layout(_euroc(camera, depth), partial(_euroc, other) if paired else None)
    sequences = sorted(path for path in folder.glob("sequences/*") if path.is_dir())
    if len(sequences) > 1:
        raise InputError(f"{folder} holds several sequences; name one, such as {sequences[0]}")
    drive = sequences[0] if sequences else folder
    for camera in (folder, *(drive / f"image_{n}" for n in ("0", "00", "2", "02"))):
        if re.fullmatch(r"image_0?[0-3]", camera.name) and camera.is_dir() and not depth:
            side = int(camera.name[-1])
            other = camera.with_name(f"{camera.name[:-1]}{side + 1}")
            return Layout(
                _kitti(camera), partial(_kitti, other) if side % 2 == 0 and other.is_dir() else None
            )
    if (folder / "left").is_dir() and (folder / "right").is_dir():
        return Layout(_plain(folder / "left", False), partial(_plain, folder / "right", False))
    return Layout(_plain(folder, depth))

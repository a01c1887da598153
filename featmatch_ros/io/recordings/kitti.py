"""KITTI's layouts: image_0/ to image_3/ of the odometry set, and image_00/ to image_03/ of a drive.

KITTI-360's drives have the same folders, but its last two cameras are fisheyes that look sideways.
"""

import re
from functools import partial
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.listings import listed_stamps
from featmatch_ros.io.recordings.picture_files import first_camera, picture_stream, pictures_in
from featmatch_ros.io.recordings.streams import Layout, Stream
from featmatch_ros.io.recordings.tables import read_table
from featmatch_ros.io.recordings.time_units import SECONDS

LEFT_CAMERAS = ("image_0", "image_00", "image_2", "image_02")  # grey, and then colour
PICTURE_FOLDERS = "", "data", "data_rect", "data_rgb"  # in a camera's


def _camera_stream(folder: Path) -> Stream:
    drive = folder.resolve().parent
    times = next(filter(Path.is_file, (drive / "times.txt", folder / "timestamps.txt")), None)
    pictures = next(filter(pictures_in, (folder / name for name in PICTURE_FOLDERS)), folder)
    files = pictures_in(pictures)
    stamps = listed_stamps(read_table(times), SECONDS) if times else []
    stream = picture_stream(folder, files, stamps or None)
    calibrations = drive / "calib.txt", drive / "calib_cam_to_cam.txt", drive.parent / "calib_cam_to_cam.txt"
    is_raw = drive.name.endswith("_extract") or pictures.name == "data_rgb"
    stream.is_rectified = False if is_raw else None
    stream.camera = first_camera(calibrations, int(folder.name[-1]), stream.is_rectified)
    if stream.camera is None:
        kitti_360 = drive.parent.parent / "calibration"
        stream.camera = first_camera([kitti_360 / f"{folder.name}.yaml"]) or first_camera(
            [kitti_360 / "perspective.txt"], int(folder.name[-1]), stream.is_rectified
        )
    return stream


def open_kitti(folder: Path) -> Layout | None:
    """From the data set's root, a drive, or a camera's folder. None if it is no such layout."""
    if folder.name in PICTURE_FOLDERS[1:] and re.fullmatch(r"image_0[0-3]", folder.resolve().parent.name):
        folder = folder.resolve().parent
    drives = *folder.glob("sequences/*"), *folder.glob("data_2d_raw/*"), *folder.glob("*_drive_*")
    sequences = sorted(path for path in drives if path.is_dir())
    if len(sequences) > 1:
        raise InputError(f"{folder} holds several sequences; name one, such as {sequences[0]}")
    drive = sequences[0] if sequences else folder
    for camera in (folder, *(drive / name for name in LEFT_CAMERAS)):
        if re.fullmatch(r"image_0?[0-3]", camera.name) and camera.is_dir():
            index = int(camera.name[-1])
            right = camera.with_name(f"{camera.name[:-1]}{index + 1}")
            has_right = index % 2 == 0 and right.is_dir() and not (index and (right / "data_rgb").is_dir())
            return Layout(_camera_stream(camera), partial(_camera_stream, right) if has_right else None)
    return None

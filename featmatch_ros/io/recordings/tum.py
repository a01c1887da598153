"""The layout of TUM RGB-D: rgb.txt and depth.txt list times and files, or an associations file lists both."""

from functools import partial
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.listings import listed_files, listed_stamps
from featmatch_ros.io.recordings.picture_files import camera_beside, picture_stream
from featmatch_ros.io.recordings.streams import Layout, Stream
from featmatch_ros.io.recordings.tables import Table, is_picture_name, read_table
from featmatch_ros.io.recordings.time_units import SECONDS

DEPTH_SCALE = 5000


def _listed_stream(table: Table) -> Stream:
    folder = table.path.parent
    files = listed_files(table, folder)
    stream = picture_stream(table.path, files, listed_stamps(table, SECONDS, files))
    stream.camera = camera_beside(folder)
    stream.usual_depth_scale = DEPTH_SCALE
    return stream


def _halves(table: Table) -> list[Table]:
    """Rows of `time image time depth`, or depth first -> the images' table and the depth's."""
    halves = [
        table._replace(
            names=[], rows=[row._replace(fields=row.fields[start : start + 2]) for row in table.rows]
        )
        for start in (0, 2)
    ]
    first, second = table.rows[0].fields[1::2]
    return halves[::-1] if "depth" in first.lower() and "depth" not in second.lower() else halves


def open_listing(path: Path, depth: bool = False) -> Layout:
    """A file that lists times and images, or times, images and depth images."""
    table = read_table(path)
    if not table.rows:
        raise InputError(f"{path} is not a bag, an image or a video, and lists no images with their times")
    kinds = [[is_picture_name(field) for field in row.fields] for row in table.rows[:1]]
    if kinds != [[False, True, False, True]]:
        return Layout(_listed_stream(table))
    for row in table.rows:
        if len(row.fields) != 4:
            raise table.error(row, "there should be a time, an image, a time and a depth image")
    images, depths = _halves(table)
    if depth:
        return Layout(_listed_stream(depths))
    return Layout(_listed_stream(images), depth=partial(_listed_stream, depths))


def open_tum(folder: Path, depth: bool = False) -> Layout | None:
    """From the data set's root, or its rgb/ or depth/. None if it is no such layout."""
    if (folder / "rgb.txt").is_file():
        depths = folder / "depth.txt"
        layout = open_listing(depths if depth else folder / "rgb.txt", depth)
        return layout._replace(depth=lambda: open_listing(depths, True).left) if depths.is_file() else layout
    listing = folder.parent / f"{folder.name}.txt"
    if folder.name in ("rgb", "depth") and listing.is_file():
        return open_listing(listing, depth)
    associations = sorted(folder.glob("associat*.txt"))
    return open_listing(associations[0], depth) if associations and (folder / "rgb").is_dir() else None

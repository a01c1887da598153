"""Tells the layout of a folder, or of a file that is no bag."""

from pathlib import Path

from featmatch_ros.io.recordings.euroc import open_euroc
from featmatch_ros.io.recordings.kitti import open_kitti
from featmatch_ros.io.recordings.picture_files import picture_stream
from featmatch_ros.io.recordings.plain import open_plain
from featmatch_ros.io.recordings.streams import Layout
from featmatch_ros.io.recordings.tables import is_picture_name
from featmatch_ros.io.recordings.tum import open_listing, open_tum
from featmatch_ros.io.recordings.video import open_video


def open_folder(folder: Path, depth: bool = False) -> Layout:
    """Takes a data set's root, or any folder on the way down to its images."""
    layout = open_tum(folder, depth) or open_euroc(folder, depth)
    if layout is None and not depth:
        layout = open_kitti(folder)
    return layout or open_plain(folder, depth)


def open_file(path: Path, depth: bool = False) -> Layout:
    """One picture, a listing of pictures, or a video."""
    if is_picture_name(path.name):
        return Layout(picture_stream(path, [path], None))
    if path.name == "data.csv" and (layout := open_euroc(path.parent, depth)):
        return layout
    if path.suffix.lower() in (".txt", ".csv", ".tsv"):
        return open_listing(path, depth)
    return Layout(open_video(path))

"""Finds what earlier runs of `featmatch track` left in a folder, whichever release they were of.

A name proves nothing: a robot's wheels may have an odometry.csv, and a data set a colmap/. A file is ours
if its content says so. Where a killed run has left too little to tell, summary.json says what it wrote.
"""

import hashlib
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from featmatch_ros.files import remove_abandoned, writing
from featmatch_ros.io.calibration.writer import FIRST_LINE
from featmatch_ros.io.output import result_files as names
from featmatch_ros.io.output.colmap_model import NEXT_PICTURE, TABLES
from featmatch_ros.io.output.growing_bag import METADATA, TWIN_SUFFIX
from featmatch_ros.io.output.result_bag import TOPICS
from featmatch_ros.io.output.summary import read_summary

NAMED_FLAGS = "plot", "video", "rerun"  # whose files the user names
_POSES = rb"# stamp x y z qx qy qz qw\n((-?\d+\.\d{9}\s){8}|\Z)"
# For each table, the flag that writes it and how it starts. Later releases have added columns.
_TABLES = {
    names.TRACKS: (
        "",
        rb"frame,stamp,camera,id,x,y,age,vx,vy,(undistorted_\w+,){4}depth,keyframe(,image)?\n",
    ),
    names.TRAJECTORY: ("odometry", _POSES),
    names.MAP_TRAJECTORY: ("odometry", _POSES),
    names.ODOMETRY: (
        "odometry",
        rb"stamp,state,x,y,z,qx,qy,qz,qw,position_sigma,rotation_sigma,inliers[,\n]",
    ),
    names.KITTI_POSES: ("kitti", rb"(-?\d\.\d{9}e[-+]\d+\s){12}"),
}
_MEDIA = rb"(?s)\x89PNG|\xff\xd8|\xff\x4f|BM|II\*|MM\0|P[1-7fF]\s|RIFF|....(ftyp|jP  )|\x1aE\xdf\xa3|RRF|\Z"
_COLMAP_IMAGE = re.compile(rb"(\d+)(?: \S+){7} \d+ (\d{6,})\.png\n")
_COLMAP_BINARIES = "cameras.bin", "points3D.bin", "rigs.bin", "frames.bin", "images.bin"
_FIRST_NAME_OFFSET = 72  # in images.bin, after the count and the first image's id, pose and camera
_CLOSING_TIME = 60  # seconds by which a plot or a video may be older than the summary of its run
_CLOCK_STEP = 2  # seconds; FAT's, which is the coarsest


def file_digest(path: Path) -> str:
    """The SHA-256 of a file of any size."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _is_plain_file(path: Path) -> bool:
    """No run makes a link, so a link is the user's."""
    return path.is_file() and not path.is_symlink()


def _start(path: Path) -> bytes | None:
    """A file's first bytes; None if it is no plain file that can be read."""
    if _is_plain_file(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(1024)
    return None


def _starts_with(path: Path, pattern: bytes) -> bool:
    start = _start(path)
    return start is not None and re.match(pattern, start) is not None


def _is_our_database(path: Path) -> bool | None:
    """Whether rosbags wrote it, with none but our topics. None if it cannot be read."""
    if not _is_plain_file(path):
        return None
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # else a short file is refused outright
            writers = database.execute("SELECT ros_distro FROM schema").fetchall()
            topics = set(database.execute("SELECT name, type FROM topics"))
    except sqlite3.Error:
        return None
    return writers == [("rosbags",)] and topics <= TOPICS.items()


def _listed_pictures(table: Path) -> set[str] | None:
    """The pictures of an images.txt that we wrote; None for any other, such as COLMAP's own."""
    if not _is_plain_file(table):
        return None
    pictures = set()
    with table.open("rb") as file:
        for line in file:
            image = _COLMAP_IMAGE.fullmatch(line)
            if image is None or int(image[1]) != int(image[2]) + 1:
                return None
            pictures.add(f"{image[2].decode()}.png")
            file.readline()  # its points
    return pictures or None


def _is_another_binary_model(folder: Path) -> bool:
    first = re.match(rb"([^\0]+)\0", (_start(folder / "images.bin") or b"")[_FIRST_NAME_OFFSET:])
    return first is not None and not re.fullmatch(rb"\d{6,}\.png", first[1])


class EarlierRun:
    """`files` are the earlier results in `folder`, in an order in which to remove them.

    What shows that a file is ours comes after that file, so that a removal can be cut short.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        summary = folder / names.SUMMARY
        self._summary = read_summary(summary) if _is_plain_file(summary) else {}
        options = self._summary.get("options")
        self._options = options if isinstance(options, dict) else {}
        found = [
            *self._tables(),
            *self._calibration(),
            *self._bag(),
            *self._colmap_model(),
            *self._named_files(),
        ]
        self.files = [path for path in found if _is_plain_file(path)] + ([summary] if self._summary else [])

    def _tables(self) -> list[Path]:
        found = []
        for name, (flag, start) in _TABLES.items():
            path = self._folder / name
            if _starts_with(path, start) or (self._options.get(flag) and _start(path) == b""):
                found.append(path)
        tracks, frames = self._folder / names.TRACKS, self._folder / names.KITTI_FRAMES
        if self._summary and tracks not in found:  # every run writes both
            found.insert(0, tracks)
        # The first release with this file is the first whose summary has a version.
        is_expected = self._options.get("kitti") and "version" in self._summary
        is_beside_poses = not self._summary and self._folder / names.KITTI_POSES in found
        if (is_expected or is_beside_poses) and _starts_with(frames, rb"\d+\n|\Z"):
            found.insert(1, frames)
        return found

    def _calibration(self) -> list[Path]:
        path = self._folder / names.CALIBRATION
        return [path] if _starts_with(path, re.escape(FIRST_LINE.encode())) else []

    def _was_cut_short(self, flag: str) -> bool:
        return bool(self._options.get(flag)) and not self._summary["complete"]

    def _bag(self) -> list[Path]:
        folder = self._folder / names.BAG_FOLDER
        database = folder / f"{folder.name}.db3"
        twin = folder / f"{database.name}{TWIN_SUFFIX}"
        verdicts = [_is_our_database(database), _is_our_database(twin)]
        is_remnant = self._was_cut_short("rosbag") and False not in verdicts
        has_other_files = set(folder.glob("*.db3")) - {database} or any(folder.glob("*.mcap"))
        if folder.is_symlink() or not (any(verdicts) or (is_remnant and not has_other_files)):
            return []
        return [folder / METADATA, folder / f"{database.name}-journal", twin, database]

    def _colmap_model(self) -> list[Path]:
        folder = self._folder / names.COLMAP_FOLDER
        cameras, images, points = (folder / name for name in TABLES)
        listed = _listed_pictures(images)
        is_unfinished = self._was_cut_short("colmap")
        if folder.is_symlink() or (listed is None and (images.exists() or not is_unfinished)):
            return []
        pictures = [
            path
            for path in sorted(folder.glob("images/*"))
            if path.name in (listed or ()) or (is_unfinished and re.fullmatch(r"\d{6,}\.png", path.name))
        ]
        if (folder / "images").is_symlink():
            pictures = []
        # COLMAP prefers a binary model to the text that it was converted from.
        binaries = [] if _is_another_binary_model(folder) else [folder / name for name in _COLMAP_BINARIES]
        unfinished = [folder / NEXT_PICTURE] if is_unfinished else []
        return [*pictures, *unfinished, *binaries, cameras, points, images]

    def _named_files(self) -> list[Path]:
        recorded = self._summary.get("named_files")
        if not isinstance(recorded, dict):
            return self._unrecorded_named_files()
        return [
            path
            for name, digest in recorded.items()
            if (path := self._inside(name))
            and (file_digest(path) == digest if digest else _starts_with(path, _MEDIA))
        ]

    def _unrecorded_named_files(self) -> list[Path]:
        """Release 0.2.0 kept their names without the folder, so they must also be of the run's time."""
        given = [self._options.get(flag) for flag in NAMED_FLAGS]
        paths = [path for name in given if isinstance(name, str) and (path := self._inside(name))]
        if not paths:
            return []
        last_written = (self._folder / name for name in (names.SUMMARY, names.TRACKS))
        end = max(path.stat().st_mtime for path in last_written if path.exists())
        return [
            path
            for path in paths
            if -_CLOSING_TIME <= path.stat().st_mtime - end <= _CLOCK_STEP and _starts_with(path, _MEDIA)
        ]

    def _inside(self, name: str) -> Path | None:
        """The plain file of this name, unless that leads out of the folder."""
        path = self._folder / name
        return path if _is_plain_file(path) and self._folder.resolve() in path.resolve().parents else None

    def is_in_the_way(self, name: str) -> bool:
        """Whether a new result of this name would change, or mix with, something that is not ours."""
        path = self._folder / name
        if name not in (names.BAG_FOLDER, names.COLMAP_FOLDER) or path.is_symlink() or not path.is_dir():
            return (path.exists() or path.is_symlink()) and path not in self.files
        if not any(path in file.parents for file in self.files):
            return any(not entry.name.endswith(".partial") for entry in path.iterdir())
        return name == names.COLMAP_FOLDER and (
            _is_another_binary_model(path) or (path / "images").is_symlink()
        )

    def remove(self) -> None:
        """Remove the files, a killed run's partial ones, and the exports' folders if that empties them."""
        exports = [self._folder / name for name in (names.BAG_FOLDER, names.COLMAP_FOLDER)]
        folders = [folder for folder in exports if any(folder in file.parents for file in self.files)]
        for path in self.files:
            with writing(path):
                path.unlink(missing_ok=True)
        for name in (names.SUMMARY, names.CALIBRATION, *(self._options.get(flag) for flag in NAMED_FLAGS)):
            if isinstance(name, str):
                remove_abandoned(self._folder, re.escape(name))
        for folder in folders:
            for emptied in (folder / "images", folder):
                if not emptied.is_symlink():
                    remove_abandoned(emptied)
                    with suppress(OSError):  # the user's own files stay in it
                        emptied.rmdir()

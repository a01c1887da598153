"""Result folders made from synthetic tracks, and files of true poses."""

import csv
import json
import shutil
from collections import Counter

import numpy as np

from featmatch_ros import Camera, Odometry
from featmatch_ros.geometry.rig import Head
from featmatch_ros.geometry.se3 import quaternion
from featmatch_ros.io.output import result_files
from featmatch_ros.io.output.provenance import describe_camera
from support.synthetic import FOCAL, RATE

START_NS = 1_700_000_000 * 10**9


def write_run(folder, made, **summary):
    """The tables and the summary of the odometry on these tracks, each with a name like KITTI's images."""
    odometry = Odometry()
    tracks_text, odometry_text = result_files.TRACKS_HEADER, result_files.ODOMETRY_HEADER
    trajectory_text = result_files.TRAJECTORY_HEADER
    states = Counter()
    for frame, tracks in enumerate(made):
        stamp_ns = START_NS + round(tracks.stamp * 1e9)
        pose = odometry.update(tracks)
        states[result_files.state_of(pose)] += 1
        tracks_text += result_files.track_rows(
            frame, stamp_ns, Head(0, 1), tracks, (f"{frame:06d}.png",) * 2, True
        )
        odometry_text += result_files.odometry_row(stamp_ns, pose, odometry.reason, True)
        trajectory_text += result_files.trajectory_row(stamp_ns, pose.transform) if pose else ""
    rig = [Camera(700, 500, FOCAL, FOCAL, 0, 0, pose=pose) for pose in (np.eye(4), made[0].left_from_right)]
    content = {
        "frames": len(made),
        "states": states,
        "warnings": [],
        "complete": True,
        "options": {"odometry": True, "stride": 1},
        "cameras": [describe_camera(camera, (500, 700)) for camera in rig],
    }
    folder.mkdir(parents=True)
    (folder / "tracks.csv").write_text(tracks_text)
    (folder / "odometry.csv").write_text(odometry_text)
    (folder / "trajectory.txt").write_text(trajectory_text)
    (folder / "summary.json").write_text(json.dumps(content | summary))
    return folder


def copy_of(folder, target, without=(), **summary):
    """A copy without some files, and with these keys of its summary changed."""
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns(*without))
    if summary:
        path = target / "summary.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | summary))
    return target


def edit_table(path, change):
    """Rewrites a CSV file. `change` takes its rows as a list of dictionaries, and returns the new list."""
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        rows = change(list(reader))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]) if rows else reader.fieldnames, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def pose_rows(path, seconds, order="xyzw", nanoseconds=False):
    """The cells of a stamp, a position and a quaternion, for each of these times along a path."""
    rows = []
    for time in seconds:
        pose = path(time)
        turn = dict(zip("xyzw", quaternion(pose[:3, :3]), strict=True))
        stamp_ns = START_NS + round(time * 1e9)
        stamp = str(stamp_ns) if nanoseconds else f"{stamp_ns // 10**9}.{stamp_ns % 10**9:09d}"
        rows.append([stamp, *(f"{number:.9f}" for number in (*pose[:3, 3], *map(turn.get, order)))])
    return rows


def as_text(rows, delimiter=" "):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def write_tum(file, path, seconds=None):
    """By default at the times of 60 frames."""
    rows = pose_rows(path, np.arange(60) / RATE if seconds is None else seconds)
    file.write_text("# timestamp tx ty tz qx qy qz qw\n" + as_text(rows))
    return file


def write_kitti(file, path, count, rate=RATE):
    np.savetxt(file, [path(index / rate)[:3].ravel() for index in range(count)], "%.9e")
    return file

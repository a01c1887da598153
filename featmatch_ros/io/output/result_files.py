"""The files that `featmatch match` and `featmatch track` write. docs/commands.md gives their formats."""

import csv
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import write_bytes, writing
from featmatch_ros.geometry.rig import Head
from featmatch_ros.geometry.se3 import quaternion
from featmatch_ros.matching.matches import Matches
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.tracking.tracks import Observations, Tracks

TRACKS = "tracks.csv"
TRAJECTORY = "trajectory.txt"
MAP_TRAJECTORY = "map_trajectory.txt"
ODOMETRY = "odometry.csv"
KITTI_POSES = "poses_kitti.txt"
KITTI_FRAMES = "poses_kitti_frames.txt"
SUMMARY = "summary.json"
CALIBRATION = "measured_calibration.yaml"  # no name that a recording's own calibration is found by
COLMAP_FOLDER = "colmap"
BAG_FOLDER = "tracks_bag"

TRACKS_HEADER = (
    "frame,stamp,camera,id,x,y,age,vx,vy,"
    "undistorted_x,undistorted_y,undistorted_vx,undistorted_vy,depth,keyframe,image\n"
)
TRAJECTORY_HEADER = "# stamp x y z qx qy qz qw\n"
ODOMETRY_HEADER = (
    "stamp,state,x,y,z,qx,qy,qz,qw,position_sigma,rotation_sigma,inliers,reason,vx,vy,vz,wx,wy,wz\n"
)


def write_matches(path: Path, matches: Matches, provenance: dict[str, object]) -> None:
    """The keypoints, scores and matches of two images, and what made them, as JSON."""
    numbers = {"keypoints0": matches.keypoints0, "keypoints1": matches.keypoints1, "scores": matches.scores}
    numbers |= {"points0": matches.points0, "points1": matches.points1}
    rounded = {name: values.astype(float).round(4).tolist() for name, values in numbers.items()}
    write_bytes(path, json.dumps({**rounded, "matches": matches.matches.tolist(), **provenance}).encode())


def _seconds(stamp_ns: int) -> str:
    """With all nine decimals, which a float would lose."""
    whole, fraction = divmod(abs(stamp_ns), 10**9)
    sign = "-" if stamp_ns < 0 else ""
    return f"{sign}{whole}.{fraction:09d}"


def _text_cell(text: str, guard: str) -> str:
    """Text, quoted as CSV needs. `guard` goes before what a spreadsheet would run as a formula."""
    if not text:
        return ""
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = guard + text
    row = io.StringIO()
    csv.writer(row).writerow([text.encode(errors="surrogateescape").decode(errors="backslashreplace")])
    return row.getvalue().removesuffix("\r\n")


def _camera_rows(
    start: str, tracks: Tracks, seen: Observations, indices: np.ndarray, name: str, has_rate: bool
) -> list[str]:
    """The rows of one camera, each beginning with `start`. `name` is its image's."""
    depths = [f"{depth:.4f}" if depth else "" for depth in tracks.depths[indices].tolist()]
    columns = [  # the numbers, their format, and whether they are known
        (tracks.ids[:, None], "%d", True),
        (seen.points, "%.3f,%.3f", True),
        (tracks.ages[:, None], "%d", True),
        (seen.velocities, "%.2f,%.2f", has_rate),
        (seen.undistorted, "%.6f,%.6f", tracks.calibrated),
        (seen.undistorted_velocities, "%.6f,%.6f", tracks.calibrated and has_rate),
    ]
    # One template for the whole row is twice as quick as a format for each number.
    template = ",".join(cells if is_known else "," for _, cells, is_known in columns)
    end = f"{tracks.is_keyframe:d},{_text_cell(name, './')}\n"  # ./=1.png is still the path of =1.png
    rows = np.hstack([numbers for numbers, _, is_known in columns if is_known])[indices].tolist()
    return [f"{start},{template % tuple(row)},{depth},{end}" for row, depth in zip(rows, depths, strict=True)]


def track_rows(
    frame: int, stamp_ns: int, head: Head, tracks: Tracks, names: Sequence[str], has_rate: bool
) -> str:
    """One head's lines of tracks.csv, the left camera's first. `names` are those of the rig's images."""
    start = f"{frame},{_seconds(stamp_ns)}"
    left, right = head
    rows = _camera_rows(f"{start},{left}", tracks, tracks, np.arange(len(tracks)), names[left], has_rate)
    if right is not None:
        paired = np.flatnonzero(tracks.has_right)
        rows += _camera_rows(f"{start},{right}", tracks, tracks.right, paired, names[right], has_rate)
    return "".join(rows)


def _pose_cells(transform: np.ndarray) -> list[str]:
    return [f"{number:.9f}" for number in (*transform[:3, 3], *quaternion(transform[:3, :3]))]


def trajectory_row(stamp_ns: int, transform: np.ndarray) -> str:
    """One line of trajectory.txt."""
    return " ".join([_seconds(stamp_ns), *_pose_cells(transform)]) + "\n"


def state_of(pose: Pose | None) -> str:
    """One of tracking, coasting and lost."""
    return pose.state.value if pose else "lost"


def sigmas(pose: Pose) -> tuple[float, float]:
    """Of the position in metres and of the rotation in radians: the roots of their covariances' traces."""
    variances = np.diag(pose.covariance).clip(0)
    return float(np.sqrt(variances[:3].sum())), float(np.sqrt(variances[3:].sum()))


def odometry_row(stamp_ns: int, pose: Pose | None, reason: str, has_rate: bool) -> str:
    """One line of odometry.csv. A lost frame has no numbers, and the twist needs a known frame rate."""
    cells = [""] * 10
    if pose:
        cells = [*_pose_cells(pose.transform), *(f"{sigma:.6g}" for sigma in sigmas(pose)), str(pose.inliers)]
    twist = [f"{number:.9f}" for number in pose.twist] if pose and has_rate else [""] * 6
    return ",".join([_seconds(stamp_ns), state_of(pose), *cells, _text_cell(reason, "'"), *twist]) + "\n"


class GrowingFile:
    """A text file that is valid at any moment: each addition reaches it whole, or not at all."""

    def __init__(self, path: Path, header: str) -> None:
        self._path = path
        self.size = 0
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("wb", buffering=0)
        self.add(header)

    def add(self, text: str) -> None:
        """Append whole lines."""
        data = text.encode()
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            self.truncate(self.size)
            raise InputError(
                f"cannot write {self._path}: {error.strerror}. What it holds so far is valid"
            ) from error
        self.size += len(data)

    def truncate(self, size: int) -> None:
        """Take back all that was added since the file had this size."""
        with suppress(OSError):
            self.size = self._file.seek(self._file.truncate(size))

    def close(self) -> None:
        """Nothing is buffered, so this cannot lose anything."""
        self._file.close()


def add_kitti_pose(poses: GrowingFile, frames: GrowingFile, frame: int, transform: np.ndarray) -> None:
    """Add a row to both KITTI files, or to neither. A pose's row is the top three rows of its matrix."""
    sizes = poses.size, frames.size
    try:
        frames.add(f"{frame}\n")
        poses.add(" ".join(f"{number:.9e}" for number in transform[:3].flat) + "\n")
    except BaseException:
        poses.truncate(sizes[0])
        frames.truncate(sizes[1])
        raise

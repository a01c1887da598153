"""The files that `featmatch match` and `featmatch track` write. docs/commands.md gives their formats."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import write_bytes
from featmatch_ros.frontend.estimation.se3 import quaternion
from featmatch_ros.frontend.results import Matches, Tracks

TRACKS_HEADER = (
    "frame,stamp,camera,id,x,y,age,vx,vy,"
    "undistorted_x,undistorted_y,undistorted_vx,undistorted_vy,depth,keyframe\n"
)
TRAJECTORY_HEADER = "# stamp x y z qx qy qz qw\n"


def write_matches(path: Path, matches: Matches) -> None:
    numbers = {"keypoints0": matches.keypoints0, "keypoints1": matches.keypoints1, "scores": matches.scores}
    found = {name: values.astype(float).round(4).tolist() for name, values in numbers.items()}
    write_bytes(path, json.dumps({**found, "matches": matches.matches.tolist()}).encode())


def _seconds(stamp_ns: int) -> str:
    return "{}{}.{:09d}".format("-" * (stamp_ns < 0), *divmod(abs(stamp_ns), 10**9))


def track_rows(frame: int, stamp_ns: int, tracks: Tracks) -> str:
    rows, stamp = [], _seconds(stamp_ns)
    depths = [f"{depth:.4f}" if depth else "" for depth in tracks.depths.tolist()]
    for camera, (seen, which) in enumerate(
        ((tracks, np.ones(len(tracks), bool)), (tracks.right, tracks.has_right))
    ):
        columns = np.hstack(
            [seen.points, seen.velocities, seen.undistorted, seen.undistorted_velocities]
        ).tolist()
        for i in np.flatnonzero(which):
            x, y, vx, vy, *plane = columns[i]
            undistorted = ",".join(f"{value:.6f}" if tracks.calibrated else "" for value in plane)
            rows.append(
                f"{frame},{stamp},{camera},{tracks.ids[i]},{x:.3f},{y:.3f},{tracks.ages[i]},{vx:.2f},{vy:.2f},"
                f"{undistorted},{depths[i]},{tracks.is_keyframe:d}\n"
            )
    return "".join(rows)


def trajectory_row(stamp_ns: int, transform: np.ndarray) -> str:
    numbers = (*transform[:3, 3], *quaternion(transform[:3, :3]))
    return f"{_seconds(stamp_ns)} {' '.join(f'{number:.9f}' for number in numbers)}\n"


class GrowingFile:
    """A text file that is valid at any moment: each addition reaches it whole, or not at all."""

    def __init__(self, path: Path, header: str) -> None:
        self._path, self._size = path, 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("wb", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        self.add(header)

    def add(self, text: str) -> None:
        data = rest = text.encode()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._size)
            raise InputError(
                f"cannot write {self._path}: {error.strerror}. What it holds so far is valid"
            ) from error
        self._size += len(data)

    def close(self) -> None:
        self._file.close()

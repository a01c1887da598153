"""Replays recorded tracks through the odometry of whichever checkout is on the path, and prints JSON.

`benchmarks.odometry_speed` runs it in a process of its own. It uses only names that release 0.2.0 has too,
and gives each record those of the recorded fields that the checkout knows.
"""

import json
import pickle
import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

import featmatch_ros
from featmatch_ros import ImuCalibration, ImuSamples, Observations, Odometry, Tracks

Entries = dict[str, Any]


def _record(kind: Any, entries: Entries) -> Any:
    return kind(**{spec.name: entries[spec.name] for spec in fields(kind) if spec.name in entries})


def _samples(entries: Entries | None, shift_ns: int) -> Any:
    if entries is None:
        return None
    start_ns = entries["start_ns"] + shift_ns
    stamps = {"start_ns": start_ns, "stamps": start_ns / 1e9 + entries["times"]}
    return _record(ImuSamples, entries | stamps | {"calibration": ImuCalibration(**entries["calibration"])})


def _lap(frames: list[Entries], number: int, with_imu: bool) -> Iterator[Tracks]:
    """Each lap follows the one before in time, and has ids of its own."""
    stamps = [frame["stamp_ns"] for frame in frames]
    shift_ns = number * (stamps[-1] + stamps[1] - 2 * stamps[0])
    first_id = number * (1 + max(int(frame["ids"].max(initial=0)) for frame in frames))
    for frame in frames:
        stamp_ns = frame["stamp_ns"] + shift_ns
        changes = {
            "stamp_ns": stamp_ns,
            "stamp": stamp_ns / 1e9,
            "ids": frame["ids"] + np.uint32(first_id),
            "right": _record(Observations, frame["right"]),
            **{name: _samples(frame[name], shift_ns) if with_imu else None for name in ("imu", "imu_window")},
        }
        yield _record(Tracks, frame | changes)


def _timed(frames: list[Entries], heads: int, with_imu: bool) -> Entries:
    """All heads are in one place and see the same tracks, which costs as much as different ones."""
    odometry = Odometry()
    if heads > 1:
        odometry.mount([np.eye(4)] * heads)
    seconds, poses = [], 0
    for tracks in list(_lap(frames, 0, with_imu)):
        start = time.thread_time()
        pose = odometry.update([tracks] * heads if heads > 1 else tracks)
        seconds.append(time.thread_time() - start)
        poses += pose is not None
    return {"heads": heads, "imu": with_imu, "seconds": seconds, "poses": poses}


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def _long_run(frames: list[Entries], laps: int) -> Entries:
    odometry = Odometry()
    megabytes, poses = [], 0
    for number in range(laps):
        poses += sum(odometry.update(tracks) is not None for tracks in _lap(frames, number, True))
        megabytes.append(_resident_megabytes())
    return {"megabytes": megabytes, "poses": poses}


def main() -> None:
    """The arguments are the file of tracks, the laps of a long run, and the numbers of heads to time."""
    frames = pickle.loads(Path(sys.argv[1]).read_bytes())
    laps, *counts = map(int, sys.argv[2:])
    counts = [count for count in counts if count == 1 or hasattr(Odometry, "mount")]
    result = {
        "package": featmatch_ros.__file__,
        "long_run": _long_run(frames, laps),
        "timed": [_timed(frames, count, with_imu) for count in counts for with_imu in (False, True)],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()

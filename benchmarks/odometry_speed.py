"""The odometry's time a frame on recorded tracks, and its memory, alone or beside another checkout's."""

import json
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import odometry_replay
from benchmarks.tables import add_pause, print_table, wait_if_asked
from benchmarks.truth import data_parser
from featmatch_ros import FrontEnd, ImuSamples, Tracks
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.sensors.imu import LEAD

CHECKOUT = Path(__file__).resolve().parents[1]
LEFT_OUT = "stereo_fault", "imu_health"  # of types that only this checkout has; sound data need neither


def _plain_samples(samples: ImuSamples | None) -> dict[str, Any] | None:
    return vars(samples) | {"calibration": vars(samples.calibration)} if samples else None


def _plain(tracks: Tracks) -> dict[str, Any]:
    """Its fields as arrays, numbers and dictionaries, which any checkout can load."""
    entries = {name: value for name, value in vars(tracks).items() if name not in LEFT_OUT}
    samples = {name: _plain_samples(entries[name]) for name in ("imu", "imu_window")}
    return entries | samples | {"matches": None, "right": vars(tracks.right)}


def record(folder: Path, frames: int | None, preset: str) -> list[dict[str, Any]]:
    """The first head's tracks, as the whole front end makes them."""
    recording = open_recording(folder, find_range=True)
    if recording.imu is None:
        raise SystemExit(f"{folder} has no IMU")
    with FrontEnd(recording.rig, model="builtin", preset=preset) as front_end:
        results = map(front_end.update, islice(recording.frames(imu_lead_ns=LEAD), frames))
        return [_plain(tracks) for result in results if (tracks := result.tracks[0]) is not None]


def replay(checkout: Path, file: Path, laps: int, heads: Sequence[int]) -> dict[str, Any]:
    """What `odometry_replay` finds with that checkout's package, on one thread."""
    command = [sys.executable, odometry_replay.__file__, str(file), *map(str, (laps, *heads))]
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    environment["PYTHONPATH"] += os.pathsep + os.environ.get("PYTHONPATH", "")
    result: dict[str, Any] = json.loads(subprocess.check_output(command, env=environment))
    if Path(result["package"]).parents[1] != checkout:
        raise SystemExit(f"{checkout} is no checkout: the package came from {result['package']}")
    return result


def time_rows(checkouts: list[Path], file: Path, rounds: int, heads: list[int]) -> Iterator[list[str]]:
    """The checkouts take turns. The ratio is of the means, against the last checkout's with one head."""
    runs = defaultdict(list)
    for _ in range(rounds):
        for checkout in checkouts:
            for run in replay(checkout, file, 0, sorted({1, *heads}))["timed"]:
                runs[checkout, run["heads"], run["imu"]].append(run)
    milliseconds = {key: 1e3 * np.hstack([run["seconds"] for run in group]) for key, group in runs.items()}
    for (checkout, count, with_imu), times in milliseconds.items():
        first = runs[checkout, count, with_imu][0]
        yield [
            checkout.name,
            str(count),
            "yes" if with_imu else "no",
            f"{first['poses']} of {len(first['seconds'])}",
            *(f"{value:.3f}" for value in (times.mean(), *np.percentile(times, (50, 99)))),
            f"{times.mean() / milliseconds[checkouts[-1], 1, with_imu].mean():.2f}",
        ]


def memory_rows(checkouts: list[Path], file: Path, laps: int, frames: int) -> Iterator[list[str]]:
    """One odometry takes the tracks again and again, with the IMU. Every track ends with its lap."""
    for checkout in checkouts:
        run = replay(checkout, file, laps, [])["long_run"]
        sizes = (f"{run['megabytes'][lap]:.1f}" for lap in (0, (laps - 1) // 2, -1))
        yield [checkout.name, f"{run['poses']} of {laps * frames}", *sizes]


def main() -> None:
    """Print a table of times and one of memory."""
    parser = data_parser(__doc__)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="of release 0.2.0 or later")
    parser.add_argument("--sequence", default="euroc_MH_01", help="one with an IMU")
    parser.add_argument("--frames", type=int, help="use only the first so many")
    parser.add_argument("--preset", choices=("quality", "fast"), default="fast")
    parser.add_argument("--heads", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--rounds", type=int, default=5, help="in which each checkout is timed")
    parser.add_argument("--laps", type=int, default=100, help="of the sequence in the long run")
    add_pause(parser)
    args = parser.parse_args()
    checkouts = [CHECKOUT, *([args.beside.resolve()] if args.beside else [])]
    frames = record(args.data / "sequences" / args.sequence, args.frames, args.preset)
    print(f"{args.sequence}: {np.mean([len(frame['ids']) for frame in frames]):.0f} tracks a frame\n")
    with TemporaryDirectory() as folder:
        file = Path(folder, "tracks.pickle")
        file.write_bytes(pickle.dumps(frames))
        wait_if_asked(args)
        if args.rounds:
            columns = "Checkout", "Heads", "IMU", "Poses", "Mean ms", "p50 ms", "p99 ms", "Ratio"
            print_table(columns, time_rows(checkouts, file, args.rounds, args.heads))
        if args.laps:
            titles = "Checkout", "Poses", "MB after one lap", "Half way", "At the end"
            print_table(titles, memory_rows(checkouts, file, args.laps, len(frames)))


if __name__ == "__main__":
    main()

"""The time of a tracked frame, beside that of its matches alone."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from benchmarks import truth
from benchmarks.contenders import sift
from featmatch_ros import Matcher, Tracker
from featmatch_ros.cli.bench import time_frames
from featmatch_ros.frontend.tracking.steps import NumpySteps

IMAGES = 50


def _times(step: Callable[[Any], object], images: Sequence[Any], frames: int) -> tuple[float, float]:
    times = time_frames(step, images, frames)
    return times["p50_ms"], times["p99_ms"]


def _tracked(
    tracker: Tracker, pairs: Sequence[tuple[np.ndarray, np.ndarray | None]], frames: int
) -> tuple[float, float]:
    stamps = count(1)
    with tracker:
        return _times(lambda pair: tracker.update(pair[0], next(stamps) / 20, pair[1]), pairs, frames)


def measure(base: Matcher, sequence: truth.Sequence, stereo: bool, frames: int) -> None:
    """Print a table's rows for one sequence."""
    pairs = [(sequence.image(n), sequence.image(n, "file_right") if stereo else None) for n in range(IMAGES)]
    rows = {"`Matcher.push`": _times(base.push, [left for left, _ in pairs], frames)}
    if base.backend == "cpu":
        rows["OpenCV's SIFT, matched"] = _times(sift(), [left for left, _ in pairs], frames)
    cameras = sequence.camera, sequence.right_camera
    for budget in (200,) if stereo or base.backend == "cpu" else (200, 1000):
        base.configure(max_tracks=budget)
        name = f"{budget} {'stereo ' if stereo else ''}tracks"
        rows[name] = _tracked(Tracker(*cameras, share=base), pairs, frames)
        if base.backend != "cpu":
            on_host = Tracker(*cameras, share=base)
            on_host._steps = NumpySteps()
            rows[f"{name}, steps on the host"] = _tracked(on_host, pairs, frames // 4)
    for name, (median, tail) in rows.items():
        ratio = median / rows["`Matcher.push`"][0]
        print(f"| {sequence.folder.name} | {name} | {median:.2f} | {tail:.2f} | {ratio:.1f} |", flush=True)


def main() -> None:
    """Print the manual's table."""
    parser = truth.data_parser(__doc__)
    parser.add_argument("--preset", default="auto")
    args = parser.parse_args()
    print("| Sequence | What | p50 ms | p99 ms | Times the matches |\n|---|---|---|---|---|")
    with Matcher(model="builtin", preset=args.preset) as base:
        frames = 40 if base.backend == "cpu" else 800
        measure(base, truth.Sequence(args.data / "sequences/euroc_V1_01_mono"), False, frames)
        measure(base, truth.Sequence(args.data / "sequences/kitti_06"), base.backend != "cpu", frames)


if __name__ == "__main__":
    main()

"""A program that does nothing but follow a camera, for `pose_rows` to measure its start and its memory.

Its arguments are a contender's name and a file of pickles: a rig, and then frames. It prints the time of its
first pose, and its resident MiB after the last frame. Each contender imports only its own library.
"""

import mmap
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def _ours(rig: Any) -> Callable[[Any], object]:
    from featmatch_ros import FrontEnd

    front_end = FrontEnd(rig, model="builtin", preset="auto")
    return lambda frame: front_end.update(frame).pose


def _cuvslam(rig: Any) -> Callable[[Any], object]:
    from benchmarks.cuvslam.peer import Cuvslam

    odometry = Cuvslam(rig)

    def update(frame: Any) -> object:
        odometry.stage(frame)
        return odometry.track()

    return update


def _unpickled(path: str) -> Iterator[Any]:
    with Path(path).open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def main(contender: str, path: str) -> None:
    """Only one frame is in memory at a time."""
    stream = _unpickled(path)
    update = {"ours": _ours, "cuVSLAM": _cuvslam}[contender](next(stream))
    times = [time.time() for frame in stream if update(frame) is not None]
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    print(times[0], resident_pages * mmap.PAGESIZE / 2**20)


if __name__ == "__main__":
    main(*sys.argv[1:])

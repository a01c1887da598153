"""What memory a Python program keeps when it opens and closes matchers, or rotates through image sizes."""

import argparse
import gc
import math
import os
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.device_memory import mib_by_process
from benchmarks.growth import median_slope
from benchmarks.tables import print_table
from featmatch_ros import Matcher, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.runtime.heap import trim_heap

SIZE = 752, 480
SIZES = 12  # more than stay ready
WARM_UP = 0.2  # the share of the rounds that does not count

Rounds = Iterator[None]


def _views() -> list[np.ndarray]:
    return [scene.render(camera, scene.walk(0))[0] for camera in scene.stereo_rig(*SIZE)]


def matchers() -> Rounds:
    """A `Matcher` is opened, used and closed."""
    left, right = _views()
    while True:
        with Matcher(model="builtin") as matcher:
            matcher.match(left, right)
        yield


def trackers() -> Rounds:
    """A stereo `Tracker` is opened, used and closed."""
    left, right = _views()
    while True:
        with Tracker(*scene.stereo_rig(*SIZE), model="builtin") as tracker:
            for stamp in (0.0, 0.05):
                tracker.update(left, stamp, right)
        yield


def sizes() -> Rounds:
    """An open `Matcher` meets 12 image sizes."""
    image, _ = _views()
    with Matcher(model="builtin") as matcher:
        while True:
            for n in range(SIZES):
                matcher.push(image[:, 16 * n :])
            yield


def _host_mib() -> float:
    gc.collect()
    trim_heap()
    return float(psutil.Process().memory_info().rss) / 2**20


def main() -> None:
    """Print the memory after a kind of round, and its growth."""
    kinds = {kind.__name__: kind for kind in (matchers, trackers, sizes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("--rounds", type=int, default=50)
    args = parser.parse_args()
    rounds = kinds[args.kind]()
    host = []
    for number in range(args.rounds):
        next(rounds)
        host.append(_host_mib())
        print(f"round {number + 1}: host {host[-1]:.2f} MiB", flush=True)
    warm = host[round(WARM_UP * len(host)) :]
    growth = median_slope(np.arange(len(warm)), np.array(warm))
    device = mib_by_process().get(os.getpid(), math.nan)
    cells = [args.kind, str(args.rounds), f"{warm[0]:.0f}", f"{growth:.3f}", f"{device:.0f}"]
    print_table(["Kind", "Rounds", "Host MiB", "Growth per round", "Device MiB at the end"], [cells])


if __name__ == "__main__":
    main()

"""What a large map costs: a live frame's time beside it, and saving, loading and optimising it."""

import math
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tables import add_pause, print_table, wait_if_asked
from featmatch_ros import FrontEnd, Matcher, Tracker
from featmatch_ros.demo import hall, scene
from featmatch_ros.geometry.se3 import inverse, perturbed, rigid
from featmatch_ros.odometry.waypoint import UncertainPose
from featmatch_ros.places.graph import Kind
from featmatch_ros.places.map import Map
from featmatch_ros.places.map_file import read_map, write_map

CAMERAS = scene.stereo_rig(640, 400)
STRIDE = 0.05  # metres between frames
KNOWN = 0.4  # of the frames, which the map has places of. The rest extend it
WARM = 20  # frames that are not timed
ROW, PITCH = 50, 3.0  # the other places lie in rows of so many, so many metres apart
SIGMAS = np.repeat([0.01, 0.002], 3)
SPARE = 500  # places that there is room for beyond the map's
COLUMNS = (
    "Places",
    "Frame p50 / p99 ms",
    "p99 over none's",
    "New places",
    "Save s",
    "Load s",
    "Optimise s",
    "MB",
)

Frames = list[list[np.ndarray]]


def _in_rows(index: int) -> np.ndarray:
    row, step = divmod(index, ROW)
    along = step if row % 2 == 0 else ROW - 1 - step
    return rigid(np.array([0, math.pi * row, 0]), np.array([-30 - PITCH * row, 0, along]))


def padded(small: Map, matcher: Matcher, count: int) -> Map:
    """A map of so many places, whose own lie at the far end from its origin.

    The others have its features in another order of the descriptors' numbers, and a loop for every fifth.
    """
    large, random = Map(matcher, count + SPARE), np.random.default_rng(0)
    names, others = list(small.entries), count - len(small.entries)
    poses = [*map(_in_rows, range(others)), *small.outline().poses]
    for index, pose in enumerate(poses):
        name = names[(index - others) % len(names)]
        features = small.places.features(name)
        if index < others and features.descriptors is not None:
            order = random.permutation(matcher.descriptor_size)
            features = replace(features, descriptors=features.descriptors[:, order])
        entry = small.entries[name]
        large.add(index, features, entry._replace(node=large.graph.add_node(pose, 4.0)))
        beside = index - 2 * (index % ROW) - 1
        ends = [(index - 1, Kind.ODOMETRY), *[(beside, Kind.LOOP)] * (index % 5 == 2 and index < others)]
        for start, kind in ends:
            if start >= 0:
                motion = UncertainPose(inverse(poses[start]) @ pose, np.diag(SIGMAS**2))
                large.graph.add_edge(start, index, motion, kind)
    return large


def frame_times(
    networks: Tracker, frames: Frames, rate: float, file: Path | None, count: int
) -> tuple[np.ndarray, int]:
    """The p50 and p99 in ms of frames that come at a camera's rate, and the places that they have added."""
    with FrontEnd(CAMERAS, max_places=count + SPARE if file else 0, live=True, share=networks) as front_end:
        if front_end.mapper is not None and file:
            front_end.mapper.load(file)
        times, due = [], time.perf_counter()
        for index, images in enumerate(frames):
            time.sleep(max(due - time.perf_counter(), 0))
            started = time.perf_counter()
            result = front_end.update(images, index / 30)
            times.append(1e3 * (time.perf_counter() - started))
            due = started + 1 / rate
        if file and not result.map_pose:
            raise RuntimeError("the rig was not located, so the map has not done its usual work")
        return np.percentile(times[WARM:], [50, 99]), 0 if front_end.mapper is None else len(
            front_end.mapper
        ) - count


def row(
    networks: Tracker,
    small: Path,
    count: int,
    frames: Frames,
    rate: float,
    clock: Callable[[], float],
    base: float,
) -> list[str]:
    """`base` is the p99 without a map."""

    def seconds(work: Callable[[], object]) -> str:
        started = clock()
        work()
        return f"{clock() - started:.2f}"

    file = small.with_name("large.npz")
    with Matcher(share=networks) as matcher:
        large = padded(read_map([small], Map(matcher, count)), matcher, count)
        saving = seconds(lambda: write_map(file, large))
        loading = seconds(lambda: read_map([file], Map(matcher, count)))
        graph, last = large.graph, count - 1
        drifted = perturbed(inverse(graph.pose(last)) @ graph.pose(0), np.array([0.5, 0, 0, 0, 0.02, 0]))
        optimising = seconds(lambda: graph.close_loop(last, 0, UncertainPose(drifted, np.diag(SIGMAS**2))))
    (p50, p99), added = frame_times(networks, frames, rate, file, count)
    size = f"{file.stat().st_size / 1e6:.0f}"
    return [
        str(count),
        f"{p50:.2f} / {p99:.2f}",
        f"{p99 / base:.2f}",
        str(added),
        saving,
        loading,
        optimising,
        size,
    ]


def main() -> None:
    """Print the table."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--places", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--frames", type=int, default=420)
    parser.add_argument("--rate", type=float, default=30, help="frames a second")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--cpu-time", action="store_true", help="for the last columns, on a busy machine")
    add_pause(parser)
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    room, route = hall.ring()
    frames = [
        [room.render(camera, route.pose(STRIDE * n))[0] for camera in CAMERAS] for n in range(args.frames)
    ]
    with tempfile.TemporaryDirectory() as folder, Tracker(model="builtin", preset=args.preset) as networks:
        small = Path(folder, "small.npz")
        with FrontEnd(CAMERAS, max_places=SPARE, share=networks) as front_end:
            for index, images in enumerate(frames[: round(KNOWN * args.frames)]):
                front_end.update(images, index / 30)
            assert front_end.mapper is not None
            front_end.mapper.save(small)
        wait_if_asked(args)
        (p50, p99), _ = frame_times(networks, frames, args.rate, None, 0)
        rows = (row(networks, small, count, frames, args.rate, clock, p99) for count in args.places)
        print_table(COLUMNS, [["none", f"{p50:.2f} / {p99:.2f}", *[""] * 6], *rows])


if __name__ == "__main__":
    main()

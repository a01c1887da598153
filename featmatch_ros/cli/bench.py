"""Time each frame, from an image in host memory to matches in host memory."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from featmatch_ros.cli.options import add_input, add_settings, positive, settings_of
from featmatch_ros.demo import scene
from featmatch_ros.files import write_bytes
from featmatch_ros.io.output.provenance import provenance
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.matcher import Matcher
from featmatch_ros.sensors.clock import NOMINAL_RATE

T = TypeVar("T")
MAX_IMAGES = 100  # held in memory


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch bench`."""
    add_input(parser, optional=True)
    parser.add_argument(
        "--frames", type=positive(int), metavar="N", help="default: 1000 on a GPU, 30 on a CPU"
    )
    parser.add_argument("--json", type=Path, metavar="F", help="write the figures")
    add_settings(parser)


def back_and_forth(images: Sequence[T]) -> Iterator[T]:
    """The images forwards and backwards for ever, so that each image follows one of its neighbours."""
    return cycle([*images, *images[-2:0:-1]])


def time_frames(
    step: Callable[[np.ndarray], object], images: Sequence[np.ndarray], count: int
) -> dict[str, float]:
    """Milliseconds per call, after a warm-up."""
    times = []
    warm_up = 2 + count // 20
    for image in islice(back_and_forth(images), warm_up + count):
        started = time.perf_counter()
        step(image)
        times.append(1e3 * (time.perf_counter() - started))
    median, high, highest = np.percentile(times[warm_up:], (50, 99, 100)).tolist()
    return {"p50_ms": median, "p99_ms": high, "max_ms": highest}


def _images(args: Namespace) -> list[np.ndarray]:
    """The recording's first ones, or else the rendered room's."""
    if args.input:
        recording = open_recording(args.input, topic=args.topic, imu=False, rate=NOMINAL_RATE)
        return [np.asarray(frame.images[0]) for frame in islice(recording.frames(), MAX_IMAGES)]
    camera = scene.stereo_rig(752, 480)[0]
    return [scene.render(camera, scene.walk(n / 20))[0] for n in range(16)]


def run(args: Namespace) -> None:
    """Print the times, and how much work each frame was."""
    images = _images(args)
    sizes: list[tuple[int, int, int]] = []  # keypoints, matches, layers

    def step(image: np.ndarray) -> None:
        result = matcher.push(image)
        sizes.append((len(result.features1), len(result), result.layers))

    with Matcher(**settings_of(args)) as matcher:
        frames = args.frames or (30 if matcher.backend == "cpu" else 1000)
        times = time_frames(step, images, frames)
    keypoints, matches, layers = np.mean(sizes[-frames:], axis=0).tolist()
    height, width = images[0].shape
    print(f"{matcher.model} on {matcher.backend}, {width}x{height}, {frames} frames")
    print(f"{keypoints:.0f} keypoints, {matches:.0f} matches and {layers:.1f} layers a frame")
    print("p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms, maximum {max_ms:.2f} ms".format(**times))
    if args.json:
        setup = provenance(matcher) | {"width": width, "height": height, "frames": frames}
        means = {"keypoints": keypoints, "matches": matches, "layers": layers}
        write_bytes(args.json, json.dumps(setup | times | means, indent=1).encode())

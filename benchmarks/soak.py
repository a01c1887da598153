"""Runs the real node on stereo frames, some bad, through one or many cycles from configure to cleanup.

It fails on a crash, on a frame that is not accounted for, and on memory that has grown. One long cycle
shows what grows with the frames, and many short ones show what cleanup leaves. The two can run at once.
"""

import argparse
import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import psutil
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from benchmarks.device_memory import mib_by_process
from benchmarks.growth import median_slope
from benchmarks.tables import print_table
from featmatch_ros import Settings, msg
from featmatch_ros.cli.bench import back_and_forth
from featmatch_ros.demo import scene
from featmatch_ros.ros.messages import image_message
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.loader import choose_backend
from tools.probe import Probe

SIZE = 752, 480
IN_FLIGHT = 8  # frames
READING_FRAMES = 2000  # the most between two readings of the memory
UNTRACKED_SHARE = 0.1  # of those frames, for which only `matches` is subscribed
MIN_STEREO_SHARE = 0.5  # of the tracked frames, which must have stereo tracks
TOLERANCE = 0.02

Pair = tuple[Image, Image]


class Memory(NamedTuple):
    """The node's, in MiB."""

    host: float
    device: float


class Frames:
    """The rendered room's stereo pairs, odd ones that must be answered too, and bad ones that must not."""

    def __init__(self) -> None:
        self.cameras = scene.stereo_rig(*SIZE)
        views = [[scene.render(camera, scene.walk(n / 20))[0] for camera in self.cameras] for n in range(16)]
        messages = [(image_message(Header(), left), image_message(Header(), right)) for left, right in views]
        self.good: Iterator[Pair] = back_and_forth(messages)
        first = views[0][0]
        odd = (image_message(Header(), image) for image in (first * 0, first[:300], first[:1, :1]))
        self.odd = [(image, image) for image in odd]
        self.bad = [
            (Image(width=SIZE[0], height=SIZE[1], step=step, encoding=encoding), messages[0][1])
            for step, encoding in ((0, "mono8"), (SIZE[0], "mono8"), (9, "?"))
        ]


class Soak:
    """A running node, and the account of its frames in this cycle."""

    def __init__(self, probe: Probe, on_gpu: bool, preset: str) -> None:
        self._probe = probe
        self._on_gpu = on_gpu
        self._random = np.random.default_rng(0)
        self._counts = Counter[str]()
        self.frames_sent = 0
        self.cycles = 0
        self.after_cleanup: list[Memory] = []
        self._idle_mib = self._whole_gpu_mib()
        probe.start(model="builtin", preset=preset, lossless=True, stereo=True)
        self._frames = Frames()
        # Undecoded, so that this process keeps ahead of the node.
        probe.node.create_subscription(
            msg.Matches, "matches", lambda _: self._counts.update(answers=1), 100, raw=True
        )

    def _on_tracks(self, tracks: msg.Tracks) -> None:
        self._counts.update(tracked=1, stereo=any(tracks.has_right))

    def _whole_gpu_mib(self) -> float:
        if not self._on_gpu:
            return 0
        _, free, total = cuda.driver().cuMemGetInfo()
        return float(total - free) / 2**20

    def memory(self) -> Memory:
        """Where the driver does not tell processes apart, nothing else may use the GPU meanwhile."""
        assert self._probe.process is not None
        process = psutil.Process(self._probe.process.pid)
        host = process.memory_info().rss / 2**20
        by_process = mib_by_process()
        if psutil.Process().pid in by_process:
            return Memory(host, by_process.get(process.pid, 0))
        return Memory(host, self._whole_gpu_mib() - self._idle_mib)

    def _send(self, pair: Pair, is_good: bool = True, is_repeat: bool = False) -> None:
        probe = self._probe
        probe.send(pair[0], probe.clock if is_repeat else None)
        probe.send(pair[1], probe.clock, "right/image")
        self._counts.update(sent=1, good=is_good)
        self.frames_sent += 1
        probe.until(lambda: self._counts["answers"] > self._counts["good"] - IN_FLIGHT)

    def _feed(self, count: int) -> None:
        frames = self._frames
        for index, chance in enumerate(self._random.random(count)):
            if chance < 0.01:
                self._send(frames.odd[index % len(frames.odd)])
            elif chance < 0.03:
                self._send(frames.bad[index % len(frames.bad)], is_good=False)
            else:
                self._send(next(frames.good))
                if chance > 0.99:
                    self._send(frames.odd[0], is_good=False, is_repeat=True)
        self._probe.until(lambda: self._counts["answers"] >= self._counts["good"])

    def _feed_odd(self) -> None:
        """An image size takes memory once it is met in a stream, so every reading must have met all."""
        for odd in self._frames.odd:
            for pair in (next(self._frames.good), next(self._frames.good), odd, odd):
                self._send(pair)

    def start_cycle(self) -> None:
        """Configure, activate and calibrate."""
        probe = self._probe
        self._counts.clear()
        self.cycles += 1
        probe.bring_up()
        for side in ("", "right/"):
            for kind, topic in ((Image, "image"), (CameraInfo, "camera_info")):
                probe.until(probe.publisher(kind, side + topic, wait=False).get_subscription_count)
        probe.send_calibration(*self._frames.cameras)

    def run(self, count: int) -> Memory:
        """Feed frames, first without tracks and then with them."""
        untracked = round(UNTRACKED_SHARE * count)
        self._feed(untracked)
        tracks = self._probe.node.create_subscription(msg.Tracks, "tracks", self._on_tracks, 100)
        self._probe.settle()
        self._feed_odd()
        self._feed(count - untracked)
        memory = self.memory()
        self._probe.node.destroy_subscription(tracks)
        return memory

    def end_cycle(self) -> Memory:
        """Check the node's account, deactivate and clean up."""
        probe = self._probe
        counts = self._counts
        status = probe.diagnosis()
        dropped = sum(int(value) for key, value in status.items() if key.startswith("dropped_"))
        if (int(status["published"]), dropped) != (counts["good"], counts["sent"] - counts["good"]):
            sys.exit(f"the frames were {dict(counts)}, but the node says {status}")
        if counts["stereo"] < MIN_STEREO_SHARE * (1 - UNTRACKED_SHARE) * counts["good"]:
            sys.exit(f"too few frames had stereo tracks: {dict(counts)}. The node says {status}")
        if not (probe.change("deactivate") and probe.change("cleanup")):
            sys.exit(f"the node did not stop:\n{probe.log[-2000:]}")
        self.after_cleanup.append(self.memory())
        return self.after_cleanup[-1]


def _show(label: str, memory: Memory) -> None:
    print(f"{label}: host {memory.host:.1f} MiB, device {memory.device:.1f} MiB", flush=True)


def readings_of(soak: Soak, frames: int, cycles: int, deadline: float) -> Iterator[Memory]:
    """Run the cycles, but start nothing after `deadline`, on the monotonic clock."""
    per_cycle = frames // cycles
    stretches = math.ceil(per_cycle / READING_FRAMES)
    for _ in range(cycles):
        soak.start_cycle()
        for _ in range(stretches):
            memory = soak.run(per_cycle // stretches)
            _show(f"cycle {soak.cycles}, {soak.frames_sent} frames", memory)
            yield memory
            if time.monotonic() > deadline:
                break
        _show("  after cleanup", soak.end_cycle())
        if time.monotonic() > deadline:
            break


def _print_cycles(active: list[Memory], cleaned_up: list[Memory]) -> None:
    """Print each state's median host memory, its growth, and its peak device memory."""
    rows = []
    for state, readings in (("active", active), ("after cleanup", cleaned_up)):
        host, device = np.array(readings).T
        slope = median_slope(np.linspace(0, len(cleaned_up) - 1, len(host)), host)
        rows.append([state, f"{np.median(host):.0f}", f"{slope:.3f}", f"{device.max():.0f}"])
    print()
    print_table(["State", "Host MiB", "Growth per cycle", "Device MiB"], rows)


def main() -> None:
    """Run the cycles, and exit with 1 if memory has grown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000, help="in all")
    parser.add_argument("--cycles", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=math.inf, help="after which it ends early")
    parser.add_argument("--preset", default="auto")
    parser.add_argument("--warm-up", type=int, default=3, help="the reading that gives the memory's level")
    args = parser.parse_args()
    deadline = time.monotonic() + args.seconds
    on_gpu = choose_backend(Settings())[0] == "tensorrt"
    with closing(Device(0)) if on_gpu else ExitStack(), Probe() as probe:
        soak = Soak(probe, on_gpu, args.preset)
        readings = list(readings_of(soak, args.frames, args.cycles, deadline))
        if probe.process and (status := probe.stop(probe.process)):
            sys.exit(f"the node exited with {status}:\n{probe.log[-2000:]}")
    if len(readings) <= args.warm_up:
        sys.exit(f"{len(readings)} readings are too few to show growth after a warm-up of {args.warm_up}")
    warm = np.array(readings[args.warm_up - 1 :])
    growth = (warm.max(0) - warm[0]) / np.maximum(warm[0], 1)
    cells = [str(soak.frames_sent), str(soak.cycles)]
    for level, share in zip(warm[0], growth, strict=True):
        cells += [f"{level:.0f}", f"{share:.2%}"]
    print("\nEvery frame is accounted for.\n")
    print_table(["Frames", "Cycles", "Host MiB", "Peak above that", "Device MiB", "Peak above that"], [cells])
    if soak.cycles > args.warm_up:
        _print_cycles(readings[args.warm_up - 1 :], soak.after_cleanup[args.warm_up - 1 :])
    sys.exit(int(growth.max() > TOLERANCE))


if __name__ == "__main__":
    main()

"""Runs the real node through many frames, some bad, and many configure-to-cleanup cycles.

It fails on a crash, on a frame that is not accounted for, and on memory that has grown.
"""

import argparse
import sys
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import psutil
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from featmatch_ros import Settings, msg
from featmatch_ros.cli.bench import back_and_forth
from featmatch_ros.demo import scene
from featmatch_ros.ros.messages import image_message
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.loader import choose_backend
from tools.probe import Probe

WINDOW = 8  # frames in flight
TOLERANCE = 0.02


class Soak:
    """A running node, and the frames that it is fed."""

    def __init__(self, probe: Probe, on_gpu: bool, preset: str) -> None:
        self._probe, self._on_gpu, self._random = probe, on_gpu, np.random.default_rng(0)
        self._idle = self._device_bytes()
        images = [scene.render(scene.stereo_rig(752, 480)[0], scene.walk(n / 20))[0] for n in range(24)]
        self._good = back_and_forth([image_message(Header(), image) for image in images])
        self._odd = [image_message(Header(), i) for i in (images[0] * 0, images[0][:300], images[0][:1, :1])]
        self._bad = [
            Image(width=752, height=480, step=step, encoding=e)
            for step, e in ((0, "mono8"), (752, "mono8"), (9, "?"))
        ]
        self._answers = self._repeats = 0
        probe.start(model="builtin", preset=preset, lossless=True)
        probe.node.create_subscription(msg.Matches, "matches", self._on_answer, 100)
        probe.publisher(Image, "image", wait=False)

    def _on_answer(self, _: Any) -> None:
        self._answers += 1

    def _device_bytes(self) -> int:
        """Of the whole GPU, so nothing else may use it meanwhile."""
        _, free, total = cuda.driver().cuMemGetInfo() if self._on_gpu else (0, 0, 0)
        return int(total - free)

    def _feed(self, count: int) -> int:
        """Gives the number of frames that must be answered."""
        expected = 0
        for index, chance in enumerate(self._random.random(count)):
            if chance < 0.02:
                self._probe.send(self._bad[index % len(self._bad)])
                continue
            self._probe.send(
                self._odd[index % len(self._odd)] if chance < 0.03 or index < 3 else next(self._good)
            )
            expected += 1
            if chance > 0.99:  # a repeated stamp
                self._probe.send(self._odd[0], self._probe.clock)
                self._repeats += 1
            self._probe.until(lambda: self._answers > expected - WINDOW)  # noqa: B023
        self._probe.until(lambda: self._answers >= expected)
        return expected

    def cycle(self, frames: int) -> tuple[int, int, int]:
        """Host and device bytes after the frames, a tenth of them tracked; and device bytes after cleanup."""
        probe, self._answers, self._repeats = self._probe, 0, 0
        if not (probe.change("configure") and probe.change("activate")) or not probe.process:
            sys.exit(f"the node did not start:\n{probe.log[-2000:]}")
        tracks = probe.node.create_subscription(msg.Tracks, "tracks", lambda _: None, 100)
        probe.until(probe.publisher(Image, "image").get_subscription_count)
        probe.pause(0.3)
        expected = self._feed(frames // 10)
        probe.node.destroy_subscription(tracks)
        self._answers = 0
        expected += self._feed(frames - frames // 10)
        status, sent = probe.diagnosis(), frames + self._repeats
        dropped = sum(int(value) for key, value in status.items() if key.startswith("dropped_"))
        if (int(status["published"]), dropped) != (expected, sent - expected):
            sys.exit(f"sent {sent} frames, of which {expected} were good, but the node says {status}")
        memory = psutil.Process(probe.process.pid).memory_info().rss, self._device_bytes() - self._idle
        if not (probe.change("deactivate") and probe.change("cleanup")):
            sys.exit(f"the node did not stop:\n{probe.log[-2000:]}")
        return *memory, self._device_bytes() - self._idle


def main() -> None:
    """Run the cycles, and exit with 1 if memory has grown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--cycles", type=int, default=50)
    parser.add_argument("--preset", default="auto")
    parser.add_argument("--warm-up", type=int, default=3, help="cycles before the memory's level is taken")
    args = parser.parse_args()
    on_gpu, levels = choose_backend(Settings())[0] == "tensorrt", []
    with closing(Device(0)) if on_gpu else ExitStack(), Probe() as probe:
        soak = Soak(probe, on_gpu, args.preset)
        for index in range(args.cycles):
            host, device, left = np.divide(soak.cycle(args.frames // args.cycles), 2**20)
            levels.append((host, device))
            print(
                f"cycle {index + 1}: host {host:.1f} MiB, device {device:.1f} MiB, {left:.1f} after cleanup",
                flush=True,
            )
        if probe.process and (status := probe.stop(probe.process)):
            sys.exit(f"the node exited with {status}:\n{probe.log[-2000:]}")
    warm = np.array(levels[args.warm_up - 1 :])
    growth = (warm.max(0) - warm[0]) / np.maximum(warm[0], 1)
    print("every frame is accounted for; peak above warm-up: host {:.2%}, device {:.2%}".format(*growth))
    sys.exit(int(growth.max() > TOLERANCE))


if __name__ == "__main__":
    main()

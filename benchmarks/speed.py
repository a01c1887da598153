"""Time per frame beside the peers, from a host image to host matches, on real consecutive frames."""

import importlib
import itertools
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import contenders
from benchmarks.contenders import KEYPOINTS, Step, model_options
from benchmarks.klt import Klt
from benchmarks.truth import GOOD_PX, Sequence, data_parser
from featmatch_ros import Matcher, Settings, Tracker
from featmatch_ros.cli.bench import time_frames
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.loader import choose_backend

OURS: dict[str, tuple[str, dict[str, Any]]] = {
    "superpoint, 9 layers": ("superpoint", {"early_exit": False}),
    "superpoint, 3 layers": ("superpoint", {"early_exit": False, "layers": 3}),
    "builtin": ("builtin", {}),
    "builtin, fast": ("builtin", {"preset": "fast"}),
    "aliked, 9 layers": ("aliked", {"early_exit": False}),
    "aliked, early exit": ("aliked", {}),
}
COLUMNS = ("What", "p50 ms", "p99 ms", "Max ms", "Correct", "Extractor ms", "GPU MiB", "Load s")
PEAK_FLOPS = 790e12  # dense FP16 on an H200


def gigaflops(width: int, height: int, points: int, layers: int) -> float:
    """Of SuperPoint on one image and LightGlue on one pair."""
    by_level = [
        64 + 64 * 64,
        2 * 64 * 64,
        64 * 128 + 128 * 128,
        2 * 128 * 128 + 2 * 128 * 256 + 256 * (65 + 256) / 9,
    ]
    convolutions = sum(9 * weights * width * height / 4**level for level, weights in enumerate(by_level))
    per_point = 5 * 256**2 + 2 * (512**2 + 512 * 256) + 4 * points * 256
    return float(2 * (convolutions + 2 * points * layers * per_point + points**2 * 256) / 1e9)


class Bench:
    """Prints the table. Each section of the command line is a method."""

    def __init__(self, data: Path, weights: Path) -> None:
        self.weights, self.sequence = weights, Sequence(data / "sequences/euroc_V1_01_mono")
        self.images = [self.sequence.image(n) for n in range(len(self.sequence))]
        backend, about = choose_backend(Settings())
        self.on_gpu = backend == "tensorrt"
        self.frames = 1000 if self.on_gpu else 20
        print(f"backend {backend}: {about}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")

    def used_mib(self) -> float:
        """The whole GPU's memory in use."""
        _, free, total = cuda.driver().cuMemGetInfo() if self.on_gpu else (0, 0, 0)
        return float(total - free) / 2**20

    def correct(self, step: Step) -> str:
        """Matches per frame that lie on their epipolar line."""
        pairs = list(enumerate(map(step, self.images[:11])))[1:]
        return f"{np.mean([(self.sequence.epipolar_px(n - 1, n, *p) < GOOD_PX).sum() for n, p in pairs]):.0f}"

    def row(
        self, name: str, step: Callable[[np.ndarray], Any], frames: int, *more: str, images: Any = None
    ) -> None:
        """Time a step, and print its row."""
        times = [f"{ms:.2f}" for ms in time_frames(step, images or self.images, frames).values()]
        cells = name, *times, *more, *[""] * (len(COLUMNS) - 4 - len(more))
        print(f"| {' | '.join(cells)} |", flush=True)

    def load(self, name: str, **more: Any) -> Matcher:
        """The matcher of one of `OURS`."""
        model, options = OURS[name]
        return Matcher(**model_options(model, self.weights), **options, **more)

    def ours(self, names: list[str]) -> None:
        """Our models and presets."""
        before = self.used_mib()
        for name in names:
            started = time.perf_counter()
            with self.load(name, image_width=752, image_height=480) as matcher:
                seconds, step = time.perf_counter() - started, contenders.ours(matcher)
                extractor = time_frames(
                    partial(matcher.extract, descriptors=False), self.images, self.frames // 4
                )
                details = (
                    f"{extractor['p50_ms']:.2f}",
                    f"{self.used_mib() - before:.0f}" * self.on_gpu,
                    f"{seconds:.1f}",
                )
                self.row(name, step, self.frames, self.correct(step), *details)

    def classical(self) -> None:
        """SIFT, KLT and our tracker."""
        sift, frames = contenders.sift(), max(20, self.frames // 5)
        self.row("SIFT", sift, 20, self.correct(sift))
        self.row("KLT", Klt(self.sequence.camera).update, frames)
        with Tracker(self.sequence.camera, model="builtin", preset="auto") as tracker:
            self.row(f"Tracker, builtin, {tracker.settings.preset}", tracker.update, frames)

    def pytorch(self, modes: list[str]) -> None:
        """The authors' code."""
        for model, mode in [*itertools.product(["superpoint"], modes), ("aliked", "eager")]:
            step = contenders.pytorch(model, self.weights, "cuda" if self.on_gpu else "cpu", mode)
            self.row(f"PyTorch {model}, {mode}", step, 50 if self.on_gpu else 5, self.correct(step))

    def plain(self) -> None:
        """Our graphs on TensorRT, without our runtime."""
        with ExitStack() as stack:
            step = contenders.plain_tensorrt(stack, self.weights)
            self.row("plain TensorRT superpoint", step, 100, self.correct(step))

    def tail(self) -> None:
        """Each frame has a random share of its rows blacked out."""
        shares = np.random.default_rng(0).uniform(-0.2, 1.5, len(self.images))
        images = [
            image * (np.arange(480) < 480 * share**3)[:, None]
            for image, share in zip(self.images, shares, strict=True)
        ]
        with self.load("superpoint, 9 layers") as matcher:
            counts = [len(matcher.extract(image)) for image in images]
            self.row(
                f"superpoint, {min(counts)} to {max(counts)} keypoints",
                matcher.push,
                5 * self.frames,
                images=images,
            )

    def scaling(self) -> None:
        """Other image sizes and numbers of keypoints."""
        cases = [((752, 480), count) for count in (256, 512, 2048)]
        for size, count in [*cases, *itertools.product([(640, 480), (1280, 720), (1920, 1080)], [KEYPOINTS])]:
            with self.load("superpoint, 9 layers", max_keypoints=count, max_side=1920) as matcher:
                images = [cv2.resize(image, size) for image in self.images]
                self.row(
                    f"superpoint, {size[0]}x{size[1]}, {count} keypoints",
                    matcher.push,
                    self.frames // 4,
                    images=images,
                )


def main() -> None:
    """Print the chosen sections."""
    sections = ["ours", "classical", "tail", "pytorch", "plain", "scaling"]
    parser = data_parser(__doc__)
    parser.add_argument("--weights", type=Path, default=Path(".run/test-weights"))
    parser.add_argument("--sections", nargs="+", choices=sections, default=sections)
    parser.add_argument("--ours", nargs="+", choices=OURS, default=list(OURS))
    parser.add_argument("--modes", nargs="+", default=["eager", "adaptive", "compiled"], help="of PyTorch")
    args = parser.parse_args()
    if "pytorch" in args.sections:
        importlib.import_module("torch")  # its libraries fail to load after TensorRT's
    bench = Bench(args.data, args.weights)
    with closing(Device(0)) if bench.on_gpu else ExitStack():  # memory counts from an empty context
        for section in args.sections:
            if bench.on_gpu or section in ("ours", "classical", "pytorch"):
                getattr(bench, section)(*{"ours": [args.ours], "pytorch": [args.modes]}.get(section, []))
    work = gigaflops(752, 480, KEYPOINTS, 9)
    print(
        f"\nsuperpoint with 9 layers is {work:.0f} GFLOP: {work * 1e12 / PEAK_FLOPS:.2f} ms at an H200's peak"
    )


if __name__ == "__main__":
    main()

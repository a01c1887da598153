"""The node across processes, from image published to matches received, beside a pass-through node."""

import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from benchmarks.contenders import model_options
from benchmarks.truth import Sequence, data_parser
from featmatch_ros import Matcher, msg
from featmatch_ros.cli.bench import back_and_forth, time_frames
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import image_message
from tools.probe import Probe


def measure(probe: Probe, name: str, images: list[np.ndarray], rates: list[float], seconds: float) -> None:
    """Send images at each rate, and print the latencies."""
    sent: dict[int, float] = {}
    latencies: list[float] = []

    def on_answer(message: Any) -> None:
        latencies.append(time.perf_counter() - sent[stamp_ns(message.header.stamp)])

    probe.listen(msg.Matches, "matches", callback=on_answer)
    probe.publisher(Image, "image", 5)
    messages = [image_message(Header(), image) for image in images]
    for rate in rates:
        latencies.clear()
        count, due = round(rate * seconds), time.perf_counter()
        for message in islice(back_and_forth(messages), count):
            probe.pause(due - time.perf_counter())
            started, due = time.perf_counter(), due + 1 / rate
            probe.send(message)
            sent[stamp_ns(message.header.stamp)] = started
        probe.pause(0.3)
        p50, p99 = 1e3 * np.percentile(latencies, (50, 99))
        print(f"| {name}, {rate:g} Hz | {p50:.2f} | {p99:.2f} | {len(latencies)} of {count} |", flush=True)


def main() -> None:
    """Print the table."""
    parser = data_parser(__doc__)
    parser.add_argument("--weights", type=Path, default=Path(".run/test-weights"))
    parser.add_argument("--model", default="superpoint", help="run at full depth")
    parser.add_argument("--rates", type=float, nargs="+", default=[20, 200])
    parser.add_argument("--seconds", type=float, default=4.5, help="at each rate")
    args = parser.parse_args()
    sequence = Sequence(args.data / "sequences/euroc_V1_01_mono")
    images = [sequence.image(n) for n in range(len(sequence))]
    options: dict[str, Any] = {
        name: str(value) for name, value in model_options(args.model, args.weights.resolve()).items()
    }
    settings: dict[str, Any] = options | {
        "preset": "auto",
        "early_exit": False,
        "image_width": 752,
        "image_height": 480,
    }

    print("| What | p50 ms | p99 ms | Answered |\n|---|---|---|---|")
    with Probe() as probe:
        probe.activate(None, **settings)
        measure(probe, "matcher node", images, args.rates, args.seconds)
    with Probe() as probe:
        probe.spawn(
            sys.executable,
            Path(__file__).with_name("pass_through.py"),
            "--ros-args",
            "-r",
            f"__ns:={probe.namespace}",
        )
        measure(probe, "pass-through node", images, args.rates, args.seconds)
    with Matcher(**settings) as matcher:
        times = time_frames(matcher.push, images, 30 if matcher.backend == "cpu" else 300)
        print(f"| the library on {matcher.backend} | {times['p50_ms']:.2f} | {times['p99_ms']:.2f} | |")


if __name__ == "__main__":
    main()

"""The node across processes, from image published to answer received, beside what it is made of.

The node, a pass-through node and the library take turns, at the same rate and on the same frames.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from benchmarks.small_gpu import confine_to
from benchmarks.tables import add_pause, print_table, wait_if_asked
from benchmarks.truth import Sequence, data_parser
from featmatch_ros import Tracker, msg
from featmatch_ros.cli.bench import back_and_forth
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import image_message
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.frame import HeadImages
from tools.probe import Probe

MESSAGES = {"tracks": msg.Tracks, "matches": msg.Matches}
ROUNDS = 3
WARM_UP_FRAMES = 20
WARM_UP_RATE = 100
LAST_ANSWER = 0.3  # seconds for which it is awaited


def paced(frames: int, rate: float, wait: Callable[[float], None]) -> Iterator[float]:
    """The time of each frame, once it is due."""
    first = time.perf_counter()
    for index in range(frames):
        wait(max(0.0, first + index / rate - time.perf_counter()))
        yield time.perf_counter()


class Remote:
    """A node in another process, which `probe` has started."""

    def __init__(self, probe: Probe, topic: str, images: list[np.ndarray]) -> None:
        self._probe = probe
        self._messages = back_and_forth([image_message(Header(), image) for image in images])
        self._sent: dict[int, float] = {}
        self._latencies: list[float] = []
        probe.listen(MESSAGES[topic], topic, callback=self._on_answer)
        probe.publisher(Image, "image", 5)
        probe.until(lambda: self.run(1, 1))  # the first image of a size may take seconds

    def _on_answer(self, message: msg.Tracks | msg.Matches) -> None:
        if sent := self._sent.pop(stamp_ns(message.header.stamp), None):
            self._latencies.append(1e3 * (time.perf_counter() - sent))

    def run(self, frames: int, rate: float) -> list[float]:
        """Milliseconds for each frame that is answered."""
        self._sent = {}
        self._latencies = []
        for started in paced(frames, rate, self._probe.spin):
            message = next(self._messages)
            self._probe.send(message)
            self._sent[stamp_ns(message.header.stamp)] = started
        deadline = time.monotonic() + LAST_ANSWER
        self._probe.until(lambda: not self._sent or time.monotonic() > deadline)
        return self._latencies


def _match_only(tracker: Tracker, image: np.ndarray, stamp: float) -> None:
    tracker.submit(HeadImages(image), nanoseconds(stamp), tracks=False)
    tracker.collect()


class Library:
    """The call that the node makes for this topic, in this process."""

    def __init__(self, tracker: Tracker, topic: str, images: list[np.ndarray]) -> None:
        self._call = tracker.update if topic == "tracks" else partial(_match_only, tracker)
        self._images = back_and_forth(images)
        self._stamps = count(1.0, 0.05)

    def run(self, frames: int, rate: float) -> list[float]:
        """Milliseconds for each frame."""
        latencies = []
        for started, image in zip(paced(frames, rate, time.sleep), islice(self._images, frames), strict=True):
            self._call(image, next(self._stamps))
            latencies.append(1e3 * (time.perf_counter() - started))
        return latencies


def prepare(stack: ExitStack, sequence: Sequence, topic: str, sms: int) -> list[Remote | Library]:
    """The matcher node, the pass-through node and the library, each warmed up."""
    images = [sequence.image(n) for n in range(len(sequence))]
    program = None
    if sms:
        confine_to(sms)
        program = [sys.executable, "-m", "benchmarks.small_gpu", str(sms)]

    matcher = stack.enter_context(Probe())
    matcher.start(program, model="builtin")
    passing = stack.enter_context(Probe())
    passing.start([sys.executable, str(Path(__file__).with_name("pass_through.py")), topic])
    tracker = stack.enter_context(Tracker(sequence.camera, model="builtin", preset="auto"))
    matcher.bring_up()
    matcher.send_calibration(sequence.camera)

    contenders: list[Remote | Library] = [Remote(probe, topic, images) for probe in (matcher, passing)]
    contenders.append(Library(tracker, topic, images))
    for contender in contenders:
        contender.run(WARM_UP_FRAMES, WARM_UP_RATE)
    return contenders


def measure(contenders: list[Remote | Library], rate: float, seconds: float) -> list[str]:
    """The cells of one rate's row."""
    frames = max(1, round(rate * seconds / ROUNDS))
    latencies: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for found, contender in zip(latencies, contenders, strict=True):
            found += contender.run(frames, rate)
    node, passing, library = (np.median(found) for found in latencies)
    return [
        f"{rate:g} Hz",
        *("{:.2f}, {:.2f}".format(*np.percentile(found, (50, 99))) for found in latencies),
        f"{node - passing - library:.2f}",
        f"{len(latencies[0])} of {ROUNDS * frames}",
    ]


def main() -> None:
    """Print the table."""
    parser = data_parser(__doc__)
    parser.add_argument("--topic", choices=MESSAGES, default="tracks", help="the one that is subscribed")
    parser.add_argument("--rates", type=float, nargs="+", default=[20, 300])
    parser.add_argument("--seconds", type=float, default=3, help="for each of the three, at each rate")
    parser.add_argument("--sms", type=int, default=0, help="use only this many of the GPU's")
    add_pause(parser)
    args = parser.parse_args()
    with ExitStack() as stack:
        contenders = prepare(stack, Sequence(args.data / "sequences/euroc_V1_01_mono"), args.topic, args.sms)
        wait_if_asked(args)
        rows = [measure(contenders, rate, args.seconds) for rate in args.rates]
        columns = ["Matcher node, p50 and p99 ms", "Pass-through node", "Library", "Above both", "Answered"]
        print_table(["Rate", *columns], rows)


if __name__ == "__main__":
    main()

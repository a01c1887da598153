"""The node across processes, from image published to answer received, beside what it is made of.

The node, a pass-through node and the library take turns, at the same rate and on the same frames. For
`odom` those are stereo frames, and the node is the `front_end` program.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import numpy as np
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from benchmarks.small_gpu import confine_to
from benchmarks.tables import add_pause, print_table, wait_if_asked
from benchmarks.truth import Sequence, data_parser
from featmatch_ros import FrontEnd, msg
from featmatch_ros.cli.bench import back_and_forth
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.ros.messages import image_message, transform_message
from tools.probe import Probe

MESSAGES = {"tracks": msg.Tracks, "matches": msg.Matches, "odom": Odometry}
SIDES = {"image": "file", "right/image": "file_right"}  # each topic's key in a sequence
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

    def __init__(self, probe: Probe, topic: str, frames: list[list[np.ndarray]]) -> None:
        self._probe = probe
        self._messages = back_and_forth(
            [[image_message(Header(), each) for each in frame] for frame in frames]
        )
        self._sent: dict[int, float] = {}
        self._latencies: list[float] = []
        probe.listen(MESSAGES[topic], topic, callback=self._on_answer)
        for side in islice(SIDES, len(frames[0])):
            probe.publisher(Image, side, 5)
        probe.until(lambda: self.run(1, 1))  # the first image of a size may take seconds

    def _on_answer(self, message: msg.Tracks | msg.Matches | Odometry) -> None:
        if sent := self._sent.pop(stamp_ns(message.header.stamp), None):
            self._latencies.append(1e3 * (time.perf_counter() - sent))

    def run(self, frames: int, rate: float) -> list[float]:
        """Milliseconds for each frame that is answered."""
        self._sent = {}
        self._latencies = []
        for started in paced(frames, rate, self._probe.spin):
            messages, seconds = next(self._messages), self._probe.clock + 0.05
            for side, message in reversed(list(zip(SIDES, messages, strict=False))):
                self._probe.send(message, seconds, side)
            self._sent[stamp_ns(messages[0].header.stamp)] = started
        deadline = time.monotonic() + LAST_ANSWER
        self._probe.until(lambda: not self._sent or time.monotonic() > deadline)
        return self._latencies


class Library:
    """The calls that the node makes for this topic, in this process."""

    def __init__(self, front_end: FrontEnd, topic: str, frames: list[list[np.ndarray]]) -> None:
        self._front_end = front_end
        self._wants_tracks = topic != "matches"
        self._frames = back_and_forth(frames)
        self._stamps = count(1.0, 0.05)

    def run(self, frames: int, rate: float) -> list[float]:
        """Milliseconds for each frame."""
        latencies = []
        for started, images in zip(
            paced(frames, rate, time.sleep), islice(self._frames, frames), strict=True
        ):
            self._front_end.submit(images, next(self._stamps), tracks=self._wants_tracks)
            self._front_end.collect()
            latencies.append(1e3 * (time.perf_counter() - started))
        return latencies


def _mount_camera(probe: Probe) -> None:
    link = TransformStamped(
        header=Header(frame_id="base_link"),
        child_frame_id="camera",
        transform=transform_message(BODY_FROM_OPTICAL),
    )
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    probe.publisher(TFMessage, "/tf_static", latched).publish(TFMessage(transforms=[link]))


def prepare(stack: ExitStack, sequence: Sequence, topic: str, sms: int) -> list[Remote | Library]:
    """The node, the pass-through node and the library, each warmed up."""
    has_pose = topic == "odom"
    cameras = [*filter(None, (sequence.camera, sequence.right_camera if has_pose else None))]
    keys = list(SIDES.values())[: len(cameras)]
    frames = [[sequence.image(n, key) for key in keys] for n in range(len(sequence))]
    program = None
    if sms:
        confine_to(sms)
        program = [sys.executable, "-m", "benchmarks.small_gpu", str(sms)]

    node = stack.enter_context(Probe())
    node.start(program, "front_end" if has_pose else "matcher", model="builtin", stereo=has_pose)
    passing = stack.enter_context(Probe())
    passing.start([sys.executable, str(Path(__file__).with_name("pass_through.py")), topic])
    front_end = stack.enter_context(FrontEnd(cameras, odometry=has_pose, model="builtin", preset="auto"))
    for name in ("matcher", "odometry")[: 1 + has_pose]:
        node.bring_up(name)
    node.send_calibration(*cameras)
    _mount_camera(node)

    contenders: list[Remote | Library] = [Remote(probe, topic, frames) for probe in (node, passing)]
    contenders.append(Library(front_end, topic, frames))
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
        name = "euroc_MH_01" if args.topic == "odom" else "euroc_V1_01_mono"
        contenders = prepare(stack, Sequence(args.data / "sequences" / name), args.topic, args.sms)
        wait_if_asked(args)
        rows = [measure(contenders, rate, args.seconds) for rate in args.rates]
        columns = ["Node, p50 and p99 ms", "Pass-through node", "Library", "Above both", "Answered"]
        print_table(["Rate", *columns], rows)


if __name__ == "__main__":
    main()

"""Publish a recording as camera topics: image and camera_info, and right/..., depth or imu if it has them."""

import importlib.util
import math
import time
from argparse import ArgumentParser, Namespace

from featmatch_ros.cli.options import add_input, add_rig, not_negative, positive, recording_of, settings_of
from featmatch_ros.errors import MissingDependencyError
from featmatch_ros.settings import Settings

LAP_PAUSE = 0.05  # seconds of recorded time


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch play`."""
    add_input(parser)
    add = parser.add_argument
    add("--rate", type=positive(float), default=1.0, metavar="X", help="times the recorded speed")
    add("--loop", action="store_true", help="start again at the end")
    add(
        "--wait",
        type=not_negative,
        default=math.inf,
        metavar="S",
        help="the most seconds to wait for a subscriber first. Default: until one comes",
    )
    add("--lossless", action="store_true", help="wait for a lossless node, whoever else subscribes")
    add("--clock", action="store_true", help="publish the recorded time on /clock, for use_sim_time")
    add("--bit-depth", type=int, metavar="N", help="the bits that 16-bit images use. Default: automatic")
    add_rig(parser)


def require_ros(command: str) -> None:
    """Refuse a command that needs ROS where it or our messages are missing."""
    if not (importlib.util.find_spec("rclpy") and importlib.util.find_spec("featmatch_ros.msg")):
        raise MissingDependencyError(
            f"{command} needs ROS 2 and this package built: source your workspace, or use ./run"
        )


def run(args: Namespace) -> None:
    """Play once, or until interrupted."""
    bit_depth = Settings().updated(settings_of(args)).bit_depth
    recording = recording_of(args, find_range=True)
    require_ros("play")
    from featmatch_ros.ros.replay.player import Player
    from featmatch_ros.ros.replay.session import Session

    with Session("featmatch_play", ros_args=args.ros_args) as session:
        player = Player(session, recording, with_clock=args.clock, bit_depth=bit_depth)
        player.await_listener(args.wait, args.lossless)
        count = sum(1 for _ in player.play(recording.frames(), args.rate))
        while args.loop:
            time.sleep(LAP_PAUSE / args.rate)
            count += sum(1 for _ in player.play(recording.frames(), args.rate))
        player.finish()
    nodes = " and ".join(sorted(player.lockstep.nodes))
    print(f"published {count} frames" + (f", and {nodes} answered them all" if nodes else ""))

"""Publish a recording as camera topics: image and camera_info, and right/..., depth or imu if it has them."""

import importlib.util
import logging
import time
from argparse import ArgumentParser, Namespace

from featmatch_ros.cli.options import add_input, add_rig, positive, recording_of, settings_of
from featmatch_ros.errors import MissingDependencyError
from featmatch_ros.settings import Settings

log = logging.getLogger(__name__)

LAP_PAUSE = 0.05  # seconds of recorded time


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch play`."""
    add_input(parser)
    add = parser.add_argument
    add("--rate", type=positive(float), default=1.0, metavar="X", help="times the recorded speed")
    add("--loop", action="store_true", help="start again at the end")
    add("--wait", type=float, default=5.0, metavar="S", help="seconds to wait for a subscriber first")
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
    from featmatch_ros.ros.replay.player import Player, temporary_node

    with temporary_node("featmatch_play", "", args.ros_args) as node:
        player = Player(node, recording, args.clock, bit_depth)
        if not player.wait_until_heard(args.wait):
            log.warning("nobody subscribes to %s yet", node.resolve_topic_name("image"))
        count = player.play(recording.frames(), args.rate)
        while args.loop:
            time.sleep(LAP_PAUSE / args.rate)
            player.play(recording.frames(), args.rate)
        player.finish()
    print(f"published {count} frames")

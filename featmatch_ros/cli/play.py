"""Publish a recording as camera topics: image and camera_info, and right/... or depth if it has them."""

import importlib.util
import logging
import time
from argparse import ArgumentParser, Namespace

from featmatch_ros.cli.options import add_input, add_rig, positive, recording_of
from featmatch_ros.errors import InputError

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    parser.add_argument(
        "--rate", type=positive(float), default=1.0, metavar="X", help="times the recorded speed"
    )
    parser.add_argument("--loop", action="store_true", help="start again at the end")
    parser.add_argument(
        "--wait", type=float, default=5.0, metavar="S", help="seconds to wait for a subscriber first"
    )
    add_rig(parser)


def require_ros(command: str) -> None:
    if not (importlib.util.find_spec("rclpy") and importlib.util.find_spec("featmatch_ros.msg")):
        raise InputError(f"{command} needs ROS 2 and this package built: source your workspace, or use ./run")


def run(args: Namespace) -> None:
    recording = recording_of(args, find_range=True)
    require_ros("play")
    from featmatch_ros.ros.replay.player import Player, paced, temporary_node

    with temporary_node("featmatch_play", "", args.ros_args) as node:
        player, deadline, count = Player(node, recording), time.monotonic() + args.wait, 0
        while not player.is_heard() and time.monotonic() < deadline:
            time.sleep(0.02)
        if player.is_heard():
            time.sleep(0.5)  # discovery has to reach the subscriber's side too
        else:
            log.warning("nobody subscribes to %s yet", node.resolve_topic_name("image"))
        while not count or args.loop:
            for frame in paced(recording.frames(), args.rate):
                player.publish(frame)
                count += 1
            time.sleep(args.loop * 0.05 / args.rate)
        player.finish()
    print(f"published {count} frames")

"""`featmatch`: finds the command, runs it, and turns errors into one line and an exit status."""

import argparse
import logging
import sys
from collections.abc import Sequence

from featmatch_ros import __version__
from featmatch_ros.cli import bench, build, demo, doctor, match, play, track
from featmatch_ros.errors import FeatmatchError, InputError

COMMANDS = (build, match, track, play, bench, doctor, demo)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="featmatch", description="SuperPoint and LightGlue for visual odometry."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    own = words.index("--ros-args") if "--ros-args" in words else len(words)
    args = make_parser().parse_args(words[:own])
    args.ros_args = words[own:]
    log, handler = logging.getLogger("featmatch_ros"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("featmatch: %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return int(args.run(args) or 0)
    except (FeatmatchError, OSError) as error:
        log.error("error: %s", error)
        return 2 if isinstance(error, InputError | OSError) else 1
    except KeyboardInterrupt:
        log.error("interrupted")
        return 130
    finally:
        log.removeHandler(handler)

"""`featmatch`: finds the command, runs it, and turns errors into one line and an exit status."""

import argparse
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tqdm import tqdm

from featmatch_ros import __version__
from featmatch_ros.cli import bench, build, compare, demo, doctor, evaluate, match, play, render, track
from featmatch_ros.cli.signals import Terminated, unwinding_on_sigterm
from featmatch_ros.errors import FeatmatchError, InputError

COMMANDS = (build, match, track, evaluate, compare, play, bench, doctor, demo, render)


class _StderrHandler(logging.Handler):
    """Writes above a progress bar, not into it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            tqdm.write(self.format(record), sys.stderr)


def make_parser() -> argparse.ArgumentParser:
    """Each command is a module, with `add_arguments`, `run`, and its help as its docstring."""
    parser = argparse.ArgumentParser(prog="featmatch", description="Matches, tracks and poses from cameras.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


@contextmanager
def _logging_to_stderr() -> Iterator[logging.Logger]:
    handler = _StderrHandler()
    handler.setFormatter(logging.Formatter("featmatch: %(message)s"))
    log = logging.getLogger("featmatch_ros")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield log
    finally:
        log.removeHandler(handler)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 2 for bad input, 1 for any other failure, 128 + N after signal N."""
    words = list(sys.argv[1:] if argv is None else argv)
    ros_start = words.index("--ros-args") if "--ros-args" in words else len(words)
    args = make_parser().parse_args(words[:ros_start])
    args.ros_args = words[ros_start:]
    with _logging_to_stderr() as log, unwinding_on_sigterm():
        try:
            return int(args.run(args) or 0)
        except (FeatmatchError, OSError) as error:
            log.error("error: %s", error)
            return 2 if isinstance(error, InputError | OSError) else 1
        except KeyboardInterrupt:
            log.error("interrupted")
            return 128 + signal.SIGINT
        except Terminated:
            log.error("terminated")
            return 128 + signal.SIGTERM

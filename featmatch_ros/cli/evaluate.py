"""Judge one run or several side by side, with or without true poses."""

import json
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from featmatch_ros.cli.track_many import folder_names
from featmatch_ros.errors import InputError, MissingDependencyError
from featmatch_ros.evaluation.figures import evaluate
from featmatch_ros.evaluation.result_folder import FILES
from featmatch_ros.evaluation.truth_file import read_truth
from featmatch_ros.evaluation.wording import as_text, printable
from featmatch_ros.files import write_bytes

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch evaluate`."""
    add = parser.add_argument
    add("results", type=Path, nargs="+", metavar="RESULTS", help="a folder that `track` wrote; or several")
    add("--truth", type=Path, metavar="F", help="TUM, EuRoC or KITTI poses of the first camera")
    add("--trust-truth", action="store_true", help="use it even if it does not move as the run does")
    add("--json", type=Path, metavar="F", help="write the figures")
    add("--report", type=Path, metavar="F", help="write a self-contained HTML page")


def _check_outputs(args: Namespace) -> None:
    inputs = [folder / name for folder in args.results for name in FILES]
    taken = {path.resolve() for path in (*inputs, args.truth) if path}
    for path in filter(None, (args.json, args.report)):
        if path.is_dir():
            raise InputError(f"{path} is a folder; --json and --report take a file's name")
        if path.resolve() in taken:
            raise InputError(f"{path} is an input, or the other output. Choose another place")
        taken.add(path.resolve())


def _report_writer() -> Callable[..., bytes]:
    """Imports matplotlib, which takes longer than most evaluations."""
    try:
        from featmatch_ros.evaluation.report import report
    except ImportError as error:
        raise MissingDependencyError(f"--report needs matplotlib, which does not load: {error}") from error
    return report


def run(args: Namespace) -> None:
    """Print the figures. Nothing is written unless every run can be judged."""
    _check_outputs(args)
    report = _report_writer() if args.report else None
    truth = read_truth(args.truth)._replace(is_trusted=args.trust_truth) if args.truth else None
    runs = [evaluate(path, str(name), truth) for path, name in folder_names(args.results).items()]
    if truth and not any(each.judgement for each in runs):
        raise InputError(f"{args.results[0]} has no poses to hold against a truth. Track it with --odometry")
    figures = [each.figures for each in runs]
    for each in figures:
        for warning in each["warnings"]:
            log.warning("%s: %s", printable(each["name"]), warning)
    if args.json:
        content = figures[0] if len(args.results) == 1 else {"runs": figures}
        write_bytes(args.json, json.dumps(content, indent=1).encode() + b"\n")
    if report:
        write_bytes(args.report, report(runs, args.truth.name if truth else ""))
    print(as_text(figures))

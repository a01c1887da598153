"""Tell whether two result folders or bags are equal, or else where they first differ."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from featmatch_ros.cli.options import not_negative
from featmatch_ros.errors import InputError
from featmatch_ros.evaluation.compare_bags import compare_bags
from featmatch_ros.evaluation.compare_folders import compare_folders
from featmatch_ros.evaluation.result_folder import ResultFolder, is_result_folder
from featmatch_ros.evaluation.wording import printable

TOLERANCE = 1e-6


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch compare`."""
    add = parser.add_argument
    add("a", type=Path, metavar="A", help="a folder that `track` wrote, or a bag of results")
    add("b", type=Path, metavar="B", help="another")
    add(
        "--tolerance",
        type=not_negative,
        default=TOLERANCE,
        metavar="X",
        help=f"by how much a measured number may differ, in its own unit. Default: {TOLERANCE:g}",
    )
    add("--topic", action="append", default=[], help="compare only this topic of the bags; may be repeated")


def run(args: Namespace) -> int:
    """Returns 0 if they are equal within the tolerance, and else 1."""
    if is_result_folder(args.a) and is_result_folder(args.b):
        if args.topic:
            raise InputError("--topic is for bags. Name each folder's tracks_bag")
        comparison = compare_folders(ResultFolder(args.a), ResultFolder(args.b), args.tolerance)
    else:
        comparison = compare_bags(args.a, args.b, args.tolerance, args.topic)
    if comparison.difference:
        print(printable(f"different: {comparison.difference}"))
        return 1
    print(printable(f"equal within {args.tolerance:g}: {', '.join(comparison.compared)}"))
    if comparison.left_out:
        print(printable(f"not compared, since only one has them: {', '.join(comparison.left_out)}"))
    return 0

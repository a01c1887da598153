"""Match two images."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from featmatch_ros.cli.options import add_settings, settings_of
from featmatch_ros.io.output.drawing import draw_pair
from featmatch_ros.io.output.provenance import provenance
from featmatch_ros.io.output.result_files import write_matches
from featmatch_ros.matcher import Matcher
from featmatch_ros.pictures import check_picture_name, read_picture, write_picture
from featmatch_ros.sensors.grey import to_grey


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch match`."""
    parser.add_argument("first", type=Path, metavar="A")
    parser.add_argument("second", type=Path, metavar="B")
    parser.add_argument(
        "--json", type=Path, metavar="F", help="write the keypoints, matches, points and scores"
    )
    parser.add_argument("--plot", type=Path, metavar="F", help="write a picture")
    add_settings(parser)


def run(args: Namespace) -> None:
    """Print the number of matches, and write the files that were asked for."""
    first = read_picture(args.first)
    second = read_picture(args.second)
    if args.plot:
        check_picture_name(args.plot)
    with Matcher(**settings_of(args)) as matcher:
        result = matcher.match(first, second)
    if args.json:
        write_matches(args.json, result, provenance(matcher))
    if args.plot:
        bit_depth = matcher.settings.bit_depth
        write_picture(args.plot, draw_pair(to_grey(first, bit_depth), to_grey(second, bit_depth), result))
    print(f"{len(result)} matches between {len(result.keypoints0)} and {len(result.keypoints1)} keypoints")

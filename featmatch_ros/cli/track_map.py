"""The map of one run of `featmatch track`: its flags, and loading and saving it."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from featmatch_ros.cli.options import positive
from featmatch_ros.cli.signals import signals_held
from featmatch_ros.errors import InputError
from featmatch_ros.files import partial_file, writing
from featmatch_ros.places.map_file import stored_capacity
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.places.status import MapStatus
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)

MAX_PLACES = 2000


def add_map_arguments(parser: ArgumentParser) -> None:
    """All are None unless they are given, so that summary.json names no others."""
    add = parser.add_argument_group("map").add_argument
    add(
        "--relocalise",
        action="store_true",
        default=None,
        help="keep a map of places, which closes loops and mends losses; also write map_trajectory.txt",
    )
    add(
        "--places",
        type=Path,
        metavar="F",
        help="load this map if it exists, and save it at the end; implies --relocalise",
    )
    add("--fixed-map", action="store_true", default=None, help="only use the map of --places; add nothing")
    add(
        "--max-places",
        type=positive(int),
        metavar="N",
        help=f"the most places to keep. Default: {MAX_PLACES}, or the map's own limit if that is higher",
    )


def wants_map(args: Namespace) -> bool:
    """Whether the run keeps one."""
    return bool(args.relocalise or args.places)


def check_map_flags(args: Namespace) -> None:
    """Refuse those that would have no effect."""
    if args.max_places and not wants_map(args):
        raise InputError("--max-places needs --relocalise or --places")
    if args.fixed_map and not args.places:
        raise InputError("--fixed-map needs --places")


@contextmanager
def opened_map(args: Namespace, networks: Tracker) -> Iterator[Mapper]:
    """An empty one, unless there is a file to load. A run that is cut short saves what it has mapped."""
    is_stored = args.places and (args.fixed_map or args.places.expanduser().exists())
    capacity = args.max_places or max(MAX_PLACES, stored_capacity(args.places) if is_stored else 0)
    if args.places and not args.fixed_map:
        with writing(args.places), partial_file(args.places.expanduser()):
            pass  # a folder that cannot be written is refused before the work, and not after it
    with closing(Mapper(networks, capacity, extend=not args.fixed_map, history=None)) as mapper:
        if is_stored:
            mapper.load(args.places)
            log.info("loaded %d places from %s", len(mapper), args.places)
        try:
            yield mapper
        except BaseException:
            _save(args, mapper)
            raise


def _save(args: Namespace, mapper: Mapper) -> None:
    if args.places and mapper.has_changed:
        with signals_held():
            mapper.save(args.places)
            log.info("saved %d places to %s", len(mapper), args.places)


def finish_map(args: Namespace, mapper: Mapper) -> None:
    """Say what became of it, and save what is new."""
    if mapper.status is not MapStatus.LOCATED:
        log.warning("at the end, %s", mapper.status.value)
    if count := mapper.counts["relocalised"]:
        log.info("%d time(s) a place was recognised, and gave the pose in the map", count)
    _save(args, mapper)

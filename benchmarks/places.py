"""How often `Places` finds the right place and a wrong one, and its time and memory with 1,000 places."""

import time
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.tables import add_pause, print_table, wait_if_asked
from benchmarks.truth import Sequence, data_parser, read_grey
from featmatch_ros import Features, Matcher, Places

STORED = ("7scenes_redkitchen", "kitti_raw_39")
STEP = 10  # frames between places
NEAR = 15  # frames within which a place is the right one
STRANGERS_PER_SEQUENCE = 10
PLACES = 1000
TIMED_QUERIES = 8
ROUNDS = 5  # of those queries
COLUMNS = (
    "Sequence",
    "Preset",
    "Found",
    "Strangers",
    "KiB a place",
    "`find` / `match` ms, images",
    "`Features`",
)


class Case(NamedTuple):
    """A row but for its times. Each query has a `find` and a `match` on images, and both on `Features`."""

    cells: list[str]
    calls: list[list[Callable[[], object]]]


def strangers(data: Path, matcher: Matcher) -> dict[str, list[Features]]:
    """Frames from all along each sequence, and the pictures of each homography set, by folder."""
    found = {}
    for folder in sorted(data.glob("sequences/*")):
        sequence = Sequence(folder)
        indices = np.unique(np.linspace(0, len(sequence) - 1, STRANGERS_PER_SEQUENCE).astype(int))
        found[folder.name] = [matcher.extract(sequence.image(index)) for index in indices]
    for folder in sorted(data.glob("homography/*")):
        pictures = sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".jpg"))
        found[folder.name] = [matcher.extract(read_grey(path)) for path in pictures]
    return found


def filled(matcher: Matcher, kept: dict[int, Features], others: list[Features]) -> Places:
    """The real places among 1,000. The rest are random halves of other scenes' features, two to a place."""
    places = Places(matcher)
    random = np.random.default_rng(0)
    for index in range(PLACES - len(kept)):
        pair = [others[choice] for choice in random.choice(len(others), 2, replace=False)]
        chosen = random.permutation(len(pair[0]) + len(pair[1]))[: matcher.settings.max_keypoints]
        arrays = {
            name: np.concatenate([getattr(features, name) for features in pair])[chosen]
            for name in ("keypoints", "scores", "descriptors")
        }
        places.add(f"filler {index}", replace(pair[0], **arrays))
    for index, features in kept.items():
        places.add(index, features)
    return places


def median_ms(calls: list[list[Callable[[], object]]], clock: Callable[[], float]) -> np.ndarray:
    """The median time of each column. They take turns, so that all meet the same load."""
    times = np.zeros((len(calls), len(calls[0])))
    for row, column in np.ndindex(times.shape):
        started = clock()
        calls[row][column]()
        times[row, column] = 1e3 * (clock() - started)
    return np.asarray(np.median(times, 0))


def prepare(matcher: Matcher, sequence: Sequence, others: list[Features]) -> Case:
    """Fill a store, and judge what it finds."""
    features = {i: matcher.extract(sequence.image(i)) for i in range(0, len(sequence), STEP // 2)}
    kept = {index: features[index] for index in range(0, len(sequence), STEP)}
    asked = range(STEP // 2, len(sequence), STEP)

    alone = Places(matcher)
    for index in kept:
        alone.add(index, kept[index])
    wrong = sum(bool(alone.find(stranger)) for stranger in others)

    tracemalloc.start()
    places = filled(matcher, kept, others)
    unused_share = 1 - len(places) / places.capacity
    used_bytes = tracemalloc.get_traced_memory()[0] - unused_share * places._signatures.nbytes
    tracemalloc.stop()
    right = 0
    for index in asked:
        found = places.find(features[index])
        if found and isinstance(found[0].name, int) and abs(found[0].name - index) <= NEAR:
            right += 1

    calls: list[list[Callable[[], object]]] = []
    for index in asked[:TIMED_QUERIES]:
        before = index - STEP // 2
        image = sequence.image(index)
        calls.append(
            [
                partial(places.find, image),
                partial(matcher.match, sequence.image(before), image),
                partial(places.find, features[index]),
                partial(matcher.match, features[before], features[index]),
            ]
        )
    cells = [
        sequence.folder.name,
        matcher.settings.preset,
        f"{right} of {len(asked)}",
        f"{wrong} of {len(others)}",
        f"{used_bytes / len(places) / 1024:.0f}",
    ]
    return Case(cells, calls)


def timed_row(case: Case, clock: Callable[[], float]) -> list[str]:
    """Its cells, and its two ratios."""
    times = median_ms(ROUNDS * case.calls, clock).reshape(2, 2)
    return case.cells + [f"{find:.1f} / {match:.1f} = {find / match:.1f}" for find, match in times]


def main() -> None:
    """Print the table."""
    parser = data_parser(__doc__)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--presets", nargs="+", default=["fast", "quality"])
    parser.add_argument("--cpu-time", action="store_true", help="not the wall clock, on a busy machine")
    add_pause(parser)
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    with ExitStack() as stack:
        cases = []
        for preset in args.presets:
            matcher = stack.enter_context(Matcher(model=args.model, preset=preset))
            by_folder = strangers(args.data, matcher)
            for name in STORED:
                others = [each for folder in by_folder if folder != name for each in by_folder[folder]]
                cases.append(prepare(matcher, Sequence(args.data / "sequences" / name), others))
        wait_if_asked(args)
        print_table(COLUMNS, [timed_row(case, clock) for case in cases])


if __name__ == "__main__":
    main()

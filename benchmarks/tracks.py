"""Track quality beside KLT, on real sequences with ground truth."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.klt import Klt
from benchmarks.truth import GOOD_PX, SEQUENCES, Sequence, data_parser
from featmatch_ros import Tracker
from featmatch_ros.frontend.tracking.seed import uncrowded

SPAN = 5  # frames that a track must last
CELL = 48
BLACKOUT = range(40, 45)
Seen = tuple[np.ndarray, np.ndarray]  # ids and points


class Quality(NamedTuple):
    good: float  # per frame
    share: float
    median_px: float
    spread: float  # cells that hold a track


def record(tracker: Any, images: Iterable[np.ndarray]) -> list[Seen]:
    return [(result.ids, result.points) for result in map(tracker.update, images)]


def judge(
    sequence: Sequence, frames: tuple[int, int], first: Seen, last: Seen
) -> tuple[np.ndarray, np.ndarray]:
    """The epipolar errors of the tracks that two frames share, and which are good. Twins count once."""
    _, before, after = np.intersect1d(first[0], last[0], return_indices=True)
    a, b = first[1][before], last[1][after]
    errors, counted = sequence.epipolar_px(*frames, a, b), uncrowded(a, GOOD_PX)
    good = errors < GOOD_PX
    if (depth := sequence.depth(frames[0])) is not None:
        x, y = np.minimum(np.rint(a).astype(int), np.array(depth.shape[::-1]) - 1).T
        counted &= depth[y, x] > 0
        good &= sequence.follows_depth(*frames, a, b, depth[y, x])
    return errors[counted], good[counted]


def quality(sequence: Sequence, stride: int, tracker: Any) -> Quality:
    seen = record(tracker, map(sequence.image, range(0, len(sequence), stride)))
    spans = [
        judge(sequence, (n * stride, (n + SPAN) * stride), seen[n], seen[n + SPAN])
        for n in range(len(seen) - SPAN)
    ]
    errors, good = map(np.concatenate, zip(*spans, strict=True))
    spread = np.mean([len(np.unique(points // CELL, axis=0)) for _, points in seen])
    return Quality(good.sum() / len(spans), good.mean(), float(np.median(errors)), float(spread))


def after_blackout(sequence: Sequence, tracker: Any) -> int:
    seen = record(tracker, (sequence.image(n) * (n not in BLACKOUT) for n in range(BLACKOUT.stop + 1)))
    frames = BLACKOUT.start - 1, BLACKOUT.stop
    return int(judge(sequence, frames, *(seen[n] for n in frames))[1].sum())


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--preset", default="quality")
    args = parser.parse_args()
    print(
        "| Sequence | Stride | Good per frame | Good share | Median px | Spread |\n|---|---|---|---|---|---|"
    )
    with Tracker(model="builtin", preset=args.preset) as base:
        sequences = {name: Sequence(args.data / "sequences" / name) for name in SEQUENCES}
        for stride in (1, 4):
            for name, sequence in sequences.items():
                both = (
                    quality(sequence, stride, t)
                    for t in (Tracker(sequence.camera, share=base), Klt(sequence.camera))
                )
                cells = (
                    f"{ours:.{d}f} ({klt:.{d}f})" for ours, klt, d in zip(*both, (1, 3, 2, 0), strict=True)
                )
                print(f"| {name} | {stride} | {' | '.join(cells)} |", flush=True)
        euroc = sequences["euroc_V1_01_mono"]
        counts = (after_blackout(euroc, t) for t in (Tracker(euroc.camera, share=base), Klt(euroc.camera)))
        print(
            "\nKLT's figures are in brackets. Good tracks across five black frames: {} ({})".format(*counts)
        )


if __name__ == "__main__":
    main()

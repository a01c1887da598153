"""Track quality beside KLT, on real sequences with ground truth."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from benchmarks.klt import Klt
from benchmarks.truth import GOOD_PX, Sequence, data_parser
from featmatch_ros import Tracker, Tracks

SEQUENCES = (
    "euroc_V1_01_mono",
    "euroc_MH_01",
    "kitti_06",
    "kitti_raw_39",
    "tum_fr1_rpy",
    "7scenes_redkitchen",
)
PRESETS = ("quality", "fast")
SPAN = 5  # frames that a track must last
CELL = 48  # pixels
BLACKOUT = range(40, 45)


class Seen(NamedTuple):
    """One frame's tracks."""

    ids: np.ndarray
    points: np.ndarray


class Quality(NamedTuple):
    """A tracker's figures on one sequence."""

    good: float  # per frame
    share: float  # of the tracks that last
    spread: float  # cells that hold a track


def _seen(results: Iterable[Tracks | Klt]) -> list[Seen]:
    return [Seen(result.ids, result.points) for result in results]


def judge(sequence: Sequence, frames: tuple[int, int], first: Seen, last: Seen) -> np.ndarray:
    """Which of the tracks that two frames share are good. Left out: twins, and holes in a depth map."""
    _, rows0, rows1 = np.intersect1d(first.ids, last.ids, return_indices=True)
    start = first.points[rows0]
    end = last.points[rows1]
    if not len(start):
        return np.zeros(0, bool)
    close = np.linalg.norm(start[:, None] - start, axis=2) < GOOD_PX
    counted = close.argmax(1) == np.arange(len(start))  # the oldest of those that start together
    good = sequence.epipolar_px(*frames, start, end) < GOOD_PX
    if (depth := sequence.depth(frames[0])) is not None:
        x, y = np.rint(start).astype(int).clip(0, np.array(depth.shape[::-1]) - 1).T
        counted &= depth[y, x] > 0
        good &= sequence.follows_depth(*frames, start, end, depth[y, x])
    return good[counted]


def quality(sequence: Sequence, stride: int, tracker: Tracker | Klt) -> Quality:
    """Run a new tracker over every `stride`-th frame."""
    frames = range(0, len(sequence), stride)
    if isinstance(tracker, Klt):
        seen = _seen(tracker.update(sequence.image(frame)) for frame in frames)
    else:
        seen = _seen(sequence.track(tracker, frames))
    spans = [
        judge(sequence, (frames[n], frames[n + SPAN]), seen[n], seen[n + SPAN])
        for n in range(len(seen) - SPAN)
    ]
    good = np.concatenate(spans)
    spread = np.mean([len(np.unique(each.points // CELL, axis=0)) for each in seen])
    return Quality(good.sum() / len(spans), good.sum() / max(1, len(good)), float(spread))


def after_blackout(sequence: Sequence, tracker: Tracker | Klt) -> int:
    """How many good tracks keep their ids across some black frames."""
    images = [sequence.image(frame) for frame in range(BLACKOUT.stop + 1)]
    for frame in BLACKOUT:
        images[frame] = np.zeros_like(images[frame])
    seen = _seen(tracker.update(image) for image in images)
    before = BLACKOUT.start - 1
    return int(judge(sequence, (before, BLACKOUT.stop), seen[before], seen[BLACKOUT.stop]).sum())


def _row(sequence: Sequence, stride: int, bases: list[Tracker]) -> list[str]:
    """KLT's count and share are the better of its two variants', and its spread is the plain one's."""
    plain, equalised = (quality(sequence, stride, Klt(sequence.camera, clahe)) for clahe in (False, True))
    klt = max(plain, equalised)._replace(spread=plain.spread)
    results = []
    with_imu = []
    for base in bases:
        with Tracker(sequence.camera, share=base) as tracker:
            results.append(quality(sequence, stride, tracker))
        if sequence.camera_with_imu:
            with Tracker(sequence.camera_with_imu, share=base) as tracker:
                with_imu.append(quality(sequence, stride, tracker))
    results.append(klt)
    return [
        " / ".join(f"{result.good:.1f}" for result in results),
        " / ".join(f"{result.good:.1f}" for result in with_imu),
        " / ".join(f"{result.share:.2f}" for result in results),
        " / ".join(f"{result.spread:.0f}" for result in results),
    ]


def main() -> None:
    """Print the manual's table."""
    parser = data_parser(__doc__)
    parser.add_argument("--sequences", nargs="+", default=SEQUENCES)
    parser.add_argument("--strides", nargs="+", type=int, default=[1, 3])
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    args = parser.parse_args()
    ours = " / ".join(args.presets)
    print(
        f"| Sequence | Stride | Good per frame: {ours} / KLT | With the IMU: {ours} | Good share | Spread |"
    )
    print("|---|---|---|---|---|---|")
    with ExitStack() as stack:
        bases = [stack.enter_context(Tracker(model="builtin", preset=preset)) for preset in args.presets]
        for name in args.sequences:
            sequence = Sequence(args.data / "sequences" / name)
            for stride in args.strides:
                print(f"| {name} | {stride} | {' | '.join(_row(sequence, stride, bases))} |", flush=True)
        if SEQUENCES[0] in args.sequences:
            sequence = Sequence(args.data / "sequences" / SEQUENCES[0])
            trackers = [stack.enter_context(Tracker(sequence.camera, share=base)) for base in bases]
            counts = [after_blackout(sequence, tracker) for tracker in trackers]
            counts.append(after_blackout(sequence, Klt(sequence.camera)))
            print(f"\nGood tracks across five black frames, {ours} / KLT: {' / '.join(map(str, counts))}")


if __name__ == "__main__":
    main()

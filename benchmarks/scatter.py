"""How far the tracks' and the odometry's figures move by chance: their mean and deviation over dithered runs.

Tracking is chaotic, so one run cannot tell two back ends, or two settings, apart within a few percent.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import tracks
from benchmarks.odometry import Run
from benchmarks.truth import Sequence, data_parser
from featmatch_ros import Tracker

FLIPPED_SHARE = 0.01  # of the pixels


class Dithered(Sequence):
    """A sequence in whose images some pixels have their lowest bit flipped. `seed` chooses them."""

    seed = 0

    def image(self, index: int, key: str = "file") -> np.ndarray:
        """A frame's grey image."""
        image = super().image(index, key)
        return image ^ (np.random.default_rng([self.seed, index]).random(image.shape) < FLIPPED_SHARE)


def good_per_frame(base: Tracker, stride: int, sequence: Sequence) -> float:
    """As `benchmarks.tracks` counts them."""
    with Tracker(sequence.camera, share=base) as tracker:
        return tracks.quality(sequence, stride, tracker).good


def ate(base: Tracker, sequence: Sequence) -> float:
    """In metres, of the stereo odometry without an IMU."""
    frames = range(len(sequence))
    with Tracker(sequence.camera, sequence.right_camera, share=base) as tracker:
        run = Run.of(sequence.track(tracker, frames), [sequence.motion(n, 0) for n in frames])
    return run.pairs().ate()


def scatter(figure: Callable[[Sequence], float], folder: Path, runs: int) -> tuple[float, float]:
    """The figure's mean and standard deviation."""
    sequence = Dithered(folder)
    values = []
    for seed in range(runs):
        sequence.seed = seed
        values.append(figure(sequence))
    return float(np.mean(values)), float(np.std(values, ddof=1))


def main() -> None:
    """Print a line for each figure."""
    parser = data_parser(__doc__)
    parser.add_argument("--sequences", nargs="*", default=tracks.SEQUENCES, help="whose tracks are counted")
    parser.add_argument("--strides", nargs="+", type=int, default=[1, 3])
    parser.add_argument("--ate", nargs="*", default=["kitti_raw_39"], help="stereo sequences")
    parser.add_argument("--runs", type=int, default=8)
    args = parser.parse_args()
    with Tracker(model="builtin", preset="quality") as base:
        for name in args.sequences:
            for stride in args.strides:
                found = scatter(
                    partial(good_per_frame, base, stride), args.data / "sequences" / name, args.runs
                )
                print(
                    "{}, stride {}: {:.1f} ± {:.1f} good per frame".format(name, stride, *found), flush=True
                )
        for name in args.ate:
            found = scatter(partial(ate, base), args.data / "sequences" / name, args.runs)
            print("{}: ATE {:.4f} ± {:.4f} m".format(name, *found), flush=True)


if __name__ == "__main__":
    main()

"""Stereo matches against the calibration and the true disparity, with the epipolar filter off."""

from pathlib import Path

import numpy as np

from benchmarks.truth import Sequence, data_parser
from featmatch_ros import Tracker, Tracks
from featmatch_ros.geometry.two_view import epipolar_distance

CALIBRATED = (
    "sequences/euroc_V1_01_stereo_still",
    "pairs/euroc_V1_01_stereo_wide",
    "pairs/fisheye_stereo_mynteye",
)
DISPARITY = "stereo/middlebury_motorcycle"


def _unfiltered(base: Tracker, sequence: Sequence, index: int) -> Tracks:
    tracker = Tracker(sequence.camera, sequence.right_camera, share=base)
    return tracker.update(sequence.image(index), right=sequence.image(index, "file_right"))


def epipolar_errors(base: Tracker, folder: Path) -> list[np.ndarray]:
    """Pixels, per frame and match."""
    sequence, errors = Sequence(folder), []
    for index in range(len(sequence)):
        tracks = _unfiltered(base, sequence, index)
        assert tracks.left_from_right is not None
        planes = tracks.undistorted[tracks.has_right], tracks.right.undistorted[tracks.has_right]
        errors.append(
            np.abs(epipolar_distance(*planes, np.linalg.inv(tracks.left_from_right))) * sequence.camera.fx
        )
    return errors


def disparity_errors(base: Tracker, folder: Path) -> np.ndarray:
    """Pixels by which each stereo match misses the true disparity."""
    sequence = Sequence(folder)
    tracks = _unfiltered(base, sequence, 0)
    left, right = tracks.points[tracks.has_right], tracks.right.points[tracks.has_right]
    x, y = np.rint(left).astype(int).T
    errors = np.abs(
        left[:, 0] - right[:, 0] - np.load(folder / sequence.frames[0]["disparity_file"])["arr_0"][y, x]
    )
    return np.asarray(errors[np.isfinite(errors)])


def main() -> None:
    """Print the table."""
    data = data_parser(__doc__).parse_args().data
    print("| Pairs | Fewest matches | Worst share |\n|---|---|---|")
    with Tracker(model="builtin", epipolar_threshold=1000) as base:
        for name in CALIBRATED:
            errors = epipolar_errors(base, data / name)
            share = min((frame < 1).mean() for frame in errors)
            print(
                f"| {Path(name).name} | {min(map(len, errors))} "
                f"| {share:.1%} within 1 px of the epipolar line |"
            )
        misses = disparity_errors(base, data / DISPARITY)
        print(
            f"| {Path(DISPARITY).name} | {len(misses)} "
            f"| {(misses < 2).mean():.1%} within 2 px of the true disparity |"
        )


if __name__ == "__main__":
    main()

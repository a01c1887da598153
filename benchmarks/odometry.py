"""The trajectory's error on real stereo and RGB-D sequences."""

import numpy as np

from benchmarks.truth import Sequence, data_parser
from featmatch_ros import Odometry, Tracker
from featmatch_ros.frontend.estimation.se3 import rotation_vector
from featmatch_ros.io.recordings.recording import open_recording

SEQUENCES = ("kitti_06", "tum_fr1_rpy", "euroc_V1_01_stereo_still")


def aligned_error(found: np.ndarray, true: np.ndarray) -> float:
    """The RMS distance between two paths [N, 3] after the best rigid fit."""
    found, true = found - found.mean(0), true - true.mean(0)
    left, _, right = np.linalg.svd(found.T @ true)
    left[:, 2] *= np.linalg.det(left @ right)
    return float(np.linalg.norm(found @ left @ right - true) / np.sqrt(len(true)))


def main() -> None:
    data = data_parser(__doc__).parse_args().data
    print("| Sequence | Poses | Path | ATE | Error at the end |\n|---|---|---|---|---|")
    with Tracker(model="builtin") as base:
        for name in SEQUENCES:
            truth = Sequence(data / "sequences" / name)
            recording = open_recording(data / "sequences" / name, find_range=True)
            tracker, odometry = Tracker(*recording.cameras, share=base), Odometry()
            poses = (
                odometry.update(tracker.update(f.image, right=f.right, depth=f.depth))
                for f in recording.frames()
            )
            found, true = np.array(
                [(p.transform, truth.motion(n, 0)) for n, p in enumerate(poses) if p]
            ).swapaxes(0, 1)
            length = np.linalg.norm(np.diff(true[:, :3, 3], axis=0), axis=1).sum()
            end = np.linalg.inv(found[-1]) @ true[-1]
            metres = np.linalg.norm(end[:3, 3])
            degrees = np.degrees(np.linalg.norm(rotation_vector(end[:3, :3])))
            ate = aligned_error(found[:, :3, 3], true[:, :3, 3])
            print(
                f"| {name} | {len(found)} of {len(truth)} | {length:.2f} m "
                f"| {ate:.4f} m | {metres:.4f} m, {degrees:.2f}° |"
            )


if __name__ == "__main__":
    main()

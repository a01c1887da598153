"""The odometry's error, the honesty of its covariances and its time, on real and on rendered sequences."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.truth import Sequence, data_parser
from featmatch_ros import ImuCalibration, Odometry, Pose, Tracker, Tracks
from featmatch_ros.demo import scene
from featmatch_ros.evaluation.accuracy import GATE_95, PosePairs, nees
from featmatch_ros.front_end import FrontEnd
from featmatch_ros.geometry.se3 import difference, inverse, log, rigid
from featmatch_ros.io.recordings.recording import open_recording

SEQUENCES = ("kitti_06", "kitti_raw_39", "euroc_MH_01", "tum_fr1_rpy", "euroc_V1_01_stereo_still")
ROOM_IMU = ImuCalibration(rigid(np.array([1.2, -1.2, 1.2]), np.array([0.05, 0.01, -0.02])))
ROOM_IMU_RATE = 200
ROOM_FRAMES = 20


class Run(NamedTuple):
    """The frames that have a pose."""

    poses: list[Pose]
    truth: list[np.ndarray]  # in the first frame
    seconds: list[float]  # of processor time in `update`

    @classmethod
    def of(cls, stream: Iterable[Tracks], truth: Iterable[np.ndarray]) -> "Run":
        """Run the odometry on tracks."""
        odometry = Odometry()
        run = cls([], [], [])
        for tracks, true in zip(stream, truth, strict=True):
            start = time.thread_time()
            pose = odometry.update(tracks)
            run.seconds.append(time.thread_time() - start)
            if pose:
                run.poses.append(pose)
                run.truth.append(true)
        return run

    def pairs(self) -> PosePairs:
        """The poses beside the true ones."""
        return PosePairs.of([pose.transform for pose in self.poses], self.truth)

    def pose_nees(self) -> list[float]:
        """The normalised estimation error squared of each pose but the first."""
        pairs = zip(self.poses[1:], self.truth[1:], strict=True)
        return [nees(difference(pose.transform, true), pose.covariance) for pose, true in pairs]

    def twist_nees(self) -> list[float]:
        """The same of each twist, against the true mean since the pose before."""
        values = []
        for (before, true_before), (pose, true) in pairwise(zip(self.poses, self.truth, strict=True)):
            true_twist = log(inverse(true_before) @ true) / (pose.stamp - before.stamp)
            values.append(nees(pose.twist - true_twist, pose.twist_covariance))
        return values


def _honesty(values: list[float]) -> str:
    return f"{np.median(values):.1f}, {np.mean(np.less(values, GATE_95)):.0%}"


def _recorded(base: Tracker, folder: Path, imu: bool) -> list[Tracks]:
    recording = open_recording(folder, find_range=True, imu=imu)
    with FrontEnd(recording.rig, odometry=False, share=base) as front_end:
        results = map(front_end.update, recording.frames())
        return [tracks for result in results for tracks in result.tracks if tracks is not None]


def real_table(base: Tracker, data: Path, names: list[str]) -> None:
    """A row per sequence, and a second one where it has an IMU."""
    print("| Sequence | Poses | Path m | ATE m | Drift | At the end | Pose NEES | Twist NEES | p50, p99 ms |")
    print("|---" * 9 + "|")
    for name in names:
        sequence = Sequence(data / "sequences" / name)
        truth = [sequence.motion(index, 0) for index in range(len(sequence))]
        for imu in (False, True) if sequence.camera_with_imu else (False,):
            run = Run.of(_recorded(base, sequence.folder, imu), truth)
            pairs = run.pairs()
            drift = pairs.drift()
            cells = (
                f"{name}, IMU" if imu else name,
                f"{len(run.poses)} of {len(truth)}",
                f"{pairs.distances()[-1]:.2f}",
                f"{pairs.ate():.4f}",
                "{:.2%}, {:.3f}°/m".format(*drift) if drift else "",
                "{:.4f} m, {:.2f}°".format(*pairs.error_between(0, -1)),
                _honesty(run.pose_nees()),
                _honesty(run.twist_nees()),
                "{:.2f}, {:.2f}".format(*1e3 * np.percentile(run.seconds, [50, 99])),
            )
            print("|", " | ".join(cells), "|", flush=True)


def _rendered(base: Tracker, times: np.ndarray, random: np.random.Generator, width: int) -> Iterator[Tracks]:
    """The room, with 1 to 5 grey levels of noise and an IMU that has biases and the noise that it states."""
    left, right = scene.stereo_rig(width, width * 3 // 4)
    grey_sigma = random.uniform(1, 5)
    biases = random.normal(0, [[0.02], [0.1]], (2, 3))
    imu_sigmas = np.sqrt(ROOM_IMU_RATE) * np.array([[ROOM_IMU.gyro_noise], [ROOM_IMU.accel_noise]])
    with Tracker(replace(left, imu=ROOM_IMU), right, share=base) as tracker:
        for stamp in np.arange(times[0], times[-1] + 0.02, 1 / ROOM_IMU_RATE):
            reading = scene.imu_reading(scene.walk, stamp, ROOM_IMU.camera_from_imu)
            tracker.add_imu(stamp, *(reading + biases + random.normal(0, imu_sigmas, (2, 3))))
        for stamp in times.tolist():
            exact = np.array([scene.render(camera, scene.walk(stamp))[0] for camera in (left, right)])
            noisy = (exact + random.normal(0, grey_sigma, exact.shape)).round().clip(0, 255).astype(np.uint8)
            yield tracker.update(noisy[0], stamp, noisy[1])


def rendered_table(base: Tracker, seeds: int, width: int) -> None:
    """Each seed has its own stretch of the walk, its own noise, and 10, 20 or 30 frames a second."""
    runs: dict[str, list[Run]] = {"images alone": [], "with the IMU": []}
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        times = random.uniform(1, 30) + np.arange(ROOM_FRAMES) / (10, 20, 30)[seed % 3]
        truth = [inverse(scene.walk(times[0])) @ scene.walk(stamp) for stamp in times]
        stream = list(_rendered(base, times, random, width))
        runs["images alone"].append(Run.of([replace(tracks, imu=None) for tracks in stream], truth))
        runs["with the IMU"].append(Run.of(stream, truth))
    print("| Rendered room | Twists | Pose NEES | Twist NEES |\n|---|---|---|---|")
    for name, group in runs.items():
        poses = [value for run in group for value in run.pose_nees()]
        twists = [value for run in group for value in run.twist_nees()]
        print(f"| {name} | {len(twists)} | {_honesty(poses)} | {_honesty(twists)} |")


def main() -> None:
    """Print the manual's two tables."""
    parser = data_parser(__doc__)
    parser.add_argument("--sequences", nargs="*", default=SEQUENCES)
    parser.add_argument("--preset", choices=("quality", "fast"), default="quality")
    parser.add_argument("--seeds", type=int, default=20, help="rendered runs")
    parser.add_argument("--width", type=int, default=320, help="of the rendered images")
    args = parser.parse_args()
    with Tracker(model="builtin", preset=args.preset) as base:
        if args.sequences:
            real_table(base, args.data, args.sequences)
        if args.seeds:
            print()
            rendered_table(base, args.seeds, args.width)


if __name__ == "__main__":
    main()

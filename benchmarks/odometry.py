"""The odometry's error and the honesty of its covariances, on real and on rendered sequences."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.tables import print_table
from benchmarks.truth import Sequence, data_parser
from featmatch_ros import ImuCalibration, Odometry, Pose, Tracker, Tracks
from featmatch_ros.demo import scene
from featmatch_ros.evaluation.accuracy import GATE_95, PosePairs, nees
from featmatch_ros.front_end import FrontEnd
from featmatch_ros.geometry.se3 import difference, inverse, log, rigid
from featmatch_ros.io.output.result_files import sigmas
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.odometry.calibration import MeasuredCalibration
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import LEAD

SEQUENCES = (
    "kitti_06",
    "kitti_raw_39",
    "euroc_MH_01",
    "euroc_V1_01_mono",
    "tum_fr1_rpy",
    "euroc_V1_01_stereo_still",
)
TURN = 0.3  # degrees
ROOM_IMU = ImuCalibration(rigid(np.array([1.2, -1.2, 1.2]), np.array([0.05, 0.01, -0.02])))
ROOM_IMU_RATE = 200
ROOM_FRAMES = 20


class Run(NamedTuple):
    """The frames that have a pose."""

    poses: list[Pose]
    truth: list[np.ndarray]  # in the frame of the first pose
    frames: int  # all, with those that have none
    calibration: MeasuredCalibration  # at the end

    @classmethod
    def of(cls, stream: Iterable[Tracks], truth: Iterable[np.ndarray]) -> "Run":
        """Run the odometry on tracks."""
        odometry = Odometry()
        return cls.located(list(map(odometry.update, stream)), truth, odometry)

    @classmethod
    def of_recording(
        cls, base: Tracker, recording: Recording, sequence: Sequence, frames: int | None
    ) -> "Run":
        """Run the whole front end, so that the tracker has the odometry's predictions and corrections."""
        odometry = Odometry()
        with FrontEnd(recording.rig, odometry=odometry, share=base) as front_end:
            results = map(front_end.update, islice(recording.frames(imu_lead_ns=LEAD), frames))
            poses = [result.pose for result in results]
        return cls.located(poses, [sequence.motion(n, 0) for n in range(len(sequence))[:frames]], odometry)

    @classmethod
    def located(cls, poses: list[Pose | None], truth: Iterable[np.ndarray], odometry: Odometry) -> "Run":
        """From each frame's pose, or None, and its true one."""
        kept = [true for pose, true in zip(poses, truth, strict=True) if pose]
        from_first = [inverse(kept[0]) @ true for true in kept]
        return cls([pose for pose in poses if pose], from_first, len(poses), odometry.calibration)

    @property
    def share(self) -> str:
        """The table's cell for the number of poses."""
        return f"{len(self.poses)} of {self.frames}"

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


def _within_three_sigmas(run: Run) -> str:
    """The shares of the positions and of the rotations, after the first."""
    errors = run.pairs().errors_since_start()[1:] * (1, np.radians(1))
    bounds = 3 * np.array([sigmas(pose) for pose in run.poses[1:]])
    return "{:.0%}, {:.0%}".format(*(errors <= bounds).mean(0))


def real_rows(base: Tracker, sequences: list[Sequence], frames: int | None) -> Iterator[list[str]]:
    """A row for each sequence with stereo or depth, and a second one where it has an IMU."""
    for sequence in sequences:
        for imu in (False, True) if sequence.camera_with_imu else (False,):
            recording = open_recording(sequence.folder, find_range=True, imu=imu)
            if len(recording.streams) == 1 and not recording.depth:
                continue
            run = Run.of_recording(base, recording, sequence, frames)
            cells = [sequence.folder.name + ", IMU" * imu, run.share]
            if len(run.poses) > 1:
                pairs = run.pairs()
                drift = pairs.drift()
                cells += [
                    f"{pairs.distances()[-1]:.2f}",
                    f"{pairs.ate():.4f}",
                    "{:.2%}, {:.3f}°/m".format(*drift) if drift else "",
                    "{:.4f} m, {:.2f}°".format(*pairs.error_between(0, -1)),
                    _within_three_sigmas(run),
                    _honesty(run.pose_nees()),
                    _honesty(run.twist_nees()),
                ]
            yield cells


def one_camera_rows(base: Tracker, sequences: list[Sequence], frames: int | None) -> Iterator[list[str]]:
    """The left camera with the IMU. No scale is fitted: the column is the path's size over the truth's."""
    for sequence in sequences:
        if sequence.camera_with_imu:
            run = Run.of_recording(base, open_recording(sequence.folder), sequence, frames)
            cells = [sequence.folder.name, run.share]
            if len(run.poses) > 1:
                pairs = run.pairs()
                cells += [
                    f"{run.poses[0].stamp - sequence.frames[0]['stamp']:.2f}",
                    f"{pairs.distances()[-1]:.2f}",
                    f"{pairs.ate():.4f}",
                    f"{pairs.scale():.3f}",
                    _within_three_sigmas(run),
                ]
            yield cells


def turned_rows(base: Tracker, sequences: list[Sequence], frames: int | None) -> Iterator[list[str]]:
    """KITTI without the IMU: as calibrated, and with the right camera's pose turned about each axis."""
    for sequence in sequences:
        if not sequence.folder.name.startswith("kitti"):
            continue
        errors = []
        for name, axis in zip(("none", "pitch", "yaw", "roll"), [np.zeros(3), *np.eye(3)], strict=True):
            recording = open_recording(sequence.folder, stereo=True, imu=False)
            right = recording.cameras[1]
            turn = rigid(np.radians(TURN) * axis, np.zeros(3))
            recording.streams[1].camera = replace(right, pose=right.pose @ turn)
            run = Run.of_recording(base, recording, sequence, frames)
            errors.append(run.pairs().ate() if len(run.poses) > 1 else np.nan)
            figures = f"{errors[-1]:.4f}", f"{errors[-1] / errors[0]:.2f}", str(run.calibration.stereo[0])
            yield [sequence.folder.name, name, run.share, *figures]


# The columns of each table on real sequences, and its rows.
TABLES = {
    "real": ("Poses|Path m|ATE m|Drift|At the end|Within 3 sigma|Pose NEES|Twist NEES", real_rows),
    "one-camera": ("Poses|First after s|Path m|ATE m|Scale|Within 3 sigma", one_camera_rows),
    "turned": (f"Turned by {TURN}°|Poses|ATE m|Ratio|Measured", turned_rows),
}


def _rendered(base: Tracker, times: np.ndarray, random: np.random.Generator, width: int) -> Iterator[Tracks]:
    """The room, with 1 to 5 grey levels of noise and an IMU that has biases and the noise that it states."""
    left, right = scene.stereo_rig(width, width * 3 // 4)
    grey_sigma = random.uniform(1, 5)
    biases = random.normal(0, [[0.02], [0.1]], (2, 3))
    imu_sigmas = np.sqrt(ROOM_IMU_RATE) * np.array([[ROOM_IMU.gyro_noise], [ROOM_IMU.accel_noise]])
    samples = 0
    with Tracker(replace(left, imu=ROOM_IMU), right, share=base) as tracker:
        for stamp in times.tolist():
            while (sampled := times[0] + samples / ROOM_IMU_RATE) < stamp + LEAD / SECOND:
                reading = scene.imu_reading(scene.walk, sampled, ROOM_IMU.camera_from_imu)
                tracker.add_imu(sampled, *(reading + biases + random.normal(0, imu_sigmas, (2, 3))))
                samples += 1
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
        runs["images alone"].append(
            Run.of([replace(tracks, imu=None, imu_window=None) for tracks in stream], truth)
        )
        runs["with the IMU"].append(Run.of(stream, truth))
    print("| Rendered room | Twists | Pose NEES | Twist NEES |\n|---|---|---|---|")
    for name, group in runs.items():
        poses = [value for run in group for value in run.pose_nees()]
        twists = [value for run in group for value in run.twist_nees()]
        print(f"| {name} | {len(twists)} | {_honesty(poses)} | {_honesty(twists)} |")


def long_rows(base: Tracker, minutes: float, width: int) -> Iterator[list[str]]:
    """One walk at 10 frames a second. The errors and the sigmas are root mean squares over all its poses."""
    times = np.arange(round(600 * minutes)) / 10
    odometries = {"images alone": Odometry(), "with the IMU": Odometry()}
    poses: dict[str, list[Pose | None]] = {name: [] for name in odometries}
    for tracks in _rendered(base, times, np.random.default_rng(0), width):
        given = replace(tracks, imu=None, imu_window=None), tracks
        for (name, odometry), own in zip(odometries.items(), given, strict=True):
            poses[name].append(odometry.update(own))
    for name, odometry in odometries.items():
        run = Run.located(poses[name], map(scene.walk, times), odometry)
        pairs = run.pairs()
        bounds = np.array([sigmas(pose) for pose in run.poses]) * (1, np.degrees(1))
        errors, spreads = (np.sqrt(np.square(each).mean(0)) for each in (pairs.errors_since_start(), bounds))
        yield [
            name,
            run.share,
            f"{pairs.distances()[-1]:.0f}",
            *("{:.3f} m, {:.2f}°".format(*each) for each in (errors, spreads)),
            "{:.1f}, {:.1f}".format(*spreads / errors),
            _within_three_sigmas(run),
        ]


def main() -> None:
    """Print the manual's tables."""
    parser = data_parser(__doc__)
    parser.add_argument("--sequences", nargs="*", default=SEQUENCES)
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--frames", type=int, help="use only the first so many of each sequence")
    parser.add_argument("--preset", choices=("quality", "fast"), default="quality")
    parser.add_argument("--seeds", type=int, default=20, help="rendered runs")
    parser.add_argument("--width", type=int, default=320, help="of the rendered images")
    parser.add_argument("--minutes", type=float, default=0, help="of one long rendered run")
    args = parser.parse_args()
    with Tracker(model="builtin", preset=args.preset) as base:
        sequences = [Sequence(args.data / "sequences" / name) for name in args.sequences]
        for name in args.tables if sequences else ():
            columns, rows = TABLES[name]
            print_table(["Sequence", *columns.split("|")], rows(base, sequences, args.frames))
        if args.seeds:
            rendered_table(base, args.seeds, args.width)
        if args.minutes:
            titles = "Rendered walk", "Poses", "Path m", "Error", "Sigma", "Ratio", "Within 3 sigma"
            print_table(titles, long_rows(base, args.minutes, args.width))


if __name__ == "__main__":
    main()

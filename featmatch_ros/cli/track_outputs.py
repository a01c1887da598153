"""The files of one run of `featmatch track`."""

import logging
from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from featmatch_ros.cli.track_map import wants_map
from featmatch_ros.errors import InputError
from featmatch_ros.front_end import FrontEnd, Result
from featmatch_ros.io.calibration.writer import write_calibration
from featmatch_ros.io.output import result_files
from featmatch_ros.io.output.checkpoints import Checkpoints
from featmatch_ros.io.output.colmap_model import ColmapModel
from featmatch_ros.io.output.corrections import by_sensor, is_significant
from featmatch_ros.io.output.drawing import TrackPainter
from featmatch_ros.io.output.earlier_run import NAMED_FLAGS, EarlierRun, file_digest
from featmatch_ros.io.output.map_entry import as_map_entry
from featmatch_ros.io.output.rerun_log import RerunLog, import_rerun
from featmatch_ros.io.output.result_bag import ResultBag
from featmatch_ros.io.output.summary import Summary
from featmatch_ros.io.output.trajectory_drawing import TrajectoryPainter
from featmatch_ros.io.output.video_writer import VideoWriter, check_video_name
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.odometry.status import State
from featmatch_ros.pictures import check_picture_name, write_picture
from featmatch_ros.places.mapper import Mapper
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.grey import GreyConverter
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)


def _named_files(args: Namespace) -> list[Path]:
    return [path for flag in NAMED_FLAGS if (path := getattr(args, flag))]


def _fixed_names(args: Namespace) -> list[str]:
    """What this run writes into the output folder under names of ours."""
    wanted = {
        result_files.TRACKS: True,
        result_files.SUMMARY: True,
        result_files.TRAJECTORY: args.odometry,
        result_files.MAP_TRAJECTORY: wants_map(args),
        result_files.ODOMETRY: args.odometry,
        result_files.CALIBRATION: args.odometry,
        result_files.KITTI_POSES: args.kitti,
        result_files.KITTI_FRAMES: args.kitti,
        result_files.COLMAP_FOLDER: args.colmap,
        result_files.BAG_FOLDER: args.rosbag,
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


def _check_inputs_stay(args: Namespace, replaced: list[Path]) -> None:
    """A run may read an earlier one's video, bag, pictures or calibration, which must then stay."""
    given = [Path(name) for name in (args.right, args.depth, args.imu, args.mask) if name]
    for source in filter(
        Path.exists, [args.input, *args.calibration, *given, *(args.input / path for path in given)]
    ):
        is_a_result = source.is_dir() and args.out.resolve() in source.resolve().parents
        for path in filter(Path.exists, replaced):
            if path.samefile(source):
                raise InputError(f"{path} is the input")
            if path.resolve() in source.resolve().parents:
                raise InputError(f"{path} holds the input")
            if is_a_result and source.resolve() in path.resolve().parents:
                raise InputError(f"{path} is part of the input")


def check_outputs(args: Namespace) -> EarlierRun:
    """Refuse to replace what the user has not given up. Returns the results that this run will remove."""
    earlier = EarlierRun(args.out)
    if name := next(filter(earlier.is_in_the_way, _fixed_names(args)), None):
        raise InputError(
            f"{args.out / name} exists and is not a result of featmatch track, so not even --overwrite "
            "replaces it. Move it, or choose another place"
        )
    replaced = [*earlier.files, *filter(Path.exists, _named_files(args))]
    if replaced and not args.overwrite:
        raise InputError(f"{replaced[0]} exists. Choose another place, or replace it with --overwrite")
    _check_inputs_stay(args, replaced)
    if args.plot:
        check_picture_name(args.plot)
    if args.video:
        check_video_name(args.video)
    if args.rerun:
        import_rerun()
    return earlier


class Outputs:
    """Opens every file that `args` ask for. `stack` finishes them, however the run ends.

    The summary is written first and last, so that it always says which files are this run's.
    """

    def __init__(
        self,
        stack: ExitStack,
        args: Namespace,
        recording: Recording,
        front_end: FrontEnd,
        summary: Summary,
        rate: float,
    ) -> None:
        def text_file(name: str, header: str = "") -> result_files.GrowingFile:
            return stack.enter_context(closing(result_files.GrowingFile(args.out / name, header)))

        self._folder: Path = args.out.resolve()
        self._rig = recording.rig
        self._odometry = front_end.odometry
        self._summary = summary
        self._summary_path: Path = args.out / result_files.SUMMARY
        self._checkpoints = Checkpoints()
        named = (path.resolve() for path in _named_files(args))
        summary.named_files = {
            str(path.relative_to(self._folder)): None for path in named if self._folder in path.parents
        }
        summary.write(self._summary_path)
        stack.push(self._finish_summary)

        camera = recording.left.camera
        self._has_rate = recording.left.has_rate
        self._plot: Path | None = args.plot
        self._to_grey = GreyConverter(args.bit_depth or 0)
        self._track_painter = TrackPainter()
        self._trajectory_painter = TrajectoryPainter()
        self._picture: np.ndarray | None = None
        self._video = stack.enter_context(closing(VideoWriter(args.video, rate))) if args.video else None
        self._rerun = stack.enter_context(closing(RerunLog(args.rerun, camera))) if args.rerun else None
        stack.callback(self._write_plot)
        self._tracks = text_file(result_files.TRACKS, result_files.TRACKS_HEADER)
        if args.odometry:
            self._trajectory = text_file(result_files.TRAJECTORY, result_files.TRAJECTORY_HEADER)
            self._odometry_table = text_file(result_files.ODOMETRY, result_files.ODOMETRY_HEADER)
        if front_end.mapper is not None:
            map_trajectory = text_file(result_files.MAP_TRAJECTORY, result_files.TRAJECTORY_HEADER)
            stack.callback(self._write_map, front_end.mapper, map_trajectory)
        self._kitti = None
        if args.kitti:
            self._kitti = text_file(result_files.KITTI_POSES), text_file(result_files.KITTI_FRAMES)
        self._colmap = None
        if args.colmap and camera:
            model = ColmapModel(args.out / result_files.COLMAP_FOLDER, camera)
            self._colmap = stack.enter_context(closing(model))
        self._bag = None
        if args.rosbag:  # closed first, which frees room on a full disk for finishing the others
            frame_id = recording.left.frame_id or "camera_optical"
            bag = ResultBag(
                args.out / result_files.BAG_FOLDER,
                frame_id,
                front_end.trackers[0],
                args.odometry,
                self._has_rate,
            )
            self._bag = stack.enter_context(closing(bag))

    def add(self, frame: Frame, result: Result, seconds: float) -> None:
        """One frame's results, which took `seconds`. Only the tables and the summary have every head's."""
        index = self._summary.frames
        reason = result.status.text if result.status else ""
        self._add_records(index, frame, result, reason)
        if (tracks := result.tracks[0]) is not None:
            self._add_pictures(index, frame, tracks, result.pose, reason)
        self._summary.add(result.tracks, result.status, seconds)
        if self._checkpoints.reached(self._summary.frames):
            self._write_summary()
            self._write_plot()

    def save_calibration(self) -> None:
        """Write the corrected rig, if the odometry measures any of it. Name the corrections that matter."""
        measured = self._odometry.calibration if self._odometry else None
        if measured is None or not (corrections := by_sensor(measured, self._rig)):
            return
        path = self._summary_path.with_name(result_files.CALIBRATION)
        write_calibration(path, measured.applied_to(self._rig))
        if found := [f"{name}: {each}" for name, each in corrections.items() if is_significant(each)]:
            log.info(
                "the odometry has corrected the calibration, and saved it in %s. %s", path, "; ".join(found)
            )

    def _write_map(self, mapper: Mapper, file: result_files.GrowingFile) -> None:
        """Only the end shows where each frame was."""
        mapper.settle()
        outline, (stamps_ns, transforms) = mapper.outline(), mapper.trajectory()
        self._summary.map = as_map_entry(outline, len(mapper), mapper.counts)
        file.add("".join(map(result_files.trajectory_row, stamps_ns.tolist(), transforms)))
        if self._rerun:
            self._rerun.add_map(outline, transforms[:, :3, 3])

    def _write_summary(self) -> None:
        if self._odometry and self._summary.frames:
            self._summary.corrections = by_sensor(self._odometry.calibration, self._rig)
        self._summary.write(self._summary_path)

    def _add_records(self, index: int, frame: Frame, result: Result, reason: str) -> None:
        stamp_ns, pose = frame.stamp_ns or 0, result.pose
        rows = (
            result_files.track_rows(index, stamp_ns, head, tracks, frame.names, self._has_rate)
            for head, tracks in zip(self._rig.heads, result.tracks, strict=True)
            if tracks is not None
        )
        self._tracks.add("".join(rows))
        if self._odometry:
            self._odometry_table.add(result_files.odometry_row(stamp_ns, pose, reason, self._has_rate))
        if pose:
            self._trajectory.add(result_files.trajectory_row(stamp_ns, pose.transform))
            if self._kitti:
                result_files.add_kitti_pose(*self._kitti, index, pose.transform)
        if self._bag:
            self._bag.add(stamp_ns, result.tracks[0], pose, reason)

    def _add_pictures(self, index: int, frame: Frame, tracks: Tracks, pose: Pose | None, reason: str) -> None:
        if not (self._plot or self._video or self._rerun or self._colmap):
            return
        grey = self._to_grey(np.asarray(frame.images[0]))
        if self._colmap and pose and pose.state is State.TRACKING:
            self._colmap.add(index, grey, tracks, pose.transform, *frame.cameras[:1])
        if self._plot or self._video:
            self._draw(grey, tracks, pose, reason)
        if self._rerun:
            self._rerun.add(index, grey, tracks)
            if self._odometry:
                self._rerun.add_odometry(pose, reason)

    def _draw(self, grey: np.ndarray, tracks: Tracks, pose: Pose | None, reason: str) -> None:
        picture = self._track_painter.draw(grey, tracks)
        if self._odometry:
            self._trajectory_painter.add(pose, reason)
            self._trajectory_painter.draw(picture)
        self._picture = picture
        if self._video:
            self._video.write(picture)

    def _write_plot(self) -> None:
        if self._plot and self._picture is not None:
            write_picture(self._plot, self._picture)

    def _finish_summary(self, error_type: type[BaseException] | None, *_: object) -> None:
        summary = self._summary
        summary.complete = error_type is None
        for name in summary.named_files:
            if (self._folder / name).is_file():
                summary.named_files[name] = file_digest(self._folder / name)
        self._write_summary()

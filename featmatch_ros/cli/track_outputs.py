"""The files of one run of `featmatch track`."""

from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.grey import GreyConverter
from featmatch_ros.frontend.odometry import Pose
from featmatch_ros.frontend.results import Tracks
from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.io.output import result_files
from featmatch_ros.io.output.colmap_model import ColmapModel
from featmatch_ros.io.output.drawing import TrackPainter
from featmatch_ros.io.output.rerun_log import RerunLog
from featmatch_ros.io.output.result_bag import ResultBag
from featmatch_ros.io.output.trajectory_drawing import TrajectoryPainter
from featmatch_ros.io.output.video_writer import VideoWriter
from featmatch_ros.io.recordings.frames import Frame, Recording
from featmatch_ros.pictures import check_picture_name, write_picture

KITTI_POSES = "poses_kitti.txt"
COLMAP_FOLDER = "colmap"
BAG_FOLDER = "tracks_bag"


def _is_our_odometry(path: Path) -> bool:
    """A robot's own wheel odometry may lie in a file of this name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(200) == result_files.ODOMETRY_HEADER.encode()


def _result_files(args: Namespace) -> list[Path]:
    """Those in the output folder that this run writes, or that would no longer fit its results."""
    names = ["tracks.csv", "trajectory.txt", "summary.json"]
    if args.odometry or _is_our_odometry(args.out / "odometry.csv"):
        names.append("odometry.csv")
    return [args.out / name for name in names]


def check_outputs(args: Namespace) -> None:
    """Refuse to replace what the user has not given up."""
    exports = {KITTI_POSES: args.kitti, COLMAP_FOLDER: args.colmap, BAG_FOLDER: args.rosbag}
    exported = [args.out / name for name, is_wanted in exports.items() if is_wanted]
    for path in (*_result_files(args), *exported, args.plot, args.video, args.rerun):
        if path and path.exists() and not args.overwrite:
            raise InputError(f"{path} exists. Choose another place, or replace it with --overwrite")
        if path and path.exists() and path.samefile(args.input):
            raise InputError(f"{path} is the input")
        if path and path.resolve() in args.input.resolve().parents:
            raise InputError(f"{path} holds the input")
    if args.plot:
        check_picture_name(args.plot)


class Outputs:
    """Opens every file that `args` ask for. `stack` finishes them, however the run ends."""

    def __init__(
        self, stack: ExitStack, args: Namespace, recording: Recording, tracker: Tracker, rate: float
    ) -> None:
        def text_file(name: str, header: str) -> result_files.GrowingFile:
            return stack.enter_context(closing(result_files.GrowingFile(args.out / name, header)))

        camera = recording.left.camera
        self._plot: Path | None = args.plot
        self._with_odometry: bool = args.odometry
        self._to_grey = GreyConverter(args.bit_depth or 0)
        self._track_painter = TrackPainter()
        self._trajectory_painter = TrajectoryPainter()
        self._picture: np.ndarray | None = None
        self._video = stack.enter_context(closing(VideoWriter(args.video, rate))) if args.video else None
        self._rerun = stack.enter_context(closing(RerunLog(args.rerun, camera))) if args.rerun else None
        self._tracks = text_file("tracks.csv", result_files.TRACKS_HEADER)
        for path in _result_files(args)[1:]:
            path.unlink(missing_ok=True)
        if args.odometry:
            self._trajectory = text_file("trajectory.txt", result_files.TRAJECTORY_HEADER)
            self._odometry = text_file("odometry.csv", result_files.ODOMETRY_HEADER)
        self._kitti = text_file(KITTI_POSES, "") if args.kitti else None
        self._last_transform = np.eye(4)
        self._colmap = None
        if args.colmap and camera:
            self._colmap = stack.enter_context(closing(ColmapModel(args.out / COLMAP_FOLDER, camera)))
        self._bag = None
        if args.rosbag:
            frame_id = recording.left.frame_id or "camera_optical"
            against_keyframe = tracker.settings.reference == "keyframe"
            bag = ResultBag(
                args.out / BAG_FOLDER, frame_id, tracker.model, tracker.descriptor_size, against_keyframe
            )
            self._bag = stack.enter_context(closing(bag))
        stack.callback(self._write_plot)

    def add(self, index: int, frame: Frame, tracks: Tracks, pose: Pose | None, reason: str) -> None:
        """One frame's results. `reason` is the odometry's."""
        self._tracks.add(result_files.track_rows(index, frame.stamp_ns, tracks, frame.names))
        if self._with_odometry:
            self._odometry.add(result_files.odometry_row(frame.stamp_ns, pose))
        if pose:
            self._trajectory.add(result_files.trajectory_row(frame.stamp_ns, pose.transform))
            self._last_transform = pose.transform
        if self._kitti:  # the format has no stamps, so a lost frame needs a row too
            self._kitti.add(result_files.kitti_row(self._last_transform))
        if self._bag:
            self._bag.add(frame.stamp_ns, (frame.image.shape[1], frame.image.shape[0]), tracks)
            if self._with_odometry:
                self._bag.add_odometry(frame.stamp_ns, pose, reason)
        if not (self._plot or self._video or self._rerun or self._colmap):
            return
        grey = self._to_grey(frame.image)
        if self._colmap and pose and pose.state == "tracking":
            self._colmap.add(index, grey, tracks, pose.transform)
        if self._plot or self._video:
            self._draw(grey, tracks, pose, reason)
        if self._rerun:
            self._rerun.add(index, grey, tracks)
            if self._with_odometry:
                self._rerun.add_odometry(pose, reason)

    def _draw(self, grey: np.ndarray, tracks: Tracks, pose: Pose | None, reason: str) -> None:
        picture = self._track_painter.draw(grey, tracks)
        if self._with_odometry:
            self._trajectory_painter.add(pose, reason)
            self._trajectory_painter.draw(picture)
        self._picture = picture
        if self._video:
            self._video.write(picture)

    def _write_plot(self) -> None:
        if self._plot and self._picture is not None:
            write_picture(self._plot, self._picture)

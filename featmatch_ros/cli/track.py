"""Track features through a recording, and optionally estimate the camera's path."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from featmatch_ros.cli.options import add_input, add_rig, add_settings, positive, recording_of, settings_of
from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.frontend.odometry import Odometry, Pose
from featmatch_ros.frontend.results import Tracks
from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.io.output import result_files
from featmatch_ros.io.output.drawing import TrackPainter
from featmatch_ros.io.output.rerun_log import RerunLog
from featmatch_ros.io.recordings.recording import STEREO_TOLERANCE, Frame, Recording
from featmatch_ros.io.recordings.video import VideoWriter
from featmatch_ros.pictures import check_picture_name, write_picture

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for tracks.csv and trajectory.txt")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--stride", type=positive(int), default=1, metavar="N", help="take every Nth frame")
    add_rig(parser)
    add(
        "--sync-tolerance",
        type=positive(float),
        default=STEREO_TOLERANCE,
        metavar="S",
        help="seconds between a stereo pair's stamps",
    )
    add("--odometry", action="store_true", help="also write trajectory.txt; needs stereo or depth")
    add("--plot", type=Path, metavar="F", help="write a picture of the last frame")
    add("--video", type=Path, metavar="F", help="write an annotated video")
    add("--rerun", type=Path, metavar="F", help="write a Rerun recording; needs the rerun extra")
    add_settings(parser, tracking=True)


def _check(args: Namespace, recording: Recording) -> None:
    """Refuse what cannot work, before any file is touched."""
    targets = args.out / "tracks.csv", args.out / "trajectory.txt", args.plot, args.video, args.rerun
    for path in targets:
        if path and path.exists() and not args.overwrite:
            raise InputError(f"{path} exists. Choose another place, or replace it with --overwrite")
        if path and path.exists() and path.samefile(args.input):
            raise InputError(f"{path} is the input")
    if args.plot:
        check_picture_name(args.plot)
    if args.odometry and not (recording.right or recording.depth):
        raise InputError(
            "--odometry needs a second camera (--stereo, --right) or depth images (--depth): "
            "one camera cannot tell how far it has moved"
        )
    if len(recording.cameras) < 1 + bool(recording.right):
        lack = f"found no calibration for the {'right ' * bool(recording.cameras)}camera"
        if args.odometry:
            raise InputError(f"{lack}, which --odometry needs. Give it with --calibration")
        log.warning("%s, so its tracks are pixels only. Give it with --calibration", lack)


class Outputs(ExitStack):
    """Every file of one run."""

    def open(self, args: Namespace, recording: Recording, rate: float) -> None:
        self._plot, self._painter = args.plot, TrackPainter()
        self._picture: np.ndarray | None = None
        self._video = self.enter_context(closing(VideoWriter(args.video, rate))) if args.video else None
        self._rerun = (
            self.enter_context(closing(RerunLog(args.rerun, recording.left.camera))) if args.rerun else None
        )
        self._tracks = self._text(args.out / "tracks.csv", result_files.TRACKS_HEADER)
        (args.out / "trajectory.txt").unlink(missing_ok=True)  # an earlier run's would no longer fit
        if args.odometry:
            self._trajectory = self._text(args.out / "trajectory.txt", result_files.TRAJECTORY_HEADER)
        self.callback(self._write_plot)

    def _text(self, path: Path, header: str) -> result_files.GrowingFile:
        return self.enter_context(closing(result_files.GrowingFile(path, header)))

    def add(self, index: int, frame: Frame, tracks: Tracks, pose: Pose | None) -> None:
        self._tracks.add(result_files.track_rows(index, frame.stamp_ns, tracks))
        if pose:
            self._trajectory.add(result_files.trajectory_row(frame.stamp_ns, pose.transform))
        if self._plot or self._video:
            self._picture = self._painter.draw(frame.image, tracks)
            if self._video:
                self._video.write(self._picture)
        if self._rerun:
            self._rerun.add(index, frame.image, tracks, pose)

    def _write_plot(self) -> None:
        if self._plot and self._picture is not None:
            write_picture(self._plot, self._picture)


def _rate(frames: list[Frame]) -> float:
    span = frames[-1].stamp_ns - frames[0].stamp_ns
    return min(240, max(1, round((len(frames) - 1) * 1e9 / span))) if span > 0 else 30


def _report(counts: Counter[str], recording: Recording, args: Namespace) -> None:
    print(
        f"{counts['frames']} frames with {counts['tracks'] / counts['frames']:.0f} tracks each, in {args.out}"
    )
    if args.odometry:
        print(f"{counts['poses']} poses; lost in {counts['frames'] - counts['poses']} frames")
    notes = {
        "image(s) could not be read": recording.skipped,
        "frame(s) were skipped for a repeated or late stamp": counts["stale"],
        "frame(s) had no partner near enough in time; see --sync-tolerance": counts["unpaired"],
        "time(s) the path resumed from the last pose, with the motion in between unknown": counts["restarts"],
    }
    for note in filter(notes.get, notes):
        log.warning("%d %s", notes[note], note)


def run(args: Namespace) -> None:
    recording = recording_of(args, find_range=args.odometry)
    _check(args, recording)
    frames = recording.frames(args.stride, args.sync_tolerance)
    first, counts, odometry = list(islice(frames, 3)), Counter[str](), Odometry()
    total = -(-recording.left.count // args.stride) or None
    with Tracker(*recording.cameras, **settings_of(args)) as tracker, Outputs() as outputs:
        for frame in outputs.enter_context(tqdm(chain(first, frames), total=total, unit="frame")):
            try:
                tracks = tracker.update(frame.image, frame.stamp_ns / 1e9, frame.right, frame.depth)
            except StaleFrameError:
                counts["stale"] += 1
                continue
            if not counts["frames"]:  # only now is the input known to be good
                outputs.open(args, recording, _rate(first))
            pose = odometry.update(tracks) if args.odometry else None
            outputs.add(counts["frames"], frame, tracks, pose)
            unpaired = (
                bool(recording.right or recording.depth) and frame.right is None and frame.depth is None
            )
            counts.update(
                frames=1,
                tracks=len(tracks),
                poses=bool(pose),
                unpaired=unpaired,
                restarts=bool(pose and pose.restarted),
            )
    _report(counts, recording, args)

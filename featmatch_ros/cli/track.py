"""Track features through recordings, and optionally estimate the camera's path."""

import logging
import math
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from featmatch_ros.cli.options import (
    add_input,
    add_rig,
    add_settings,
    not_negative,
    positive,
    recording_of,
    settings_of,
)
from featmatch_ros.cli.track_many import origin_of, track_many
from featmatch_ros.cli.track_map import add_map_arguments, check_map_flags, finish_map, open_map, wants_map
from featmatch_ros.cli.track_outputs import Outputs, check_outputs
from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.front_end import FrontEnd, Result
from featmatch_ros.io.calibration.rig import NOISES
from featmatch_ros.io.output.colmap_model import colmap_lens
from featmatch_ros.io.output.provenance import describe_camera, describe_noises, provenance
from featmatch_ros.io.output.summary import Summary
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.read_ahead import ReadAhead
from featmatch_ros.odometry.odometry import DEFAULTS, Odometry
from featmatch_ros.odometry.status import Reason, Status
from featmatch_ros.sensors.clock import NOMINAL_RATE, SECOND
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.imu import LEAD
from featmatch_ros.sensors.sync import STEREO_TOLERANCE
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)

ODOMETRY_OPTIONS = "planar", "max_coast", "covariance_scale"
NOISE_OPTIONS = {
    "depth_noise": f"the depth camera's sigma at 1 m, in metres. Default: {DEFAULTS.depth_noise}",
    "gyro_noise": "the gyro's noise density in rad/s/sqrt(Hz), in place of the calibration's",
    "accel_noise": "the accelerometer's noise density in m/s^2/sqrt(Hz), likewise",
    "gyro_walk": "the random walk of the gyro's bias in rad/s^2/sqrt(Hz), likewise",
    "accel_walk": "the random walk of the accelerometer's bias in m/s^3/sqrt(Hz), likewise",
}
MAX_VIDEO_RATE = 240


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch track`."""
    add_input(parser, several=True)
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for the result files; several recordings get a folder each in it",
    )
    add("--overwrite", action="store_true", help="remove all earlier results from the folder")
    add("--stride", type=positive(int), default=1, metavar="N", help="take every Nth frame")
    add_rig(parser)
    add(
        "--sync-tolerance",
        type=positive(float),
        default=STEREO_TOLERANCE,
        metavar="S",
        help="seconds between the stamps of one frame's images",
    )
    add("--plot", type=Path, metavar="F", help="write a picture of the last frame")
    add("--video", type=Path, metavar="F", help="write an annotated video")
    add("--rerun", type=Path, metavar="F", help="write a Rerun recording; needs the rerun extra")
    add("--rosbag", action="store_true", help="also write tracks_bag, a rosbag2 of the messages")

    add = parser.add_argument_group("odometry").add_argument
    add(
        "--odometry",
        action="store_true",
        help="also write the poses and the measured calibration; needs stereo, depth or an IMU",
    )
    add("--kitti", action="store_true", help="also write poses_kitti.txt and poses_kitti_frames.txt")
    add("--colmap", action="store_true", help="also write colmap, a sparse model with its images")
    add("--planar", action="store_true", default=None, help="the camera is level and moves on flat ground")
    add(
        "--max-coast",
        type=not_negative,
        metavar="S",
        help="seconds for which the IMU alone may carry the pose",
    )
    add("--covariance-scale", type=positive(float), metavar="X", help="a factor on the covariances")
    for name, text in NOISE_OPTIONS.items():
        add(_flag(name), type=positive(float), metavar="X", help=text)
    add_map_arguments(parser)
    add_settings(parser, tracking=True)


def _given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _check_flags(args: Namespace) -> None:
    switches = (name for name in ("kitti", "colmap", "relocalise", "places") if getattr(args, name))
    flags = [*_given(args, [*ODOMETRY_OPTIONS, *NOISE_OPTIONS]), *switches]
    if flags and not args.odometry:
        raise InputError(f"{_flag(flags[0])} needs --odometry")
    check_map_flags(args)


def _odometry_of(args: Namespace) -> Odometry:
    return Odometry(
        **_given(args, ODOMETRY_OPTIONS),
        config=DEFAULTS._replace(**_given(args, ["depth_noise"])),
    )


def _apply_noises(args: Namespace, recording: Recording) -> None:
    """Put the IMU's into its calibration. One for a sensor that is not used gets a warning."""
    for name in _given(args, NOISE_OPTIONS):
        sensor, stream = ("IMU", recording.imu) if name in NOISES else ("depth camera", recording.depth)
        if not stream:
            log.warning("%s has no effect, for no %s is used", _flag(name), sensor)
    for each in recording.streams:
        if each.camera and each.camera.imu:
            each.camera = replace(each.camera, imu=replace(each.camera.imu, **_given(args, NOISES)))


def _check_rig(recording: Recording, with_odometry: bool) -> None:
    if with_odometry and len(recording.streams) == 1 and not (recording.depth or recording.imu):
        raise InputError(
            "--odometry needs a second camera (--stereo, --right, --side-by-side), depth images (--depth) or "
            "an IMU with its mounting (--imu, --calibration): one camera cannot tell how far it has moved"
        )
    if len(recording.cameras) < len(recording.streams):
        problem = f"found no calibration for the {'right camera' if recording.cameras else 'camera'}"
        if with_odometry:
            raise InputError(f"{problem}, which --odometry needs. Give it with --calibration")
        log.warning("%s, so its tracks are pixels only. Give it with --calibration", problem)


def _frame_rate(frames: list[Frame]) -> float:
    span_ns = (frames[-1].stamp_ns or 0) - (frames[0].stamp_ns or 0)
    if span_ns <= 0:
        return NOMINAL_RATE
    return min(MAX_VIDEO_RATE, max(1, round((len(frames) - 1) * SECOND / span_ns)))


class _Mishaps:
    """Counts what went wrong, and gives each of the odometry's reasons once."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.stale = 0
        self._unpaired = 0
        self._restarts = 0
        self._reasons = Counter[object]()  # frames
        self._texts: dict[object, str] = {}  # each reason's first sentence
        self._warned: set[object] = set()
        self._imu_problem = ""  # the first
        has_range = recording.depth or any(head.right is not None for head in recording.rig.heads)
        self._awaits_scale = bool(recording.imu and not has_range)  # the IMU has not yet given a first pose

    def note(self, index: int, frame: Frame, result: Result) -> None:
        if len(frame.images) > 1 or self._recording.depth:
            is_whole = len(frame.images) > 1 and all(image is not None for image in frame.images)
            self._unpaired += not is_whole and frame.depths[0] is None
        if result.pose:
            if self._awaits_scale:
                log.info("frame %d: the scale is known, and the poses start here", index)
            self._awaits_scale = False
            self._restarts += result.pose.restarted
        if (status := result.status) and status.reason:
            self._note_reason(index, status)

    def _note_reason(self, index: int, status: Status) -> None:
        """One camera always starts without a scale, so that is no warning."""
        if self._awaits_scale and status.reason in (Reason.NO_SCALE, Reason.NO_DEPTH):
            status = status._replace(reason=Reason.NO_SCALE)
            if status.reason not in self._reasons:
                log.info("no pose until the scale is known: %s", status.text)
        elif status.reason not in self._warned:
            self._warned.add(status.reason)
            log.warning("frame %d, %s: %s", index, status.state, status.text)
        self._texts.setdefault(status.reason, status.text)
        self._reasons[status.reason] += 1

    def note_imu(self, index: int, of_tracker: str, of_odometry: str) -> None:
        """Keep the first problem, and give the odometry's first. The tracker logs its own."""
        self._imu_problem = self._imu_problem or of_tracker or of_odometry
        if of_odometry and not of_tracker and "imu" not in self._warned:
            self._warned.add("imu")
            log.warning("frame %d, %s", index, of_odometry)

    def report(self) -> None:
        counts = {
            "image(s) could not be read": self._recording.skipped,
            "frame(s) were skipped for a repeated or late stamp": self.stale,
            "frame(s) had no partner near enough in time; see --sync-tolerance": self._unpaired,
            "time(s) the path resumed after motion that was not measured": self._restarts,
        }
        for text, count in counts.items():
            if count:
                log.warning("%d %s", count, text)

    def failure(self, summary: Summary) -> str:
        """Empty, or why the odometry measured no motion. The first pose is the origin, by definition."""
        located = summary.states["tracking"]
        if located >= min(2, summary.frames):
            return ""
        cause = self._main_cause(summary.frames)
        if not located:
            return f"no frame got a pose: {cause}"
        source = " from the camera" if summary.states["coasting"] else ""
        return f"no frame got a pose{source}, apart from the origin: {cause}"

    def _main_cause(self, frames: int) -> str:
        if self._unpaired == frames and len(self._recording.rig.heads) == 1:
            return "no image has a right or depth image that can be read at the same time"
        if self._awaits_scale and self._imu_problem:
            return f"one camera has its scale from the IMU, but {self._imu_problem}"
        commonest = (self._texts[reason] for reason, _ in self._reasons.most_common(1))
        return next(commonest, "too few tracks have a depth")


def _print_totals(summary: Summary, args: Namespace) -> None:
    print(
        f"{summary.frames} frames with {summary.observations / summary.frames:.0f} tracks each, in {args.out}"
    )
    if args.odometry:
        lost = summary.states["lost"]
        line = f"{summary.frames - lost} poses; lost in {lost} frames"
        if summary.states["coasting"]:
            line += f"; coasting in {summary.states['coasting']}"
        print(line)


def _front_end(
    args: Namespace, recording: Recording, odometry: Odometry | None, networks: Tracker | None
) -> FrontEnd:
    return FrontEnd(
        recording.rig,
        odometry=odometry or False,
        share=networks,
        **({} if networks else settings_of(args)),
    )


def _setup(recording: Recording, tracker: Tracker, frame: Frame) -> dict[str, object]:
    """What summary.json says of the networks and the rig."""
    shapes = [np.asarray(image).shape for image in frame.images]  # empty for one that is missing
    cameras = zip(recording.cameras, shapes, strict=False)
    return {
        **provenance(tracker),
        "cameras": [describe_camera(camera, shape or max(shapes)) for camera, shape in cameras],
        "heads": [[index for index in head if index is not None] for head in recording.rig.heads],
        "nominal_stamps": not recording.left.has_rate,
    }


def track_recording(args: Namespace, networks: Tracker | None = None) -> None:
    """Track `args.input`, on another tracker's `networks` if given.

    No file is touched until the first frame has been tracked.
    """
    summary = Summary(origin=origin_of(args))
    with summary.collecting_warnings(), ExitStack() as stack:
        recording = recording_of(args, find_range=args.odometry, every_camera=args.odometry)
        earlier = check_outputs(args)
        _check_rig(recording, args.odometry)
        _apply_noises(args, recording)
        if args.colmap:
            colmap_lens(recording.cameras[0])  # refuses a lens that COLMAP lacks
        odometry = _odometry_of(args) if args.odometry else None  # after the checks, for it may compile
        imu_lead_ns = LEAD if odometry else 0  # to measure an IMU's clock that is late
        reader = ReadAhead(recording.frames(args.stride, args.sync_tolerance, imu_lead_ns))
        frames = stack.enter_context(closing(reader))
        first_frames = list(islice(frames, 3))
        front_end = stack.enter_context(_front_end(args, recording, odometry, networks))
        tracker = front_end.trackers[0]
        if wants_map(args):
            front_end.mapper = stack.enter_context(closing(open_map(args, tracker)))
        summary.origin |= _setup(recording, tracker, first_frames[0])
        if odometry:
            summary.origin["noises"] = describe_noises(
                odometry.config, recording.cameras[0], bool(recording.depth)
            )
        total = math.ceil(recording.left.count / args.stride) or None
        mishaps = _Mishaps(recording)
        outputs = None
        progress = tqdm(chain(first_frames, frames), total=total, unit="frame", disable=None)  # on a terminal
        for frame in stack.enter_context(progress):
            started = time.perf_counter()
            try:
                result = front_end.update(frame, matches=args.rosbag)
            except StaleFrameError:
                mishaps.stale += 1
                continue
            seconds = time.perf_counter() - started
            if outputs is None:
                earlier.remove()
                outputs = Outputs(stack, args, recording, front_end, summary, _frame_rate(first_frames))
            mishaps.note(summary.frames, frame, result)
            if odometry:
                mishaps.note_imu(summary.frames, tracker.imu_problem, odometry.imu_problem)
            outputs.add(frame, result, seconds)
        mishaps.report()
        if odometry and (failure := mishaps.failure(summary)):
            summary.error = failure
            summary.warnings.append(failure)
        elif outputs:
            outputs.save_calibration()
            if front_end.mapper is not None:
                finish_map(args, front_end.mapper)
    _print_totals(summary, args)
    if summary.error:
        raise InputError(summary.error)


def run(args: Namespace) -> None:
    """One recording's results go into `--out` itself."""
    _check_flags(args)
    if len(args.inputs) == 1:
        track_recording(Namespace(**vars(args), input=args.inputs[0]))
    else:
        track_many(args, track_recording)

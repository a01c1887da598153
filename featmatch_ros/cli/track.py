"""Track features through recordings, and optionally estimate the camera's path."""

import logging
import math
import time
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, closing, nullcontext
from itertools import chain, islice

import numpy as np
from tqdm import tqdm

from featmatch_ros.cli.options import (
    recording_of,
    settings_of,
)
from featmatch_ros.cli.signals import signals_held
from featmatch_ros.cli.track_many import origin_of, track_many
from featmatch_ros.cli.track_map import finish_map, opened_map, wants_map
from featmatch_ros.cli.track_mishaps import Mishaps
from featmatch_ros.cli.track_options import add_track_arguments, apply_noises, check_flags, odometry_of
from featmatch_ros.cli.track_outputs import Outputs, check_outputs
from featmatch_ros.errors import InputError, StaleFrameError
from featmatch_ros.front_end import FrontEnd
from featmatch_ros.io.output.colmap_model import colmap_lens
from featmatch_ros.io.output.provenance import describe_camera, describe_noises, provenance
from featmatch_ros.io.output.summary import Summary
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.read_ahead import ReadAhead
from featmatch_ros.sensors.clock import NOMINAL_RATE, SECOND
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.imu import LEAD
from featmatch_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)

MAX_VIDEO_RATE = 240


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch track`."""
    add_track_arguments(parser)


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


def _setup(recording: Recording, front_end: FrontEnd, frame: Frame) -> dict[str, object]:
    """What summary.json says of the networks and the rig."""
    shapes = [np.asarray(image).shape for image in frame.images]  # empty for one that is missing
    cameras = zip(recording.cameras, shapes, strict=False)
    setup = {
        **provenance(front_end.trackers[0]),
        "cameras": [describe_camera(camera, shape or max(shapes)) for camera, shape in cameras],
        "heads": [[index for index in head if index is not None] for head in recording.rig.heads],
        "nominal_stamps": not recording.left.has_rate,
    }
    if odometry := front_end.odometry:
        setup["noises"] = describe_noises(odometry.config, recording.cameras[0], bool(recording.depth))
    return setup


def track_recording(args: Namespace, networks: Tracker | None = None) -> None:
    """Track `args.input`, on another tracker's `networks` if given.

    No file is touched until the first frame has been tracked.
    """
    summary = Summary(origin=origin_of(args))
    with summary.collecting_warnings(), ExitStack() as stack:
        recording = recording_of(args, find_range=args.odometry, every_camera=args.odometry)
        earlier = check_outputs(args)
        _check_rig(recording, args.odometry)
        apply_noises(args, recording)
        if args.colmap:
            colmap_lens(recording.cameras[0])  # refuses a lens that COLMAP lacks
        odometry = odometry_of(args) if args.odometry else None  # after the checks, for it may compile
        imu_lead_ns = LEAD if odometry else 0  # to measure an IMU's clock that is late
        reader = ReadAhead(recording.frames(args.stride, args.sync_tolerance, imu_lead_ns))
        frames = stack.enter_context(closing(reader))
        first_frames = list(islice(frames, 3))
        settings = {} if networks else settings_of(args)
        front_end = FrontEnd(recording.rig, odometry=odometry or False, share=networks, **settings)
        tracker = stack.enter_context(front_end).trackers[0]
        if wants_map(args):
            front_end.mapper = stack.enter_context(opened_map(args, tracker))
        summary.origin |= _setup(recording, front_end, first_frames[0])
        total = math.ceil(recording.left.count / args.stride) or None
        mishaps = Mishaps(recording)
        outputs = None
        progress = tqdm(chain(first_frames, frames), total=total, unit="frame", disable=None)  # on a terminal
        for frame in stack.enter_context(progress):
            started = time.perf_counter()
            try:
                # A map that a signal caught in the middle of a change could not be saved.
                with signals_held() if front_end.mapper is not None else nullcontext():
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
    check_flags(args)
    if len(args.inputs) == 1:
        track_recording(Namespace(**vars(args), input=args.inputs[0]))
    else:
        track_many(args, track_recording)

"""The flags of `featmatch track`."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from featmatch_ros.cli.options import add_input, add_rig, add_settings, not_negative, positive
from featmatch_ros.cli.track_map import add_map_arguments, check_map_flags
from featmatch_ros.errors import InputError
from featmatch_ros.io.calibration.rig import NOISES
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.odometry.odometry import DEFAULTS, Odometry
from featmatch_ros.sensors.sync import STEREO_TOLERANCE

log = logging.getLogger(__name__)

ODOMETRY_OPTIONS = "planar", "max_coast", "covariance_scale"
NOISE_OPTIONS = {
    "depth_noise": f"the depth camera's sigma at 1 m, in metres. Default: {DEFAULTS.depth_noise}",
    "gyro_noise": "the gyro's noise density in rad/s/sqrt(Hz), in place of the calibration's",
    "accel_noise": "the accelerometer's noise density in m/s^2/sqrt(Hz), likewise",
    "gyro_walk": "the random walk of the gyro's bias in rad/s^2/sqrt(Hz), likewise",
    "accel_walk": "the random walk of the accelerometer's bias in m/s^3/sqrt(Hz), likewise",
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_track_arguments(parser: ArgumentParser) -> None:
    """Those of the input, the outputs, the odometry, the map and the tracker."""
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


def check_flags(args: Namespace) -> None:
    """Refuse those that would have no effect."""
    switches = (name for name in ("kitti", "colmap", "relocalise", "places") if getattr(args, name))
    flags = [*_given(args, [*ODOMETRY_OPTIONS, *NOISE_OPTIONS]), *switches]
    if flags and not args.odometry:
        raise InputError(f"{_flag(flags[0])} needs --odometry")
    check_map_flags(args)


def odometry_of(args: Namespace) -> Odometry:
    """A new one with the flags' settings."""
    return Odometry(
        **_given(args, ODOMETRY_OPTIONS),
        config=DEFAULTS._replace(**_given(args, ["depth_noise"])),
    )


def apply_noises(args: Namespace, recording: Recording) -> None:
    """Put the IMU's into its calibration. One for a sensor that is not used gets a warning."""
    for name in _given(args, NOISE_OPTIONS):
        sensor, stream = ("IMU", recording.imu) if name in NOISES else ("depth camera", recording.depth)
        if not stream:
            log.warning("%s has no effect, for no %s is used", _flag(name), sensor)
    for each in recording.streams:
        if each.camera and each.camera.imu:
            each.camera = replace(each.camera, imu=replace(each.camera.imu, **_given(args, NOISES)))

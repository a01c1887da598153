"""The flags that commands share."""

import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, TypeVar

from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.settings import Settings

N = TypeVar("N", int, float)

MAX_NUMBER = 4e9  # as seconds, twice this still fits 64 bits of nanoseconds


def positive(kind: type[N]) -> Callable[[str], N]:
    """An argparse type for finite numbers above 0."""

    def number(text: str) -> N:
        value = kind(text)
        if not 0 < value < math.inf:
            raise ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def not_negative(text: str) -> float:
    """An argparse type for finite numbers from 0."""
    value = float(text)
    if not 0 <= value < math.inf:
        raise ArgumentTypeError(f"must be 0 or more, not {text}")
    return value


def finite(text: str) -> float:
    """An argparse type for finite numbers of either sign."""
    value = float(text)
    if not abs(value) < MAX_NUMBER:
        raise ArgumentTypeError(f"must lie within {MAX_NUMBER:.0e} of 0, not {text}")
    return value


def _parsing(spec: Field[Any]) -> dict[str, Any]:
    """argparse's keywords for a field of `Settings`."""
    kind = type(spec.default)
    if kind is bool:
        return {"action": BooleanOptionalAction}
    if spec.metadata["choices"]:
        return {"choices": spec.metadata["choices"]}
    return {"type": kind, "metavar": {int: "N", float: "X", str: "PATH"}.get(kind)}


def add_settings(parser: ArgumentParser, tracking: bool = False) -> None:
    """A flag for each field of `Settings`. Without `tracking`, only those that a `Matcher` uses."""
    group = parser.add_argument_group("settings")
    for spec in fields(Settings):
        if tracking or not spec.metadata["tracking"]:
            text = spec.metadata["text"].replace("%", "%%")
            if spec.default:
                text += f" Default: {spec.default}."
            group.add_argument(f"--{spec.name.replace('_', '-')}", help=text, **_parsing(spec))


def settings_of(args: Namespace) -> dict[str, Any]:
    """The settings that the user gave, as keywords."""
    given = {spec.name: getattr(args, spec.name, None) for spec in fields(Settings)}
    return {name: value for name, value in given.items() if value is not None}


def add_input(parser: ArgumentParser, optional: bool = False, several: bool = False) -> None:
    """The recording to read, as `input`; or `several`, as `inputs`."""
    text = "a bag, a video, a folder or a listing of images, or a EuRoC, KITTI or TUM folder"
    if several:
        parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help=f"{text}; or several")
    else:
        parser.add_argument("input", type=Path, nargs="?" if optional else None, metavar="INPUT", help=text)
    parser.add_argument("--topic", help="a bag's image topic, if it has several")


def add_rig(parser: ArgumentParser) -> None:
    """The flags that name a recording's other sensors, and their calibration."""
    add = parser.add_argument
    add(
        "--calibration",
        type=Path,
        action="append",
        default=[],
        metavar="F",
        help="once per camera, or one for all",
    )
    add(
        "--rectified",
        action=BooleanOptionalAction,
        help="which of the two calibrations in a camera_info, or in a ROS or KITTI file, fits",
    )
    add("--stereo", action="store_true", help="use the recording's right camera too")
    add("--right", metavar="R", help="the right camera: a path, or a topic of the bag")
    add("--side-by-side", action="store_true", help="each frame holds the left image and then the right one")
    add("--depth", metavar="D", help="depth images: a path, or a topic of the bag")
    add(
        "--depth-scale",
        type=positive(float),
        metavar="S",
        help="depth units per metre. Default: the calibration's, else 1000, or 1 for floats; TUM's is 5000",
    )
    add(
        "--aligned-depth", action="store_true", help="the depth is in the image's pixels, whatever its labels"
    )
    add("--fps", type=positive(float), metavar="HZ", help="the frame rate, in place of the images' own times")
    imu = parser.add_mutually_exclusive_group().add_argument
    imu(
        "--imu",
        metavar="T",
        help="the IMU: a topic of the bag, or a file. Default: the recording's own, if its mounting is known",
    )
    imu("--no-imu", action="store_true", help="leave the recording's IMU out")
    add(
        "--imu-offset",
        type=finite,
        metavar="S",
        help="seconds by which the IMU's clock is ahead, beyond what a calibration says",
    )
    add("--accel-scale", type=finite, metavar="X", help="a factor on the accelerations; -1 turns their sign")


def recording_of(args: Namespace, find_range: bool = False, every_camera: bool = False) -> Recording:
    """Opens the recording of a command that has both `add_input` and `add_rig`."""
    return open_recording(
        args.input,
        topic=args.topic,
        stereo=args.stereo,
        right=args.right,
        depth=args.depth,
        depth_scale=args.depth_scale or 0.0,
        aligned_depth=args.aligned_depth,
        calibration=args.calibration,
        rectified=args.rectified,
        find_range=find_range,
        every_camera=every_camera,
        imu=args.imu or not args.no_imu,
        imu_offset=args.imu_offset,
        accel_scale=args.accel_scale or 1.0,
        side_by_side=args.side_by_side,
        rate=args.fps,
    )

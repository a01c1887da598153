"""Calibration files, with a module per format. Their content tells them apart."""

import csv
import logging
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.io.calibration import basalt, euroc, kalibr, kitti, opencv, orb_slam, ros, vins
from featmatch_ros.io.calibration.assignment import assigned
from featmatch_ros.io.calibration.camera_info import is_rectified_topic
from featmatch_ros.io.calibration.checks import (
    baseline_problem,
    check_lens,
    check_rectified,
    with_plausible_imu,
)
from featmatch_ros.io.calibration.fields import Fields, depth_scale_of
from featmatch_ros.io.calibration.rig import with_right_sign
from featmatch_ros.io.text import read_text

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 24  # OpenCV's sample may add every corner that it saw
MAX_LINES = 200_000
FORMATS = (
    "ROS YAML or INI, a saved camera_info, Kalibr, OpenVINS, EuRoC, KITTI, VINS or camodocal, ORB-SLAM, "
    "Basalt, OpenCV's YAML or XML"
)
Reader = Callable[[Fields, bool | None], list[Camera]]
# The formats that are mappings: a test and a reader each. The first that fits is taken.
READERS: list[tuple[Callable[[Fields], bool], Reader]] = [
    (ros.is_yaml, ros.read_yaml),
    (ros.is_message, ros.read_message),
    (kalibr.is_chain, kalibr.read_chain),
    (kalibr.is_openvins, kalibr.read_openvins),
    (vins.is_fusion, vins.read_fusion),
    (vins.is_mono, vins.read_mono),
    (orb_slam.is_settings, orb_slam.read),
    (basalt.is_calibration, basalt.read),
    (euroc.is_sensor, euroc.read),
    (opencv.is_storage, opencv.read),
]
# One comma between digits, in a number that stands alone. In a list, 752,480 may also be two numbers.
DECIMAL_COMMA = re.compile(r"(?<![\w.,+-])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![\w.]|,\S)")
SURELY_DECIMAL = re.compile(r"-0,|[-+]?\d+,0\d")  # nobody writes the numbers -0 and 07
SAYS_CHECKED = re.compile(r'featmatch"?: *"?checked')  # in a comment, or as an entry of JSON
NUMBER_LIST = re.compile(r"(^|\[)[-+\d.,eE\s\]}]*$")


class _File(NamedTuple):
    cameras: list[Camera]
    from_ros: bool  # so a right camera is placed by the sign of P[3]


def _parse(text: str, path: Path, rectified: bool | None) -> _File:
    if "[image]" in text:
        return _File(ros.read_ini(text, path, rectified), True)
    if kitti.is_kitti(text):
        return _File(kitti.read(text, path, rectified), False)
    if message := ros.echoed_fields(text, path):
        return _File(ros.read_message(message, rectified), True)
    fields = opencv.parse_storage(text, path)
    for fits, read in READERS:
        if fits(fields):
            cameras = [each.labelled(depth_scale=depth_scale_of(fields)) for each in read(fields, rectified)]
            return _File(cameras, read in (ros.read_yaml, ros.read_message))
    return _File([], False)


def _decimal_comma(text: str, surely: bool) -> str:
    """Names the first number that seems to have one, or with `surely` the first in a list that must."""
    for number, line in enumerate(text.split("\n"), 1):
        if "," not in line:
            continue
        values = re.sub(r"""#.*|".*?"|'.*?'|\[\d+,\d+]""", "", line)
        if surely and not NUMBER_LIST.search(values):
            continue
        for found in DECIMAL_COMMA.findall(values):
            if not surely or SURELY_DECIMAL.match(found):
                return f"line {number} has a decimal comma in {found}; write it with a point"
    return ""


def _read(path: Path, rectified: bool | None) -> _File:
    text = read_text(path, MAX_BYTES)
    if not text.strip():
        raise InputError(f"{path} is empty, so it is not a calibration")
    if max(text.count("\n"), text.count("<")) > MAX_LINES:
        raise InputError(f"{path} is over a calibration's limit of {MAX_LINES} lines or XML tags")
    # A list of coefficients has no fixed length, so -0,28 would pass as the two numbers 0 and 28.
    if comma := _decimal_comma(text, surely=True):
        raise InputError(f"cannot use the calibration {path}: {comma}")
    try:
        with np.errstate(all="ignore"):  # `Camera` refuses what comes of numbers that overflow
            file = _parse(text, path, rectified)
    except (
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        ArithmeticError,
        RecursionError,
        csv.Error,
    ) as error:
        causes = str(error).replace(str(path), "it"), _decimal_comma(text, surely=False)
        raise InputError(f"cannot use the calibration {path}: {'; '.join(filter(None, causes))}") from error
    if not file.cameras:
        raise InputError(f"{path} is not a calibration in any of: {FORMATS}")
    is_checked = bool(SAYS_CHECKED.search(text))
    return file._replace(cameras=[camera.labelled(is_checked=is_checked) for camera in file.cameras])


def _with_right_sign(cameras: list[Camera], from_ros: bool) -> list[Camera]:
    if len(cameras) > 1 and from_ros:
        return [cameras[0], with_right_sign(cameras[0], cameras[1]), *cameras[2:]]
    return cameras


def read_rig(
    files: Sequence[str | Path],
    rectified: bool | None,
    names: Sequence[str] = (),
    present: Collection[str] = (),
) -> list[Camera]:
    """The cameras of one file, or of a file per camera. The caller checks the baselines that it uses.

    With `names` and `present`, as for `assigned`, it gives only the cameras of those images.
    """
    found = [_read(Path(path).expanduser(), rectified) for path in files]
    if not found:
        return []
    cameras = found[0].cameras
    if len(found) > 1:
        cameras = [file.cameras[min(side, len(file.cameras) - 1)] for side, file in enumerate(found)]
    cameras = _with_right_sign(cameras, all(file.from_ros for file in found))
    try:
        cameras = assigned(cameras, names, present) if names else cameras
        for camera in cameras:
            check_lens(camera)
            if rectified and not is_rectified_topic(camera.labels.topic):
                check_rectified(camera)
    except InputError as error:
        raise InputError(f"cannot use the calibration {' and '.join(map(str, files))}: {error}") from error
    return list(map(with_plausible_imu, cameras))


def read_calibration(path: str | Path, rectified: bool | None = None) -> list[Camera]:
    """Every camera of a file, left first. They end, with a warning, before a baseline that is not metres.

    Some files describe both the raw and the rectified image. Unless `rectified` says which,
    KITTI's give the rectified one, as KITTI's images come, and all others the raw one.
    """
    cameras = read_rig([path], rectified)
    for left, right in Rig.of(cameras).heads:
        if right is not None and (problem := baseline_problem(cameras[left], cameras[right])):
            log.warning("cannot use the right camera of %s: %s", path, problem)
            return cameras[:right]
    return cameras

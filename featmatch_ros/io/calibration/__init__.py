"""Calibration files, with a module per format. Their content tells them apart."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration import basalt, euroc, kalibr, kitti, opencv, orb_slam, ros, vins
from featmatch_ros.io.calibration.fields import Fields
from featmatch_ros.io.calibration.rig import checked_pair, warn_of_baseline, warn_of_principal_point
from featmatch_ros.io.text import read_text

MAX_BYTES = 1 << 24  # OpenCV's sample may add every corner that it saw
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
            return _File(read(fields, rectified), read in (ros.read_yaml, ros.read_message))
    return _File([], False)


def _decimal_comma(text: str, surely: bool) -> str:
    """Names the first number that seems to have one, or with `surely` the first in a list that must."""
    for number, line in enumerate(text.split("\n"), 1):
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
    # A list of coefficients has no fixed length, so -0,28 would pass as the two numbers 0 and 28.
    if comma := _decimal_comma(text, surely=True):
        raise InputError(f"cannot use the calibration {path}: {comma}")
    try:
        file = _parse(text, path, rectified)
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        causes = str(error).replace(str(path), "it"), _decimal_comma(text, surely=False)
        raise InputError(f"cannot use the calibration {path}: {'; '.join(filter(None, causes))}") from error
    if not file.cameras:
        raise InputError(f"{path} is not a calibration in any of: {FORMATS}")
    return file


def _checked(cameras: list[Camera], from_ros: bool) -> list[Camera]:
    for camera in cameras:
        warn_of_principal_point(camera, (camera.width, camera.height))
    if len(cameras) > 1 and from_ros:
        return [cameras[0], checked_pair(cameras[0], cameras[1]), *cameras[2:]]
    if len(cameras) > 1:
        warn_of_baseline(cameras[0], cameras[1])
    return cameras


def read_calibration(path: str | Path, rectified: bool | None = None) -> list[Camera]:
    """Every camera of a file, left first. A number that cannot be right is logged as a warning.

    Some files describe both the raw and the rectified image. Unless `rectified` says which,
    KITTI's give the rectified one, as KITTI's images come, and all others the raw one.
    """
    return _checked(*_read(Path(path).expanduser(), rectified))


def read_rig(files: Sequence[str | Path], rectified: bool | None) -> list[Camera]:
    """The cameras of one file, or of a file per camera."""
    if len(files) == 1:
        return read_calibration(files[0], rectified)
    found = [_read(Path(path).expanduser(), rectified) for path in files]
    cameras = [file.cameras[min(side, len(file.cameras) - 1)] for side, file in enumerate(found)]
    return _checked(cameras, all(file.from_ros for file in found))

"""ROS's calibration files: camera_calibration's YAML and INI, and a saved camera_info message."""

import csv
import re
import textwrap
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.io.calibration.camera_info import as_delivered, from_matrices, sensor_camera
from featmatch_ros.io.calibration.checks import is_placeholder
from featmatch_ros.io.calibration.fields import DISTORTION_KEYS, Fields, distortion_of
from featmatch_ros.io.text import parse_yaml

INI_BLOCK = re.compile(r"(?m)^[ \t]*([a-z]+(?: [a-z]+)?)[ \t]*\n([-+.\deE\s]+)$")
# From the first field of a message to the line that `topic echo` puts after it, or to the shell's next words.
ECHOED_MESSAGE = re.compile(r"(?ms)^[ \t]*(?:header|height):.*?(?=^[ \t]*(?:---|\^C)|\Z)")


def _matrix(fields: Fields, key: str, size: int) -> np.ndarray:
    """All zeros if the file has none."""
    return fields.numbers(key, size) if fields.get(key) else np.zeros(size)


def _camera(fields: Fields, size: tuple[float, ...], suffix: str, rectified: bool) -> Camera:
    rotation = _matrix(fields, f"rectification{suffix}", 9)
    projection = _matrix(fields, f"projection{suffix}", 12)
    matrix = fields.numbers("camera_matrix", 9)
    uses_projection = projection.any() and (rectified or is_placeholder(matrix[0], size[0]))
    model, distortion = (
        ("", ()) if uses_projection and not fields.first(DISTORTION_KEYS) else distortion_of(fields)
    )
    camera = from_matrices(size, matrix, model, distortion, rotation, projection, rectified)
    return camera.labelled(names_model=bool(model) or len(distortion) != 4)


def is_yaml(fields: Fields) -> bool:
    """OpenCV's own files have a camera_matrix too, but none of these."""
    return "camera_matrix" in fields and bool(fields.first(("projection_matrix", "rectification_matrix")))


def read_yaml(fields: Fields, rectified: bool | None) -> list[Camera]:
    """One camera."""
    return [_camera(fields, fields.each("image_width image_height"), "_matrix", bool(rectified))]


def read_ini(text: str, path: Path, rectified: bool | None) -> list[Camera]:
    """A stereo calibration is two of these files, one after the other."""
    cameras = []
    for part in re.sub(r"[#;].*", "", text).split("[image]")[1:]:
        fields = Fields(dict(INI_BLOCK.findall(part)) | {"distortion_model": "plumb_bob"}, path)
        cameras.append(_camera(fields, fields.each("width height"), "", bool(rectified)))
    return cameras


def is_message(fields: Fields) -> bool:
    """Whether these are the fields of a camera_info."""
    return all(key in fields for key in ("k", "p", "width", "height"))


def read_message(fields: Fields, rectified: bool | None) -> list[Camera]:
    """One camera, from a message's fields in YAML or JSON."""
    region = fields.section("roi") if "roi" in fields else Fields({}, fields.path)
    info = SimpleNamespace(
        width=fields.number("width"),
        height=fields.number("height"),
        distortion_model=str(fields.get("distortion_model", "")),
        d=fields.numbers("d"),
        k=fields.numbers("k", 9),
        r=_matrix(fields, "r", 9),
        p=fields.numbers("p", 12),
        binning_x=int(fields.number("binning_x", 0)),
        binning_y=int(fields.number("binning_y", 0)),
        roi=SimpleNamespace(
            **{key: region.number(key, 0) for key in ("x_offset", "y_offset", "width", "height")}
        ),
    )
    return [as_delivered(sensor_camera(info, bool(rectified)), info)]


def echoed_fields(text: str, path: Path) -> Fields | None:
    """The first message of what `rostopic echo` or `ros2 topic echo` printed, if the text is that."""
    if text.startswith("%time,field."):
        return _csv_fields(text, path)
    found = ECHOED_MESSAGE.search(text)
    if not found or "distortion_model:" not in found[0] or not re.search(r"(?m)^[ \t]*[Pp]:", found[0]):
        return None
    earlier_lines = "\n" * text.count("\n", 0, found.start())  # so that an error's line is the file's
    return Fields(parse_yaml(earlier_lines + textwrap.dedent(found[0]), path), path)


def _csv_fields(text: str, path: Path) -> Fields:
    """`rostopic echo -p` gives each number of an array a column."""
    entries: dict[str, Any] = {"D": [], "K": [], "R": [], "P": [], "roi": {}}
    for column, value in next(csv.DictReader(text.splitlines()), {}).items():
        name = str(column).removeprefix("field.")
        if re.fullmatch(r"[DKRP]\d+", name):
            entries[name[0]].append(value)
        elif name.startswith("roi."):
            entries["roi"][name.removeprefix("roi.")] = value
        else:
            entries[name] = value
    return Fields(entries, path)

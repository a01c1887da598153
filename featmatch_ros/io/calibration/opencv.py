"""What OpenCV's FileStorage writes, as YAML, XML or JSON, under the names that its samples and users give."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.camera_info import from_matrices, intrinsics
from featmatch_ros.io.calibration.fields import DISTORTION_KEYS, Fields, lens_of
from featmatch_ros.io.text import parse_yaml, read_text

MATRIX_KEYS = (
    "camera_matrix camera_mat cam_matrix intrinsic_matrix intrinsic_mtx intrinsics intrinsic mtx k m cm"
).split()
RECTIFIED_MATRIX_KEYS = "new_camera_matrix", "newcameramtx", "new_k", "p"
ROTATION_KEYS = "R", "rotation", "rotation_matrix", "rot", "om"
TRANSLATION_KEYS = "T", "translation", "translation_vector", "trans"
# How the two cameras' keys are told apart.
SIDES = [
    ("{}0", "{}1"),
    ("{}1", "{}2"),
    ("{}_left", "{}_right"),
    ("left_{}", "right_{}"),
    ("{}_l", "{}_r"),
]


def _content(element: ElementTree.Element) -> Any:
    if len(element) == 0:
        return (element.text or "").strip().strip('"')
    if element[0].tag == "_":  # a sequence
        return [_content(child) for child in element]
    return {child.tag: _content(child) for child in element}


def parse_storage(text: str, path: Path) -> Fields:
    """The entries of XML, YAML or JSON text."""
    if not text.lstrip().startswith("<"):
        content = parse_yaml(text, path)
    elif "<!ENTITY" in text:
        raise InputError("its XML defines entities, which no calibration does")
    else:
        try:
            content = _content(ElementTree.fromstring(text.lstrip()))
        except ElementTree.ParseError as error:
            raise InputError(f"it is not valid XML: {error}") from error
    return Fields(content if isinstance(content, dict) else {}, path)


def _matrix_key(fields: Fields, side: str) -> str | None:
    """A single number called k1 is a coefficient."""
    keys = (side.format(key) for key in MATRIX_KEYS)
    return next((key for key in keys if isinstance(fields.get(key), dict | list)), None)


def _sides(fields: Fields) -> tuple[str, ...]:
    """The pattern of each camera's keys."""
    for pair in SIDES:
        if all(_matrix_key(fields, side) for side in pair):
            return pair
    return ("{}",) if _matrix_key(fields, "{}") else ()


def _size(fields: Fields) -> tuple[int, int]:
    """0 by 0 if it is not given, as in the files of OpenCV's stereo sample."""
    for width, height in (("image_width", "image_height"), ("width", "height")):
        if width in fields:
            return int(fields.number(width)), int(fields.number(height))
    if key := fields.first(("image_size", "resolution", "camera_resolution", "img_size", "size", "dim")):
        if isinstance(fields[key], dict) and "data" not in fields[key]:
            return _size(fields.section(key))
        columns, rows = fields.numbers(key, 2)
        return int(columns), int(rows)
    return 0, 0


def _camera(fields: Fields, side: str) -> Camera:
    matrix = fields.numbers(str(_matrix_key(fields, side)), 9).reshape(3, 3)
    keys = [side.format(key) for key in DISTORTION_KEYS]
    if side.format("xi") in fields:  # OpenCV's omnidir module
        distortion = (fields.number(side.format("xi")), *fields.numbers(fields.first(keys) or keys[0], 4))
        return Camera(*_size(fields), *intrinsics(matrix), "unified", distortion)
    return Camera(*_size(fields), *intrinsics(matrix), **lens_of(fields, keys))


def _twin(fields: Fields, this: str, other: str) -> Fields:
    """OpenCV's stereo sample writes intrinsics.yml and extrinsics.yml. This gives the other, if it exists."""
    path = fields.path.with_name(fields.path.name.replace(this, other))
    return parse_storage(read_text(path), path) if path != fields.path and path.is_file() else fields


def _has_extrinsics(fields: Fields) -> bool:
    return bool(fields.first(ROTATION_KEYS) or fields.first(TRANSLATION_KEYS))


def is_storage(fields: Fields) -> bool:
    """Whether it has a camera matrix, or its twin has."""
    return bool(_sides(fields) or _sides(_twin(fields, "extrinsic", "intrinsic")))


def read(fields: Fields, rectified: bool | None) -> list[Camera]:
    """One camera, or a pair in which R and T take the left camera's points into the right."""
    lenses = fields if _sides(fields) else _twin(fields, "extrinsic", "intrinsic")
    cameras = [_camera(lenses, side) for side in _sides(lenses)]
    if len(cameras) == 1:
        key = fields.first(RECTIFIED_MATRIX_KEYS) if rectified else None
        if key is None:
            return cameras
        return [Camera(*_size(fields), *intrinsics(fields.numbers(key, 9, 12).reshape(3, -1)[:, :3]))]
    rig = fields if _has_extrinsics(fields) else _twin(fields, "intrinsic", "extrinsic")
    if rectified and "P1" in rig:
        projections = rig.numbers("P1", 12), rig.numbers("P2", 12)
        return [from_matrices(_size(lenses), np.zeros(9), "", (), np.eye(3), p, True) for p in projections]
    if not _has_extrinsics(rig):
        return cameras
    rotation = rig.numbers(rig.first(ROTATION_KEYS) or "R", 9, 3)
    translation = rig.numbers(rig.first(TRANSLATION_KEYS) or "T", 3)
    return [cameras[0], replace(cameras[1], pose=np.linalg.inv(rigid(rotation, translation)))]

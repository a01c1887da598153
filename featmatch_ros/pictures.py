"""Decodes PNG, JPEG and their kin, after checking the size that the header claims."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes, write_bytes
from featmatch_ros.settings import MAX_IMAGE_PIXELS, check_image_size

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP")
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".webp"}


def decode_picture(data: bytes) -> np.ndarray:
    """Grey or BGR, at the file's own depth. The data decides the format, whatever its label."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = PIL.Image.open(io.BytesIO(data), formats=FORMATS)
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"it claims a size over the limit of {MAX_IMAGE_PIXELS} pixels") from error
    except Exception as error:  # each of Pillow's readers fails in its own way
        raise InputError(f"it is not an image in any of {', '.join(FORMATS)}") from error
    check_image_size(*header.size)
    # libjpeg fills what is missing with grey and reports success.
    cut_short = header.format == "JPEG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = None if cut_short else cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"it is a damaged or incomplete {header.format} image")
    return image


def read_picture(path: Path) -> np.ndarray:
    data = read_bytes(path, 8 * MAX_IMAGE_PIXELS)
    try:
        return decode_picture(data)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def check_picture_name(path: Path) -> None:
    if not cv2.haveImageWriter(f"name{path.suffix}"):
        raise InputError(f"cannot write a picture named {path}: end it in .png or .jpg")


def write_picture(path: Path, picture: np.ndarray) -> None:
    check_picture_name(path)
    write_bytes(path, cv2.imencode(path.suffix, picture)[1].tobytes())

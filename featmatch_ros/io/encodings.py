"""sensor_msgs images -> NumPy. Takes rclpy's messages and a bag's alike, and needs no ROS."""

import functools
import re
from typing import Any

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.grey import to_grey
from featmatch_ros.pictures import decode_picture
from featmatch_ros.settings import check_image_size

# ROS names a pattern by its first row, OpenCV by its second.
BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2GRAY,
    "bayer_bggr": cv2.COLOR_BayerRG2GRAY,
    "bayer_gbrg": cv2.COLOR_BayerGR2GRAY,
    "bayer_grbg": cv2.COLOR_BayerGB2GRAY,
}
LUMA_BYTE = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0, "yuy2": 0}
CHROMA_SHARE = {"nv12": 0.5, "nv21": 0.5, "nv24": 2.0}  # bytes after the luma plane, per byte of it
CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}


class UnknownEncodingError(InputError):
    """The image may be whole, but its encoding is none of ours."""


def _pixels(message: Any, kind: str, channels: int, height: int, step: int, extra: float = 0) -> np.ndarray:
    """[height, width, channels] without the rows' padding. `extra` more rows must follow, per row."""
    width, dtype = message.width, np.dtype((">" if message.is_bigendian else "<") + kind)
    check_image_size(width, height)
    row, data = width * channels * dtype.itemsize, np.frombuffer(message.data, np.uint8)
    what = f"a {width}x{height} {message.encoding} image"
    if not width or not height:
        raise InputError(f"{what} has no pixels")
    if step < row:
        raise InputError(f"{what} needs a step of at least {row}, not {step}")
    if len(data) < (needed := step * int(height * (1 + extra) - 1) + row):
        raise InputError(f"{what} with step {step} needs {needed} bytes, but has {len(data)}")
    strides = step, channels * dtype.itemsize, dtype.itemsize
    pixels = np.ndarray((height, width, channels), dtype, data, strides=strides)
    return pixels if dtype.itemsize == 1 else np.array(pixels, dtype.newbyteorder("="))


@functools.cache
def _layout(encoding: str) -> tuple[str, int]:
    """The NumPy type of a sample, and the samples in a pixel."""
    if named := re.fullmatch(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|1[0246])", encoding):
        return "u1" if named[2] == "8" else "u2", CHANNELS.get(named[1], 1)
    if generic := re.fullmatch(r"(8u|16u|32f|64f)c([134]?)", encoding):
        return {"8u": "u1", "16u": "u2", "32f": "f4", "64f": "f8"}[generic[1]], int(generic[2] or 1)
    raise UnknownEncodingError(f"the encoding '{encoding}' is not one that cameras produce")


def _luma_plane(message: Any, share: float) -> np.ndarray:
    """Drivers disagree on whether the height or the step counts the chroma that follows the luma."""
    height, step = message.height, message.step
    if len(message.data) == height * step:
        if step >= message.width * (1 + share):
            step = round(step / (1 + share))
        elif (height / (1 + share)).is_integer():
            height = round(height / (1 + share))
    return _pixels(message, "u1", 1, height, step, share)[..., 0]


def _demosaiced(mosaic: np.ndarray, encoding: str) -> np.ndarray:
    code = BAYER.get(encoding[: len("bayer_rggb")])
    if code is not None and mosaic.shape[2:] in ((), (1,)) and min(mosaic.shape[:2]) > 2:
        return cv2.cvtColor(np.ascontiguousarray(mosaic), code)
    return mosaic


def _raw_grey(message: Any) -> np.ndarray:
    encoding = message.encoding.lower()
    if encoding in CHROMA_SHARE:
        return _luma_plane(message, CHROMA_SHARE[encoding])
    if encoding in LUMA_BYTE:
        return _pixels(message, "u1", 2, message.height, message.step)[..., LUMA_BYTE[encoding]]
    pixels = _pixels(message, *_layout(encoding), message.height, message.step)
    if encoding.startswith("rgb"):
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return _demosaiced(pixels, encoding)


def _decompressed(message: Any) -> np.ndarray:
    data = bytes(message.data)
    if "compressedDepth" in message.format:
        if not message.format.startswith("16UC1"):
            raise InputError(f"compressed depth must be 16UC1, not '{message.format}'")
        data = data[12:]  # the transport's own header
    try:
        return decode_picture(data)
    except InputError as error:
        raise InputError(f"cannot decode a compressed image labelled '{message.format}': {error}") from error


def decode_grey(message: Any) -> np.ndarray:
    """An Image or a CompressedImage -> uint8 [H, W], which may share the message's memory."""
    if hasattr(message, "format"):
        return to_grey(_demosaiced(_decompressed(message), message.format.lower()))
    return to_grey(_raw_grey(message))


def depth_in_metres(depth: np.ndarray, scale: float) -> np.ndarray:
    """`scale` is units per metre. 0 means ROS's: millimetres in integers, metres in floats."""
    if depth.shape[2:] not in ((), (1,)) or (depth.dtype.kind != "f" and depth.dtype != np.uint16):
        raise InputError(
            f"a depth image has one channel of 16 bits or floats, not {depth.dtype} {depth.shape}"
        )
    scale = scale or (1 if depth.dtype.kind == "f" else 1000)
    return np.asarray(np.multiply(depth.reshape(depth.shape[:2]), 1 / scale, dtype=np.float32))


def decode_depth(message: Any) -> np.ndarray:
    """An Image or a CompressedImage -> its samples as they are."""
    if hasattr(message, "format"):
        return _decompressed(message)
    return _pixels(message, *_layout(message.encoding.lower()), message.height, message.step)


def stamp_ns(stamp: Any) -> int:
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)

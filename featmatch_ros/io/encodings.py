"""sensor_msgs images -> NumPy. Takes rclpy's messages and a bag's alike, and needs no ROS."""

import functools
import re
from typing import Protocol, cast

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.compressed_depth import decode_compressed_depth
from featmatch_ros.pictures import decode_picture
from featmatch_ros.sensors.colour import TO_GREY, Colour, Layout
from featmatch_ros.settings import check_image_size

BAYER = {
    "bayer_rggb": Layout.RGGB,
    "bayer_bggr": Layout.BGGR,
    "bayer_gbrg": Layout.GBRG,
    "bayer_grbg": Layout.GRBG,
}
EIGHT_BIT_COLOUR = {
    "bgr8": Layout.BGR,
    "bgra8": Layout.BGR,
    "rgb8": Layout.RGB,
    "rgba8": Layout.RGB,
    **{f"{pattern}8": layout for pattern, layout in BAYER.items()},
}
LUMA_BYTE = {"yuv422": 1, "uyvy": 1, "yuv422_yuy2": 0, "yuyv": 0, "yuy2": 0}
CHROMA_SHARE = {"nv12": 0.5, "nv21": 0.5, "nv24": 2.0}  # bytes after the luma plane, per byte of it
CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
VIDEO_CODEC = re.compile(r"[hx]\.?26[45]|hevc|\bavc|av1|vp[89]|theora", re.IGNORECASE)


class Stamp(Protocol):
    """builtin_interfaces/Time."""

    sec: int
    nanosec: int


class RawImage(Protocol):
    """The fields of sensor_msgs/Image that decoding needs."""

    height: int
    width: int
    encoding: str
    is_bigendian: int
    step: int
    data: bytes


class CompressedImage(Protocol):
    """The fields of sensor_msgs/CompressedImage that decoding needs."""

    format: str
    data: bytes


class UnknownEncodingError(InputError):
    """The image may be whole, but its encoding is none of ours."""


def _pixels(
    message: RawImage, kind: str, channels: int, height: int, step: int, chroma_share: float = 0
) -> np.ndarray:
    """[height, width, channels] without the rows' padding. `chroma_share` more rows must follow each row."""
    width = message.width
    check_image_size(width, height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    row_bytes = width * channels * dtype.itemsize
    needed = step * int(height * (1 + chroma_share) - 1) + row_bytes
    data = np.frombuffer(message.data, np.uint8)
    what = f"a {width}x{height} {message.encoding} image"
    if not width or not height:
        raise InputError(f"{what} has no pixels")
    if step < row_bytes:
        raise InputError(f"{what} needs a step of at least {row_bytes}, not {step}")
    if len(data) < needed:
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


def _luma_plane(message: RawImage, share: float) -> np.ndarray:
    """Drivers disagree on whether the height or the step counts the chroma that follows the luma."""
    height = message.height
    step = message.step
    if len(message.data) == height * step:
        if step >= message.width * (1 + share):
            step = round(step / (1 + share))
        elif (height / (1 + share)).is_integer():
            height = round(height / (1 + share))
    return _pixels(message, "u1", 1, height, step, share)[..., 0]


def _demosaiced(mosaic: np.ndarray, encoding: str) -> np.ndarray:
    layout = BAYER.get(encoding[: len("bayer_rggb")])
    if layout is not None and mosaic.shape[2:] in ((), (1,)) and min(mosaic.shape[:2]) > 2:
        return cv2.cvtColor(np.ascontiguousarray(mosaic), TO_GREY[layout])
    return mosaic


def _decode_raw(message: RawImage) -> np.ndarray:
    encoding = message.encoding.lower()
    if encoding in CHROMA_SHARE:
        return _luma_plane(message, CHROMA_SHARE[encoding])
    if encoding in LUMA_BYTE:
        return _pixels(message, "u1", 2, message.height, message.step)[..., LUMA_BYTE[encoding]]
    pixels = _pixels(message, *_layout(encoding), message.height, message.step)
    if encoding.startswith("rgb"):
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return _demosaiced(pixels, encoding)


def republish_advice(what: str) -> str:
    """What to do about a topic that holds a video stream."""
    return (
        f"{what} is a video stream, whose messages are no pictures by themselves. Decode it with its "
        "transport's plugin and use the raw topic: ros2 run image_transport republish --ros-args "
        "-p in_transport:=ffmpeg -p out_transport:=raw -r in/ffmpeg:=TOPIC -r out:=image_raw"
    )


def _decode_compressed(message: CompressedImage) -> np.ndarray:
    try:
        if "compresseddepth" in message.format.lower():
            return decode_compressed_depth(message.format, bytes(message.data))
        return decode_picture(bytes(message.data), exif=False)  # camera_info describes the stored pixels
    except InputError as error:
        if VIDEO_CODEC.search(message.format):
            raise InputError(republish_advice(f"a topic in the format '{message.format}'")) from error
        raise InputError(f"cannot decode a compressed image labelled '{message.format}': {error}") from error


def decode_image(message: RawImage | CompressedImage) -> np.ndarray:
    """Grey or BGR, at the message's own depth. It may share the message's memory."""
    if hasattr(message, "format"):
        compressed = cast(CompressedImage, message)
        return _demosaiced(_decode_compressed(compressed), compressed.format.lower())
    return _decode_raw(message)


def unconverted_colour(message: RawImage | CompressedImage) -> Colour | None:
    """The message's own samples, if they are raw 8-bit colour or Bayer, which a GPU can convert."""
    if hasattr(message, "format") or min(message.width, message.height) <= 2:
        return None
    encoding = message.encoding.lower()
    if encoding not in EIGHT_BIT_COLOUR:
        return None
    samples = _pixels(message, *_layout(encoding), message.height, message.step)
    return Colour(samples[..., 0] if samples.shape[2] == 1 else samples, EIGHT_BIT_COLOUR[encoding])


def decode_samples(message: RawImage | CompressedImage) -> np.ndarray:
    """An image's samples as they are. `depth_in_metres` applies a depth image's unit."""
    if hasattr(message, "format"):
        return _decode_compressed(cast(CompressedImage, message))
    return _pixels(message, *_layout(message.encoding.lower()), message.height, message.step)


def depth_in_metres(depth: np.ndarray, scale: float) -> np.ndarray:
    """`scale` is units per metre. 0 means ROS's: millimetres in integers, metres in floats."""
    if depth.shape[2:] not in ((), (1,)) or (depth.dtype.kind != "f" and depth.dtype != np.uint16):
        raise InputError(
            f"a depth image has one channel of 16 bits or floats, not {depth.dtype} {depth.shape}"
        )
    scale = scale or (1 if depth.dtype.kind == "f" else 1000)
    depth = depth.reshape(depth.shape[:2])
    metres = np.asarray(np.multiply(depth, 1 / scale, dtype=np.float32))
    if depth.dtype == np.uint16:
        metres[depth == np.iinfo(np.uint16).max] = 0  # out of range, or no measurement
    return metres


def split_side_by_side(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stereo pair in one frame -> views of the left camera's half and the right camera's."""
    half, odd = divmod(image.shape[1], 2)
    if odd:
        raise InputError(f"a side-by-side frame has an even width, not {image.shape[1]}")
    return image[:, :half], image[:, half:]


def stamp_ns(stamp: Stamp) -> int:
    """A message's stamp in nanoseconds."""
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)

"""One image in every encoding, as plain objects with the fields of sensor_msgs' messages."""

from types import SimpleNamespace

import cv2
import numpy as np

from featmatch_ros.io.encodings import decode_image
from featmatch_ros.sensors.grey import to_grey

PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
PLAIN = [
    "mono8",
    "8UC1",
    "rgb8",
    "bgr8",
    "8UC3",
    "rgba8",
    "bgra8",
    "8UC4",
    "mono16",
    "16UC1",
    "rgb16",
    "bgr16",
    "rgba16",
    "bgra16",
    "16UC3",
]
YUV = ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21", "nv24"]
BAYER = [f"bayer_{pattern}{bits}" for pattern in PATTERNS for bits in (8, 16)]


def _samples(bgr, encoding):
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    chroma = np.full_like(grey, 90)
    if encoding in ("yuv422", "uyvy"):
        return np.dstack([chroma, grey])
    if encoding in ("yuv422_yuy2", "yuyv"):
        return np.dstack([grey, chroma])
    if encoding.startswith("nv"):
        return np.vstack([grey, *([chroma] * 2 if encoding == "nv24" else [chroma[::2]])])
    if encoding.startswith("bayer"):
        for index, colour in enumerate(encoding[6:10]):
            grey[index // 2 :: 2, index % 2 :: 2] = bgr[index // 2 :: 2, index % 2 :: 2, "bgr".index(colour)]
        return grey
    if encoding.startswith("mono") or encoding.endswith("C1"):
        return grey
    ordered = bgr[..., ::-1] if encoding.startswith("rgb") else bgr
    return np.dstack([ordered, chroma]) if "a" in encoding or encoding.endswith("C4") else ordered


def encode(bgr, encoding, padding=0, big_endian=False, bits=16):
    samples = _samples(bgr, encoding)
    if "16" in encoding:
        samples = np.rint(samples * ((2**bits - 1) / 255)).astype(">u2" if big_endian else "<u2")
    rows = np.ascontiguousarray(samples).view(np.uint8).reshape(len(samples), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    height, width = bgr.shape[:2]
    return SimpleNamespace(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=int(big_endian),
        step=rows.shape[1],
        data=rows.tobytes(),
    )


def compress(image, suffix, label):
    return SimpleNamespace(format=label, data=cv2.imencode(suffix, image)[1].tobytes())


def tinted(grey):
    """Channels that differ, so that a swap of red and blue shows."""
    return np.dstack([grey // 4, grey, (grey * 0.5 + 120).astype(np.uint8)])


def decode_grey(message):
    return to_grey(decode_image(message))

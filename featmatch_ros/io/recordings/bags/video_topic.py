"""Topics whose CompressedImage messages are the packets of one H.264 or H.265 stream."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.ffmpeg import import_av
from featmatch_ros.io.recordings.bags.h264_numbers import FrameNumbers
from featmatch_ros.io.recordings.streams import Shot
from featmatch_ros.settings import MAX_IMAGE_PIXELS

log = logging.getLogger(__name__)

NAL_HEADER = re.compile(b"\0\0\1(.)", re.DOTALL)  # Annex B's start code, and the byte with the unit's type


class Codec(NamedTuple):
    """FFmpeg's name, where a NAL unit's first byte holds its type, and which types matter here."""

    name: str
    shift: int
    mask: int
    parameter_set: int  # decoding can start at one
    slices: range

    def unit_types(self, packet: bytes) -> set[int]:
        """The types of the NAL units in a packet."""
        return {header[0] >> self.shift & self.mask for header in NAL_HEADER.findall(packet)}


H264 = Codec("h264", 0, 31, 7, range(1, 6))
H265 = Codec("hevc", 1, 63, 33, range(32))


def codec_of(label: str, packet: bytes) -> Codec | None:
    """The codec that a message's format names, if its data bears that out."""
    if not packet.startswith((b"\0\0\1", b"\0\0\0\1")):
        return None
    if re.search(r"265|hevc", label, re.IGNORECASE):
        return H265
    return H264 if re.search(r"264|avc", label, re.IGNORECASE) else None


def _pictures(packets: Iterable[tuple[int, bytes]], codec: Codec) -> Iterator[tuple[int, bytes]]:
    """A packet for each picture, with any parameter sets that came apart, from the first such set on."""
    held = b""
    started = False
    for stamp, packet in packets:
        types = codec.unit_types(packet)
        started = started or codec.parameter_set in types
        if started and types.intersection(codec.slices):
            yield stamp, held + packet
            held = b""
        elif started:
            held += packet


class _Decoder:
    """Gives only whole pictures. After a lost or a damaged one it starts anew, and so awaits a keyframe."""

    def __init__(self, codec: Codec) -> None:
        self._av = import_av()
        self._context = self._av.CodecContext.create(codec.name, "r")
        self._context.options = {"max_pixels": str(MAX_IMAGE_PIXELS)}
        self._numbers = FrameNumbers() if codec is H264 else None  # H.265's decoder sees a loss by itself

    def frames(self, data: bytes, index: int) -> Iterator[Any]:
        """Take a picture's packet, and give the frames that are due. Each has its packet's index as `pts`."""
        if self._numbers and self._numbers.follows_gap(data):
            yield from self.rest()
        packet = self._av.Packet(len(data))  # with the padding that FFmpeg reads beyond the end
        packet.update(data)
        packet.pts = index
        yield from self._decode(packet)

    def rest(self) -> Iterator[Any]:
        """Give the frames that are held back, and forget the references."""
        yield from self._decode(None)
        self._context.flush_buffers()

    def _decode(self, packet: Any) -> Iterator[Any]:
        with suppress(self._av.FFmpegError):
            for frame in self._context.decode(packet):
                if frame.is_corrupt:
                    self._context.flush_buffers()
                    return
                yield frame


def decoded_shots(topic: str, packets: Iterable[tuple[int, bytes]], codec: Codec) -> Iterator[Shot]:
    """The pictures of a topic's stamped packets. Each takes its stamp through the decoder with it."""
    decoder = _Decoder(codec)
    stamps: list[int] = []  # in the order of sending, which B-frames are not shown in

    def frames() -> Iterator[Any]:
        for stamp, data in _pictures(packets, codec):
            stamps.append(stamp)
            yield from decoder.frames(data, len(stamps) - 1)
        yield from decoder.rest()

    decoded = 0
    for frame in frames():
        if frame.pts is not None:
            yield Shot(stamps[frame.pts], partial(_pixels, frame), f"{topic}:{decoded}")
            decoded += 1
    if not decoded:
        raise InputError(f"{topic} holds no keyframe, so its video cannot be decoded. Record for longer")
    if decoded < len(stamps):
        log.warning("only %d of the %d pictures in %s could be decoded", decoded, len(stamps), topic)


def _pixels(frame: Any) -> np.ndarray:
    return np.asarray(frame.to_ndarray(format="bgr24"))

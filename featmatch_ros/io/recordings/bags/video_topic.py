"""Topics whose CompressedImage messages are the packets of one H.264 or H.265 stream."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.io.ffmpeg import import_av, packet_of
from featmatch_ros.io.recordings.streams import Shot
from featmatch_ros.io.recordings.video_decoder import Picture, VideoDecoder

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


def decoded_shots(topic: str, packets: Iterable[tuple[int, bytes]], codec: Codec) -> Iterator[Shot]:
    """The whole pictures of a topic's stamped packets."""
    av = import_av()
    decoder = VideoDecoder(av.CodecContext.create(codec.name, "r"))
    stamps: list[int] = []  # in the order of sending, which B-frames are not shown in

    def pictures() -> Iterator[Picture]:
        for stamp, data in _pictures(packets, codec):
            stamps.append(stamp)
            yield from decoder.pictures(packet_of(data), len(stamps) - 1, data)
        yield from decoder.rest()

    decoded = 0
    for picture in pictures():
        yield Shot(stamps[picture.packet], picture.pixels, f"{topic}:{decoded}")
        decoded += 1
    if not decoded:
        raise InputError(f"{topic} holds no keyframe, so its video cannot be decoded. Record for longer")
    if decoded < len(stamps):
        log.warning("only %d of the %d pictures in %s could be decoded", decoded, len(stamps), topic)

"""Topics whose CompressedImage messages are the packets of one H.264 or H.265 stream."""

import logging
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.io.encodings import republish_advice
from featmatch_ros.io.recordings.streams import Shot
from featmatch_ros.io.recordings.video import open_video

log = logging.getLogger(__name__)

NAL_HEADER = re.compile(b"\0\0\1(.)", re.DOTALL)  # Annex B's start code, and the byte with the unit's type


class Codec(NamedTuple):
    """Where a NAL unit's first byte holds its type, and which types matter here."""

    suffix: str
    shift: int
    mask: int
    parameter_set: int  # decoding can start at one
    slices: range

    def unit_types(self, packet: bytes) -> set[int]:
        """The types of the NAL units in a packet."""
        return {header[0] >> self.shift & self.mask for header in NAL_HEADER.findall(packet)}


H264 = Codec(".h264", 0, 31, 7, range(1, 6))
H265 = Codec(".hevc", 1, 63, 33, range(32))


def codec_of(label: str, packet: bytes) -> Codec | None:
    """The codec that a message's format names, if its data bears that out."""
    if not packet.startswith((b"\0\0\1", b"\0\0\0\1")):
        return None
    if re.search(r"265|hevc", label, re.IGNORECASE):
        return H265
    return H264 if re.search(r"264|avc", label, re.IGNORECASE) else None


def _write_stream(packets: Iterable[tuple[int, bytes]], codec: Codec, path: Path) -> list[int]:
    """Joins the packets from the first that a decoder can start at. Returns the pictures' stamps."""
    stamps: list[int] = []
    started = False
    with path.open("wb") as file:
        for stamp, packet in packets:
            types = codec.unit_types(packet)
            started = started or codec.parameter_set in types
            # A B-frame that is shown before the first keyframe refers to pictures that were not recorded.
            is_leading = len(stamps) == 1 and stamp < stamps[0]
            if started and not is_leading:
                file.write(packet)
                if types.intersection(codec.slices):
                    stamps.append(stamp)
    return sorted(stamps)  # B-frames are sent out of order


def decoded_shots(topic: str, packets: Iterable[tuple[int, bytes]], codec: Codec) -> Iterator[Shot]:
    """The pictures of a topic's stamped packets. OpenCV decodes only files, so they go through one."""
    with tempfile.TemporaryDirectory(prefix="featmatch-") as folder:
        path = Path(folder, "stream").with_suffix(codec.suffix)
        stamps = _write_stream(packets, codec, path)
        if not stamps:
            raise InputError(f"{topic} holds no keyframe, so its video cannot be decoded. Record for longer")
        try:
            video = open_video(path)
        except InputError as error:
            raise InputError(f"OpenCV cannot decode it, and {republish_advice(topic)}") from error
        decoded = 0
        for stamp, shot in zip(stamps, video.shots(), strict=False):
            yield Shot(stamp, shot.load, f"{topic}:{decoded}")
            decoded += 1
        if decoded < len(stamps):
            log.warning(
                "only %d of the %d pictures in %s could be decoded; those after a lost one have wrong stamps",
                decoded,
                len(stamps),
                topic,
            )

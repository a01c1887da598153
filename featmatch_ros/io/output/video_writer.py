"""Writes a video that stays readable when the disk fills up or the process is killed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import writing
from featmatch_ros.io.ffmpeg import import_av
from featmatch_ros.io.output.free_space import free_bytes


class Format(NamedTuple):
    """FFmpeg's names for a container and its codec, with the options of each."""

    container: str
    muxing: dict[str, str]
    codec: str
    encoding: dict[str, str]
    pixels: str = "yuv420p"


# Both are written in pieces of 0.2 s of video that need no index, by encoders that hold no frame back.
FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "200000"}
CLUSTERS = {"cluster_time_limit": "200"}
H264 = "libx264", {"preset": "veryfast", "tune": "zerolatency"}
VP8 = "libvpx", {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "crf": "10", "b": "8M"}
FORMATS = {
    ".mp4": Format("mp4", FRAGMENTS, *H264),
    ".webm": Format("webm", CLUSTERS, *VP8),
    ".mov": Format("mov", FRAGMENTS, *H264),
    ".mkv": Format("matroska", CLUSTERS, *H264),
    ".avi": Format("avi", {}, "mjpeg", {"qmin": "3", "qmax": "3"}, "yuvj420p"),
}
KEYFRAME_SECONDS = 2  # between the frames that a player can seek to
SPARE_BYTES = 1 << 19  # for the other result files' next rows
INDEX_BYTES = 32  # per frame


def check_video_name(path: Path) -> None:
    """Refuse a name whose suffix is no format that can be written."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"the video {path} must end in one of {', '.join(FORMATS)}")
    import_av()


class VideoWriter:
    """The first picture sets the size. `write` stops while there is room to finish the file."""

    def __init__(self, path: Path, rate: float) -> None:
        check_video_name(path)
        self._av = import_av()
        self._path = path
        self._rate = Fraction(rate).limit_denominator(1001)
        self._size = 0, 0
        self._frames = 0
        self._packed = 0  # bytes, of which the muxer may hold the last
        self._files = ExitStack()
        self._container: Any = None
        self._stream: Any = None

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            with writing(self._path):
                yield
        except self._av.FFmpegError as error:
            raise InputError(f"cannot write the video {self._path}: {error.strerror}") from error

    def _open(self, width: int, height: int) -> None:
        kind = FORMATS[self._path.suffix.lower()]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._size = width + width % 2, height + height % 2
        name = f"file:{self._path.resolve()}"  # so that it is never taken for a URL
        options = kind.muxing | {"flush_packets": "1"}
        self._container = self._files.enter_context(self._av.open(name, "w", kind.container, options=options))
        keyframes = {"g": str(max(1, round(KEYFRAME_SECONDS * self._rate))), "threads": "1"}
        stream = self._container.add_stream(kind.codec, self._rate, options=kind.encoding | keyframes)
        encoder = stream.codec_context
        encoder.width, encoder.height = self._size
        encoder.pix_fmt = kind.pixels
        self._stream = stream

    def _reserve(self) -> int:
        """The bytes that one more frame and the end of the file may need."""
        held = max(0, self._packed - self._path.stat().st_size)
        return SPARE_BYTES + held + INDEX_BYTES * self._frames + self._size[0] * self._size[1]

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            self._packed += packet.size
            self._container.mux(packet)

    def write(self, picture: np.ndarray) -> None:
        """Add a BGR picture."""
        with self._failures():
            if self._stream is None:
                self._open(picture.shape[1], picture.shape[0])
            elif self._packed and free_bytes(self._path) < self._reserve():
                raise InputError(
                    f"cannot write {self._path}: no space is left. "
                    f"Its {self._frames} frame(s) so far are valid"
                )
            frame = self._av.VideoFrame.from_ndarray(cv2.resize(picture, self._size), format="bgr24")
            frame.pts = self._frames
            self._encode(frame)
        self._frames += 1

    def close(self) -> None:
        """Finish the file."""
        with self._failures(), self._files:
            if self._stream is not None:
                self._encode(None)
        self._stream = None
        if self._packed and self._path.stat().st_size < self._packed:  # older PyAVs close without a word
            raise InputError(f"cannot write {self._path}: its last frames are missing. Is the disk full?")

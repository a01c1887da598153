"""Writes a video that stays readable when the disk fills up."""

import logging
from pathlib import Path

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.output.free_space import free_bytes
from featmatch_ros.io.video_names import opencv_name

log = logging.getLogger(__name__)

# VP9 and VP8 are the only codecs that browsers play and that OpenCV's wheels can write. Both are slow.
CODECS = {".mp4": "vp09", ".webm": "VP80", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
BUFFERED_BYTES = 1 << 19  # that FFmpeg may hold back, with room for the other result files' next rows
INDEX_BYTES = 32  # per frame
DELAYS = {"vp09": 25, "VP80": 25}  # frames that an encoder may hold back
HELD_BYTES = 0.25  # per pixel of such a frame; twice what the encoder aims at


def check_video_name(path: Path) -> None:
    """Refuse a name whose suffix is no format that can be written."""
    if path.suffix.lower() not in CODECS:
        raise InputError(f"the video {path} must end in one of {', '.join(CODECS)}")


class VideoWriter:
    """The first picture sets the size.

    OpenCV reports no failure to write, and an MP4 is unreadable without the index at its end. So
    `write` stops while there is room for that, and `close` reads the file back.
    """

    def __init__(self, path: Path, rate: float) -> None:
        check_video_name(path)
        self._path = path
        self._codec = CODECS[path.suffix.lower()]
        self._rate = rate
        self._size = 0, 0
        self._frames = 0
        self._writer: cv2.VideoWriter | None = None

    def _open(self, width: int, height: int) -> cv2.VideoWriter:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._size = width + width % 2, height + height % 2
        codec = cv2.VideoWriter.fourcc(*self._codec)
        with opencv_name(self._path) as name:
            writer = cv2.VideoWriter(name, codec, self._rate, self._size)
        if not writer.isOpened():
            raise InputError(f"cannot write the video {self._path}")
        if self._codec in DELAYS:
            log.info("%s is encoded for browsers, which is slow; an .mkv is much faster", self._path.name)
        return writer

    def _reserve(self) -> float:
        """The bytes that one more frame and the end of the file may need."""
        held = HELD_BYTES * min(self._frames, DELAYS.get(self._codec, 0))
        return BUFFERED_BYTES + INDEX_BYTES * self._frames + (1 + held) * self._size[0] * self._size[1]

    def write(self, picture: np.ndarray) -> None:
        """Add a BGR picture."""
        if self._writer is None:
            self._writer = self._open(picture.shape[1], picture.shape[0])
        elif free_bytes(self._path) < self._reserve():
            raise InputError(
                f"cannot write {self._path}: no space is left. Its {self._frames} frame(s) so far are valid"
            )
        self._writer.write(cv2.resize(picture, self._size))
        self._frames += 1

    def close(self) -> None:
        """Finish the file, and fail if it has lost frames."""
        if self._writer is None:
            return
        self._writer.release()
        self._writer = None
        with opencv_name(self._path) as name:
            written = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        count = written.get(cv2.CAP_PROP_FRAME_COUNT)
        written.release()
        if count < self._frames - 1:  # some containers only estimate it
            raise InputError(f"cannot write {self._path}: it cannot be read back. Is the disk full?")

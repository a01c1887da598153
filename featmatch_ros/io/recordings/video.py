"""Video files, through OpenCV."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.grey import to_grey
from featmatch_ros.io.recordings.streams import NOMINAL_PERIOD_NS, Shot, Stream
from featmatch_ros.settings import check_image_size

log = logging.getLogger(__name__)

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}


def open_video(path: Path) -> Stream:
    # An absolute path cannot be taken for a URL or a pipeline.
    opened = partial(cv2.VideoCapture, str(path.resolve()), cv2.CAP_FFMPEG)
    probe = opened()
    if not probe.isOpened():
        raise InputError(f"{path} is not a bag, an image or a video that OpenCV can read")
    check_image_size(int(probe.get(cv2.CAP_PROP_FRAME_WIDTH)), int(probe.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    count, rate = max(0, int(probe.get(cv2.CAP_PROP_FRAME_COUNT))), probe.get(cv2.CAP_PROP_FPS)
    period = round(10**9 / rate if 0 < rate < math.inf else NOMINAL_PERIOD_NS)
    probe.release()

    def shots() -> Iterator[Shot]:
        capture, last, read = opened(), -period, 0
        try:
            while (frame := capture.read())[0]:
                stamp = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 10**6)
                last, read = stamp if stamp > last else last + period, read + 1
                yield Shot(last, partial(to_grey, frame[1]))
        finally:
            capture.release()
        if read < count - 1:
            log.warning("%s ends after %d of its %d frames", path, read, count)

    return Stream(str(path), count, shots)


class VideoWriter:
    """The first picture sets the size."""

    def __init__(self, path: Path, rate: float) -> None:
        if path.suffix.lower() not in CODECS:
            raise InputError(f"the video {path} must end in one of {', '.join(CODECS)}")
        self._path, self._rate, self._size = path, rate, (0, 0)
        self._writer: cv2.VideoWriter | None = None

    def write(self, picture: np.ndarray) -> None:
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._size = picture.shape[1] + picture.shape[1] % 2, picture.shape[0] + picture.shape[0] % 2
            codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
            self._writer = cv2.VideoWriter(str(self._path.resolve()), codec, self._rate, self._size)
            if not self._writer.isOpened():
                raise InputError(f"cannot write the video {self._path}")
        self._writer.write(cv2.resize(picture, self._size))

    def close(self) -> None:
        if self._writer:
            self._writer.release()

"""Video files, through OpenCV."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.streams import NOMINAL_PERIOD_NS, Shot, Stream
from featmatch_ros.io.video_names import opencv_name
from featmatch_ros.sensors.clock import NOMINAL_RATE
from featmatch_ros.settings import check_image_size

log = logging.getLogger(__name__)


def _capture(path: Path) -> cv2.VideoCapture:
    with opencv_name(path) as name:
        return cv2.VideoCapture(name, cv2.CAP_FFMPEG)


def _shots(path: Path, count: int, period_ns: int) -> Iterator[Shot]:
    """A frame whose own time does not advance comes one period after the last."""
    capture = _capture(path)
    last_stamp = -period_ns
    decoded = 0
    try:
        while (image := capture.read()[1]) is not None:
            stamp = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 10**6)
            last_stamp = stamp if stamp > last_stamp else last_stamp + period_ns
            decoded += 1
            yield Shot(last_stamp, partial(np.asarray, image), f"{path.name}:{decoded - 1}")
    finally:
        capture.release()
    if decoded < count - 1:
        log.warning("%s ends after %d of its %d frames", path, decoded, count)


def open_video(path: Path) -> Stream:
    """A video's frames, at the times that the file gives them."""
    probe = _capture(path)
    if not probe.isOpened():
        raise InputError(f"{path} is not a bag, an image or a video that OpenCV can read")
    check_image_size(int(probe.get(cv2.CAP_PROP_FRAME_WIDTH)), int(probe.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    count = max(0, int(probe.get(cv2.CAP_PROP_FRAME_COUNT)))
    rate = probe.get(cv2.CAP_PROP_FPS)
    probe.release()
    if 0 < rate < math.inf:
        period_ns = round(10**9 / rate)
    else:
        log.warning("%s states no frame rate; assuming %d Hz where frames have no times", path, NOMINAL_RATE)
        period_ns = round(NOMINAL_PERIOD_NS)
    return Stream(str(path), count, partial(_shots, path, count, period_ns))

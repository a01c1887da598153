"""Video files, through OpenCV, and the times files that loggers write beside them."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.ffmpeg import import_av
from featmatch_ros.io.recordings.listings import TIMES_NAMES, listed_stamps
from featmatch_ros.io.recordings.streams import NOMINAL_PERIOD_NS, Shot, Stream
from featmatch_ros.io.recordings.tables import read_table
from featmatch_ros.io.recordings.time_units import SECONDS
from featmatch_ros.io.video_names import opencv_name
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.settings import check_image_size

log = logging.getLogger(__name__)

BARE_STREAMS = ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"  # which need not state a rate
FFMPEGS_GUESS = 25  # Hz, for those


def _capture(path: Path) -> cv2.VideoCapture:
    with opencv_name(path) as name:
        return cv2.VideoCapture(name, cv2.CAP_FFMPEG)


def _shots(path: Path, count: int, period_ns: int, has_times: bool) -> Iterator[Shot]:
    """A frame whose own time does not advance comes one period after the last."""
    capture = _capture(path)
    last_stamp = -period_ns
    decoded = 0
    try:
        while (image := capture.read()[1]) is not None:
            stamp = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 10**6) if has_times else 0
            last_stamp = stamp if stamp > last_stamp else last_stamp + period_ns
            decoded += 1
            yield Shot(last_stamp, partial(np.asarray, image), f"{path.name}:{decoded - 1}")
    finally:
        capture.release()
    if decoded < count - 1:
        log.warning("%s ends after %d of its %d frames", path, decoded, count)


def _own_times(path: Path) -> list[int | None]:
    """The file's own time for each frame, from its packets. Its header may only estimate their number."""
    av = import_av()
    times = []
    with suppress(av.FFmpegError, IndexError), path.open("rb") as file, av.open(file) as container:
        for packet in container.demux(container.streams.video[0]):
            if packet.size and not packet.is_discard:
                times.append(None if packet.pts is None else round(packet.pts * packet.time_base * SECOND))
    return times


def _times_files(path: Path) -> Iterator[Path]:
    own = [f"{path.stem}_{name}" for name in TIMES_NAMES] + [f"{path.stem}.txt", f"{path.stem}.pts"]
    return filter(Path.is_file, (path.with_name(name) for name in (*own, *TIMES_NAMES)))


def _restamped(
    shots: Callable[[], Iterator[Shot]], stamps: list[int], own: list[int | None]
) -> Iterator[Shot]:
    """A frame's row is found by its own time if it has one, so that a frame that is lost shifts no other."""
    known = np.sort([time for time in own if time is not None])
    between = (known[1:] + known[:-1]) / 2 - known[0] if len(set(known)) == len(stamps) else None
    for index, shot in zip(range(len(stamps)), shots(), strict=False):
        yield shot._replace(
            stamp_ns=stamps[index if between is None else between.searchsorted(shot.stamp_ns)]
        )


def _with_listed_times(stream: Stream, path: Path) -> Stream:
    """A file that we came upon stops nothing if it is bad: it may belong to something else."""
    own: list[int | None] = []
    for listing in _times_files(path):
        try:
            stamps = listed_stamps(read_table(listing), SECONDS)
            own = own or _own_times(path)
            if not own or len(stamps) != len(own):
                raise InputError(f"{listing} has {len(stamps)} times for {len(own)} frames")
        except InputError as error:
            log.warning("cannot use these times: %s", error)
        else:
            log.info("using the times in %s", listing)
            shots = partial(_restamped, stream.shots, stamps, own)
            return Stream(stream.name, len(own), shots)
    return stream


def open_video(path: Path) -> Stream:
    """A video's frames, at the times in a file beside it, or else at its own."""
    probe = _capture(path)
    if not probe.isOpened():
        raise InputError(f"{path} is not a bag, an image or a video that OpenCV can read")
    check_image_size(int(probe.get(cv2.CAP_PROP_FRAME_WIDTH)), int(probe.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    count = max(0, int(probe.get(cv2.CAP_PROP_FRAME_COUNT)))
    rate = probe.get(cv2.CAP_PROP_FPS)
    probe.release()
    has_rate = 0 < rate < math.inf and not (path.suffix.lower() in BARE_STREAMS and rate == FFMPEGS_GUESS)
    period_ns = round(SECOND / rate if has_rate else NOMINAL_PERIOD_NS)
    shots = partial(_shots, path, count, period_ns, has_rate)
    return _with_listed_times(Stream(str(path), count, shots, timed=has_rate, has_rate=has_rate), path)

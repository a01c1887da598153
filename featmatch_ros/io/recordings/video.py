"""Video files, and the times files that loggers write beside them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io.ffmpeg import import_av, packet_of
from featmatch_ros.io.recordings.listings import TIMES_NAMES, listed_stamps
from featmatch_ros.io.recordings.streams import NOMINAL_PERIOD_NS, Shot, Stream
from featmatch_ros.io.recordings.tables import read_table
from featmatch_ros.io.recordings.time_units import SECONDS
from featmatch_ros.io.recordings.video_decoder import Picture, VideoDecoder
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.settings import check_image_size

log = logging.getLogger(__name__)

BARE_FORMATS = "h264", "hevc", "mjpeg", "jpeg_pipe"  # which have no times, and need not state a rate
FFMPEGS_GUESS = 25  # Hz, for those


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The file's video stream. A playlist may name other files, but no address."""
    av = import_av()
    with path.open("rb") as file:
        open_file = partial(av.open, file, container_options={"protocol_whitelist": "file"})
        try:
            try:
                container = open_file()
            except UnicodeDecodeError:  # older PyAVs must be told to bear a title that is not UTF-8
                file.seek(0)
                container = open_file(metadata_errors="ignore")
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{path} is not a bag, an image or a video that can be read") from error
        with container:
            video = container.streams.best("video")
            if video is None or video.codec_context is None:
                raise InputError(f"{path} is not a bag or an image, and holds no video that can be read")
            yield video


def _packets(video: Any) -> Iterator[Any]:
    """As far as the file can be read."""
    with suppress(import_av().FFmpegError):
        yield from (packet for packet in video.container.demux(video) if packet.size)


def _time_of(packet: Any) -> int | None:
    """Nanoseconds. AVI keeps only the order of sending, and FFmpeg guesses when a picture is shown."""
    ticks = packet.dts if packet.stream.container.format.name == "avi" else packet.pts
    start = packet.stream.start_time or 0
    return None if ticks is None else round((ticks - start) * float(packet.time_base) * SECOND)


def _pictures(video: Any, decoder: VideoDecoder, times: list[int | None]) -> Iterator[Picture]:
    """The whole ones. Meanwhile `times` gains an entry for each packet that is to be shown."""
    av = import_av()
    start_codes = None
    if video.codec_context.name == "h264":
        with suppress(av.FFmpegError):  # the decoder will refuse it too, as it will a damaged packet
            start_codes = av.BitStreamFilterContext("h264_mp4toannexb", video)
    sent = 0
    for packet in _packets(video):
        sent += 1
        index, annex_b = len(times), b""
        if not packet.is_discard:
            times.append(_time_of(packet))
        if start_codes:
            with suppress(av.FFmpegError):
                annex_b = b"".join(map(bytes, start_codes.filter(packet_of(bytes(packet)))))
        yield from decoder.pictures(packet, index, annex_b)
    yield from decoder.rest()
    if sent < video.frames - 1:
        log.warning("%s ends after %d of its %d frames", video.container.name, sent, video.frames)


def _lost(path: Path) -> np.ndarray:
    raise InputError(f"{path} has lost or damaged data, on which its pictures rest until the next keyframe")


def _shots(path: Path, period_ns: int, has_times: bool) -> Iterator[Shot]:
    """A shot for each packet. A picture that is left out keeps its place, and fails to load.

    A frame whose own time does not advance comes one period after the last.
    """
    times: list[int | None] = []
    count, last_ns = 0, -period_ns

    def shot(load: Callable[[], np.ndarray], index: int) -> Shot:
        nonlocal count
        count += 1
        own_ns = times[index] if has_times and index < len(times) else None
        return Shot((count - 1) * period_ns if own_ns is None else own_ns, load, f"{path.name}:{count - 1}")

    with _opened(path) as video:
        decoder = VideoDecoder(video.codec_context)
        is_avi = video.container.format.name == "avi"
        for picture in _pictures(video, decoder, times):
            if picture.follows_loss:
                own_ns = times[picture.packet] or 0
                earlier = [index for index in range(count, picture.packet) if (times[index] or 0) <= own_ns]
                yield from (shot(partial(_lost, path), index) for index in earlier)
            whole = shot(picture.pixels, count if is_avi else picture.packet)
            last_ns = whole.stamp_ns if whole.stamp_ns > last_ns else last_ns + period_ns
            yield whole._replace(stamp_ns=last_ns)
        if decoder.is_broken:
            yield from (shot(partial(_lost, path), index) for index in range(count, len(times)))


def _times_files(path: Path) -> Iterator[Path]:
    own = [f"{path.stem}_{name}" for name in TIMES_NAMES] + [f"{path.stem}.txt", f"{path.stem}.pts"]
    return filter(Path.is_file, (path.with_name(name) for name in (*own, *TIMES_NAMES)))


def _restamped(shots: Callable[[], Iterator[Shot]], stamps: list[int], period_ns: int) -> Iterator[Shot]:
    """Each shot at its row's time. With a period, the row is found by the shot's own time."""
    for index, shot in enumerate(shots()):
        row = round(shot.stamp_ns / period_ns) if period_ns else index
        if row < len(stamps):
            yield shot._replace(stamp_ns=stamps[row])


def _with_listed_times(stream: Stream, path: Path, period_ns: int) -> Stream:
    """A table of times that is named after the video must fit it. Any other may belong to something else."""
    for listing in _times_files(path):
        try:
            stamps = listed_stamps(read_table(listing), SECONDS)
        except InputError as error:
            log.warning("cannot use these times: %s", error)
            continue
        with _opened(path) as video:
            own = [_time_of(packet) or 0 for packet in _packets(video) if not packet.is_discard]
        periods = round(max(own, default=0) / period_ns) + 1  # more than the frames, if some are lost
        if stamps and len(stamps) in (len(own), max(len(own), periods)):
            log.info("using the times in %s", listing)
            shots = partial(_restamped, stream.shots, stamps, period_ns if len(stamps) > len(own) else 0)
            return Stream(stream.name, len(own), shots)
        problem = f"{listing} has {len(stamps)} times for {len(own)} frames"
        if stamps and listing.name not in TIMES_NAMES:
            stream.times_problem = problem
            break
        log.warning("cannot use these times: %s", problem)
    return stream


def open_video(path: Path) -> Stream:
    """A video's frames, at the times in a file beside it, or else at its own."""
    with _opened(path) as video:
        check_image_size(video.codec_context.width, video.codec_context.height)
        is_bare = video.container.format.name in BARE_FORMATS
        rate = float(video.guessed_rate or 0)
        seconds = (video.container.duration or 0) / import_av().time_base
        count = video.frames or round(seconds * float(video.average_rate or 0))
    has_rate = rate > 0 and not (is_bare and rate == FFMPEGS_GUESS)
    period_ns = round(SECOND / rate if has_rate else NOMINAL_PERIOD_NS)
    shots = partial(_shots, path, period_ns, has_rate)
    stream = Stream(str(path), count, shots, timed=has_rate, has_rate=has_rate)
    return _with_listed_times(stream, path, period_ns)

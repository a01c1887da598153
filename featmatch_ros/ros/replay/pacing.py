"""Releases a recording's frames and IMU samples at the times at which they were recorded."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.imu import ImuSample

MAX_PAUSE = 2.0  # seconds of recorded time; a longer gap is shortened to this


def _read_ahead(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Decodes each frame while the one before is played, so that decoding delays no IMU sample."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, frames, None)
        while frame := pending.result():
            pending = reader.submit(next, frames, None)
            yield frame


def _sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


def paced(frames: Iterator[Frame], rate: float, imu_offset_ns: int = 0) -> Iterator[Frame | ImuSample]:
    """Each frame and sample at its time, `rate` times as fast as recorded.

    A frame follows all of its samples, of which the last is the first at or after its stamp, as the image of
    a real camera does. Its delay is not made up for in a burst. The IMU's clock is the camera's plus
    `imu_offset_ns`.
    """
    due = 0.0
    last_stamp_ns = None
    for frame in _read_ahead(frames):
        stamp_ns = frame.stamp_ns or 0
        interval = 0 if last_stamp_ns is None else min(max(0, stamp_ns - last_stamp_ns) / 1e9, MAX_PAUSE)
        due = max(due + interval / rate, time.monotonic())
        last_stamp_ns = stamp_ns
        for sample in frame.imu:
            lead = (stamp_ns + imu_offset_ns - sample.stamp_ns) / 1e9
            _sleep_until(due - max(0, lead) / rate)
            yield sample
        _sleep_until(due)
        yield frame

"""Puts a recorded IMU on the images' clock, or says why it cannot be."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.io.recordings.streams import ImuStream, Stream
from featmatch_ros.sensors.clock import SECOND, nanoseconds

log = logging.getLogger(__name__)

SAME_START = SECOND  # between an IMU's first sample and the first image
# A message is recorded after its stamp, by no more than a slow pipeline or network takes.
MIN_DELAY, MAX_DELAY = -SECOND // 4, 5 * SECOND


def _check_shared_start(left: Stream, first_ns: int) -> None:
    """Images without times of their own are stamped from 0, so the IMU's clock must start there too."""
    if not left.has_rate:
        raise InputError(
            "the images have no times to find its samples by. Put a times.txt beside them, or give --fps "
            "if the IMU's times count from the first image"
        )
    if first_ns > SAME_START:
        raise InputError(
            f"--fps stamps the images from 0 s, but its samples start at {first_ns / SECOND:.3f} s. "
            "Give the images' own times in place of --fps, or the IMU's time at the first as --imu-offset"
        )


def _offset_by_arrival(imu: ImuStream, offset_ns: int) -> int:
    """How far the IMU's clock is ahead beyond `offset_ns`, by the recorder's; 0 if a delay explains it."""
    if not (delays := imu.delays()):
        return 0
    own, images = delays[0] + offset_ns, delays[1]
    is_delay = [MIN_DELAY < delay < MAX_DELAY for delay in (own, images)]
    least = MAX_DELAY if is_delay[0] == is_delay[1] or max(own, images) >= MAX_DELAY else -MIN_DELAY
    return images - own if not all(is_delay) and abs(images - own) > least else 0


def _reaches(stamps: Iterator[int], stamp_ns: int) -> bool:
    """Whether a stream runs through a stamp. Its clock may jump before that."""
    before = None
    for stamp in stamps:
        if abs(stamp - stamp_ns) <= SAME_START:
            return True
        if before is not None and before < stamp_ns < stamp < before + 10 * SAME_START:
            return True
        before = stamp
    return False


def _check_overlap(left: Stream, imu: ImuStream, first_ns: int, offset_ns: int) -> None:
    image_ns = None
    with suppress(InputError):  # reading the frames will say what is wrong with them
        image_ns = next((shot.stamp_ns for shot in left.shots()), None)
    if image_ns is None or abs(first_ns - offset_ns - image_ns) <= SAME_START:
        return
    searches = [
        lambda: _reaches((sample.stamp_ns - offset_ns for sample in imu.samples()), image_ns),
        lambda: _reaches((shot.stamp_ns for shot in left.shots()), first_ns - offset_ns),
    ]
    if not any(search() for search in searches[:: 1 if first_ns - offset_ns < image_ns else -1]):
        raise InputError(
            f"it is on another clock than the images. Its samples start at {first_ns / SECOND:.3f} s and "
            f"they at {image_ns / SECOND:.3f} s, and the two do not overlap. Give --imu-offset, the seconds "
            "by which its clock is ahead, or put the images' times on its clock in a times.txt beside them"
        )


def on_images_clock(
    left: Stream, imu: ImuStream, mounting: ImuCalibration, offset: float | None
) -> ImuStream:
    """The IMU, ahead by just the calibration's offset. `offset` is the user's seconds beyond that.

    The stamps themselves are moved, so that a measured calibration holds nothing of one recording's clocks.
    """
    first = next(imu.samples(), None)
    if first is None:
        raise InputError("it has no reading of a gyro: its rates are all NaN, or marked as not measured")
    stated_ns = nanoseconds(mounting.time_offset)
    shift_ns = 0 if offset is None else nanoseconds(offset)
    if not left.timed:
        _check_shared_start(left, first.stamp_ns - shift_ns)
    elif offset is None and (shift_ns := _offset_by_arrival(imu, stated_ns)):
        log.warning(
            "%s is stamped by another clock, %.3f s %s the camera's by the times of recording. "
            "Its stamps are moved by that, and the odometry measures the rest",
            imu.name,
            abs(shift_ns) / SECOND,
            "ahead of" if shift_ns > 0 else "behind",
        )
    else:
        _check_overlap(left, imu, first.stamp_ns, stated_ns + shift_ns)
    own_samples = imu.samples
    moved = replace(
        imu, samples=lambda: (each._replace(stamp_ns=each.stamp_ns - shift_ns) for each in own_samples())
    )
    return moved if shift_ns else imu

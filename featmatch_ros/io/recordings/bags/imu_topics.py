"""Chooses among a bag's sensor_msgs/Imu topics, and reads their samples."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.io import topic_names
from featmatch_ros.io.recordings.bags.reader import BagReader
from featmatch_ros.sensors.imu import MAX_GAP, NO_READING, ImuSample, Vector
from featmatch_ros.sensors.imu_messages import ImuMessages, acceleration
from featmatch_ros.sensors.imu_units import distance_from_gravity

log = logging.getLogger(__name__)

JUDGED_MESSAGES = 200  # from a topic's start
TIMED_MESSAGES = 10  # of which one has come without a delay

Stamped = Iterable[tuple[int, Any]]  # stamps, and messages that are None if damaged


def accelerometer_of(topic: str, topics: Iterable[str]) -> str | None:
    """RealSense and Kinect drivers may publish the gyro and the accelerometer apart."""
    twin = re.sub("gyro", "accel", topic.lower())
    return next((other for other in topics if other.lower() == twin and other != topic), None)


def imu_samples(messages: Stamped) -> Iterator[ImuSample]:
    """Messages that are damaged, or have no reading of the gyro, are left out."""
    reader = ImuMessages()
    for stamp, message in messages:
        with suppress(InputError):
            if message and (sample := reader.sample(stamp, message)):
                yield sample


def _accelerations(messages: Stamped) -> Iterator[tuple[int, Vector]]:
    return ((stamp, accel) for stamp, message in messages if message and (accel := acceleration(message)))


def united(gyro: Iterator[ImuSample], accelerometer: Stamped) -> Iterator[ImuSample]:
    """The gyro's samples, with the accelerometer's readings interpolated to their stamps."""
    readings = _accelerations(accelerometer)
    before = after = next(readings, None)
    for sample in gyro:
        while after and after[0] < sample.stamp_ns and (following := next(readings, None)):
            before, after = after, following
        if (
            not (before and after)
            or max(abs(each[0] - sample.stamp_ns) for each in (before, after)) > MAX_GAP
        ):
            yield sample._replace(accel=NO_READING)
            continue
        share = (sample.stamp_ns - before[0]) / max(1, after[0] - before[0])
        x, y, z = (before[1] + np.clip(share, 0, 1) * np.subtract(after[1], before[1])).tolist()
        yield sample._replace(accel=(x, y, z))


def _soundness(reader: BagReader, topic: str, topics: list[str]) -> tuple[bool, int]:
    """Whether a topic starts with readings of a gyro, and how near its accelerations are to gravity.

    That is 0 at best, and falls in coarse steps, so that noise does not decide.
    """
    rates = imu_samples(reader.first(topic, JUDGED_MESSAGES))
    forces = _accelerations(reader.first(accelerometer_of(topic, topics) or topic, JUDGED_MESSAGES))
    distance = distance_from_gravity(np.array([accel for _, accel in forces] or [NO_READING]))
    return any(any(each.gyro) for each in rates), -round(10 * math.log(distance))


def best_imu(
    reader: BagReader,
    choices: list[str],
    image_topic: str,
    frame_of: Callable[[str], str],
    is_linked: Callable[[str], bool],
) -> str:
    """The camera's own device's, else one whose frame TF links to it.

    A driver or a filter often publishes one sensor twice, once with gravity removed. So the sensor is
    chosen first, and then the soundest of the topics in its frame.
    """
    if len(choices) == 1:
        return choices[0]
    topics = reader.named("sensor_msgs/Imu")
    soundness = {name: _soundness(reader, name, topics) for name in choices}

    def merit(name: str) -> tuple[object, ...]:
        return (
            topic_names.closeness(name, image_topic),
            is_linked(frame_of(name)),
            soundness[name],
            accelerometer_of(name, topics) is None,
            reader.topics[name].messages,
        )

    frame = frame_of(max(choices, key=merit))
    twins = [name for name in choices if frame_of(name) == frame]
    best = max(twins, key=lambda name: (soundness[name], merit(name)))
    log.info("of %d IMU topics, using %s. Choose another with --imu", len(choices), best)
    return best


def delays(imu: Iterator[tuple[int, int]], images: Iterator[tuple[int, int]]) -> tuple[int, int] | None:
    """By how much each of two topics was recorded after its stamps; None if they never ran together.

    Each gives its times of recording and its stamps. They are compared at one moment, since a simulator's
    clock runs at its own pace.
    """
    heads = [list(islice(topic, 1)) for topic in (imu, images)]
    if not all(heads):
        return None
    start = max(head[0][0] for head in heads)
    found = []
    for head, topic in zip(heads, (imu, images), strict=True):
        later = (time - stamp for part in (head, topic) for time, stamp in part if time >= start)
        found.append(min(islice(later, TIMED_MESSAGES), default=None))
    return None if found[0] is None or found[1] is None else (found[0], found[1])

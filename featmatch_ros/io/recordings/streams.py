"""What every kind of recording comes down to: streams of stamped images, and of IMU samples."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.sensors.clock import NOMINAL_RATE, SECOND
from featmatch_ros.sensors.imu import ImuSample

NOMINAL_PERIOD_NS = SECOND / NOMINAL_RATE


class Shot(NamedTuple):
    """One image of a stream. `load` decodes it: grey or BGR at its own depth, or a depth image's samples."""

    stamp_ns: int
    load: Callable[[], np.ndarray]
    name: str = ""  # a picture's path in the recording, else its video or topic, a colon and its index
    recorded_ns: int | None = None  # the stamp that it had before the user's rate replaced it


@dataclass
class Stream:
    """The images of one camera. Each call of `shots` starts from the first."""

    name: str
    count: int  # 0 where unknown
    shots: Callable[[], Iterator[Shot]]
    timed: bool = True  # else the stamps are nominal, and streams pair up by name or position
    camera: Camera | None = None
    depth_scale: float = 0.0  # a depth image's units per metre, if the user or the sensor gives them
    frame_id: str = ""  # in the recording's TF
    has_rate: bool = True  # else nothing says how far apart the images are, and nothing per second is known
    times_problem: str = ""  # why the times that were saved with it cannot be used
    files: Sequence[Path] = ()  # of its shots, in their order, if they are picture files
    is_restamped: bool = False  # it had times, and the user's rate has replaced them
    is_topic: bool = False  # else its name is a path
    is_rectified: bool | None = None  # if its layout says
    published: Camera | None = None  # the recording's own, which the user's file replaces as its `camera`
    infos: Callable[[], Iterator[tuple[int, Camera]]] | None = None  # each camera_info's stamp and camera
    usual_depth_scale: float = 0.0  # of integers in its layout; 0 for ROS's
    is_aligned: bool = False  # the user says that this depth is in the first camera's pixels


@dataclass
class ImuStream:
    """The readings of one IMU. Each call of `samples` starts from the first."""

    name: str
    samples: Callable[[], Iterator[ImuSample]]
    frame_id: str = ""
    # The nanoseconds by which its samples and the images were recorded after their stamps, if that is known.
    delays: Callable[[], tuple[int, int] | None] = lambda: None


class Layout(NamedTuple):
    """A recording's main stream, and how to open the others that it is known to hold."""

    left: Stream
    right: Callable[[], Stream] | None = None
    depth: Callable[[], Stream] | None = None
    imu: Callable[[], ImuStream] | None = None
    others: Sequence[Callable[[], Stream]] = ()  # all further cameras, where they are numbered and not named


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts frame2 before frame10."""
    parts = re.split(r"(\d+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]

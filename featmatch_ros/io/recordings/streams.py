"""What every kind of recording comes down to: streams of stamped images that load on demand."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import Camera

NOMINAL_PERIOD_NS = 10**9 / 30  # for images that come without times


class Shot(NamedTuple):
    """`load` gives a grey image, or a depth image's samples."""

    stamp_ns: int
    load: Callable[[], np.ndarray]


@dataclass
class Stream:
    name: str
    count: int  # 0 where unknown
    shots: Callable[[], Iterator[Shot]]
    timed: bool = True  # else the stamps are nominal, and streams pair up by position
    camera: Camera | None = None
    depth_scale: float = 0.0


class Layout(NamedTuple):
    """A recording's main stream, and the others that it is known to hold."""

    left: Stream
    right: Callable[[], Stream] | None = None
    depth: Callable[[], Stream] | None = None


def natural_order(path: Path) -> list[str | int]:
    """frame2 before frame10."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name.lower()))
    ]

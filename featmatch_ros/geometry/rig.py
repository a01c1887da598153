"""A rig: any number of cameras that move together."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera

MAX_VERGENCE = math.radians(45)  # between two optical axes; with more, usual lenses share under half a view


class Head(NamedTuple):
    """One camera or a stereo pair, by their indices in the rig. Each head has tracks of its own."""

    left: int
    right: int | None = None


@dataclass(frozen=True)
class Rig:
    """The cameras' `pose`s share one frame. A camera that has no calibration is None."""

    cameras: tuple[Camera | None, ...]
    heads: tuple[Head, ...]

    @classmethod
    def of(cls, cameras: Iterable[Camera | None]) -> "Rig":
        """A camera and the next one are a stereo pair if they look the same way, or if that is not known."""
        given = tuple(cameras) or (None,)
        if not all(isinstance(camera, Camera | None) for camera in given):
            raise InputError("a camera must be a Camera; read_calibration reads them from a file")
        heads = []
        index = 0
        while index < len(given):
            is_pair = index + 1 < len(given) and _look_alike(given[index], given[index + 1])
            heads.append(Head(index, index + 1 if is_pair else None))
            index += 1 + is_pair
        return cls(given, tuple(heads))

    @classmethod
    def of_heads(cls, heads: Iterable[Sequence[Camera | None]]) -> "Rig":
        """From each head's one or two cameras."""
        cameras: list[Camera | None] = []
        indices = []
        for head in heads:
            indices.append(Head(*range(len(cameras), len(cameras) + len(head))))
            cameras += head
        return cls(tuple(cameras), tuple(indices))

    def cameras_of(self, head: Head) -> tuple[Camera | None, Camera | None]:
        """The head's left and right camera."""
        return self.cameras[head.left], None if head.right is None else self.cameras[head.right]


def _look_alike(first: Camera | None, second: Camera | None) -> bool:
    if first is None or second is None:
        return True
    return bool(first.pose[:3, 2] @ second.pose[:3, 2] > math.cos(MAX_VERGENCE))

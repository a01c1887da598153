"""What a rig's sensors have delivered for one moment."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.rig import Head
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.sensors.imu import ImuSample

T = TypeVar("T")


class HeadImages(NamedTuple):
    """One head's part of a frame."""

    left: ImageLike
    right: ImageLike | None = None
    depth: np.ndarray | None = None
    mask: np.ndarray | None = None


class Frame(NamedTuple):
    """Each sequence has an entry for each camera. One that is None, or is left off the end, is missing."""

    stamp_ns: int | None  # None stands for 1/30 s after the last
    images: Sequence[ImageLike | None]
    depths: Sequence[np.ndarray | None] = ()  # [H, W] metres, registered to the image
    masks: Sequence[np.ndarray | None] = ()  # [H, W]: 0 where nothing is to be tracked
    imu: Sequence[ImuSample] = ()  # since the frame before, up to the first at or after this one
    names: Sequence[str] = ()  # of the images in their recording
    cameras: Sequence[Camera | None] = ()  # all the rig's, if they are not those that it started with

    def of_head(self, head: Head) -> HeadImages | None:
        """None if the head's left image is missing."""
        left = _entry(self.images, head.left)
        if left is None:
            return None
        right = _entry(self.images, head.right)
        return HeadImages(left, right, _entry(self.depths, head.left), _entry(self.masks, head.left))


def _entry(entries: Sequence[T | None], index: int | None) -> T | None:
    return entries[index] if index is not None and index < len(entries) else None

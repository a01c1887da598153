"""Checks and converts a frame's images, before anything in the tracker has changed."""

from collections.abc import Callable
from typing import NamedTuple, TypeGuard

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.runtime.driver.foreign import adopted
from featmatch_ros.sensors.colour import grey_on_host
from featmatch_ros.sensors.depth import check_depth
from featmatch_ros.sensors.device_image import DeviceImage, Grey
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.sensors.grey import GreyConverter, Range
from featmatch_ros.sensors.image_like import ImageLike
from featmatch_ros.settings import check_image_size


class Images(NamedTuple):
    """One head's images in the tracker's own form, which it will not refuse."""

    left: Grey
    right: Grey | None
    depth: np.ndarray | None  # metres
    mask: np.ndarray | None  # uint8: 0 where nothing is tracked, and 1 elsewhere
    ranges: tuple[dict[str, Range], ...]  # of the left and the right stream's deep images, after these


def check_mask(mask: np.ndarray, image: Grey) -> None:
    """Refuse a mask that cannot belong to the `image`."""
    if not isinstance(mask, np.ndarray) or mask.ndim != 2 or mask.dtype.kind not in "biu":
        raise InputError("a mask must be an array [H, W] of booleans or integers, 0 where nothing is tracked")
    if mask.shape != image.shape:
        raise InputError(
            f"the mask is {mask.shape[1]}x{mask.shape[0]}, but the image is {image.shape[1]}x{image.shape[0]}"
        )


def _size_of(camera: Camera | None) -> tuple[int, int] | None:
    return (camera.width, camera.height) if camera else None


def _is_plain(image: ImageLike) -> TypeGuard[np.ndarray]:
    """Whether it is 8-bit grey already."""
    return type(image) is np.ndarray and image.dtype.char == "B" and image.ndim == 2 and image.size > 0


class Inputs:
    """Follows one stream. `fixed_mask` is the option `mask`, which holds for every frame.

    An image in GPU memory stays there if the tracker `can_read` it.
    """

    def __init__(
        self, bit_depth: int, fixed_mask: np.ndarray | None, can_read: Callable[[DeviceImage], bool]
    ) -> None:
        self._can_read = can_read
        self._bit_depth = bit_depth
        self._fixed_mask = fixed_mask
        self._ranges: tuple[dict[str, Range], ...] = {}, {}

    def _grey(self, image: ImageLike, camera: Camera | None, ranges: dict[str, Range]) -> Grey:
        grey: Grey
        if _is_plain(image):
            grey = image
            check_image_size(grey.shape[1], grey.shape[0])
        elif isinstance(image := adopted(image), DeviceImage) and self._can_read(image):
            grey = image
        else:
            converter = GreyConverter(self._bit_depth)
            converter.ranges = ranges
            grey = grey_on_host(converter.pixels(image, _size_of(camera)))
        if camera:
            camera.require_size(grey.shape[1], grey.shape[0])
        return grey

    def checked(self, given: HeadImages, camera: Camera | None, right_camera: Camera | None) -> Images:
        """The caller's arrays in the tracker's own form, or an error that says what does not fit."""
        ranges = self._ranges[0].copy(), self._ranges[1].copy()
        left = self._grey(given.left, camera, ranges[0])
        right = None if given.right is None else self._grey(given.right, right_camera, ranges[1])
        if given.depth is not None:
            check_depth(given.depth, left)
        mask = self._fixed_mask
        if mask is not None:
            check_mask(mask, left)
        if given.mask is not None:
            check_mask(given.mask, left)
            allowed = (given.mask != 0).view(np.uint8)
            mask = allowed if mask is None else allowed & mask
        return Images(left, right, given.depth, mask, ranges)

    def accept(self, images: Images) -> None:
        """Make these the stream's latest. Until then, checking them has changed nothing."""
        self._ranges = images.ranges

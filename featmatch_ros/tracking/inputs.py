"""Checks and converts a frame's images, before anything in the tracker has changed."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.sensors.colour import Pixels, grey_on_host
from featmatch_ros.sensors.depth import check_depth
from featmatch_ros.sensors.grey import GreyConverter
from featmatch_ros.sensors.image_like import ImageLike


class Images(NamedTuple):
    """One frame's."""

    left: Pixels
    right: Pixels | None
    depth: np.ndarray | None  # metres
    mask: np.ndarray | None  # uint8: 0 where nothing is tracked, and 1 elsewhere


def check_mask(mask: np.ndarray, image: Pixels) -> None:
    """Refuse a mask that cannot belong to the `image`."""
    if not isinstance(mask, np.ndarray) or mask.ndim != 2 or mask.dtype.kind not in "biu":
        raise InputError("a mask must be an array [H, W] of booleans or integers, 0 where nothing is tracked")
    if mask.shape != image.shape:
        raise InputError(
            f"the mask is {mask.shape[1]}x{mask.shape[0]}, but the image is {image.shape[1]}x{image.shape[0]}"
        )


def _size_of(camera: Camera | None) -> tuple[int, int] | None:
    return (camera.width, camera.height) if camera else None


class Inputs:
    """Follows one stream. `fixed_mask` is the option `mask`, which holds for every frame.

    Images come out grey, but `on_gpu` 8-bit colour is left for the GPU to convert.
    """

    def __init__(self, bit_depth: int, fixed_mask: np.ndarray | None, on_gpu: bool) -> None:
        self._on_gpu = on_gpu
        self.converters = GreyConverter(bit_depth), GreyConverter(bit_depth)  # left, right
        self._fixed_mask = fixed_mask

    def _pixels(self, converter: GreyConverter, image: ImageLike, camera: Camera | None) -> Pixels:
        pixels = converter.pixels(image, _size_of(camera))
        if camera:
            camera.require_size(pixels.shape[1], pixels.shape[0])
        return pixels if self._on_gpu else grey_on_host(pixels)

    def checked(
        self,
        cameras: tuple[Camera | None, Camera | None],
        image: ImageLike,
        right: ImageLike | None = None,
        depth: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> Images:
        """The caller's arrays in the tracker's own form, or an error that says what does not fit."""
        left = self._pixels(self.converters[0], image, cameras[0])
        right = None if right is None else self._pixels(self.converters[1], right, cameras[1])
        if depth is not None:
            check_depth(depth, left)
        if mask is None:
            return Images(left, right, depth, self._fixed_mask)
        check_mask(mask, left)
        allowed = (mask != 0).view(np.uint8)
        if self._fixed_mask is not None:
            check_mask(self._fixed_mask, left)
            allowed &= self._fixed_mask
        return Images(left, right, depth, allowed)

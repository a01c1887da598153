"""Checks and converts a frame's images, before anything in the tracker has changed."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.grey import GreyConverter
from featmatch_ros.frontend.image_like import ImageLike, as_array
from featmatch_ros.frontend.tracking.depth import check_depth


class Images(NamedTuple):
    """One frame's."""

    grey: np.ndarray
    right: np.ndarray | None
    depth: np.ndarray | None  # metres
    mask: np.ndarray | None  # uint8: 0 where nothing is tracked, and 1 elsewhere


def check_mask(mask: np.ndarray, image: np.ndarray) -> None:
    """Refuse a mask that cannot belong to the grey `image`."""
    if not isinstance(mask, np.ndarray) or mask.ndim != 2 or mask.dtype.kind not in "biu":
        raise InputError("a mask must be an array [H, W] of booleans or integers, 0 where nothing is tracked")
    if mask.shape != image.shape:
        raise InputError(
            f"the mask is {mask.shape[1]}x{mask.shape[0]}, but the image is {image.shape[1]}x{image.shape[0]}"
        )


def _size_of(camera: Camera | None) -> tuple[int, int] | None:
    return (camera.width, camera.height) if camera else None


class Inputs:
    """Follows one stream. `fixed_mask` is the option `mask`, which holds for every frame."""

    def __init__(self, bit_depth: int, fixed_mask: np.ndarray | None) -> None:
        self._to_grey = GreyConverter(bit_depth)
        self._right_to_grey = GreyConverter(bit_depth)
        self._fixed_mask = fixed_mask

    def checked(
        self,
        cameras: tuple[Camera | None, Camera | None],
        image: ImageLike,
        right: ImageLike | None = None,
        depth: np.ndarray | None = None,
        mask: np.ndarray | None = None,
    ) -> Images:
        """The caller's arrays in the tracker's own form, or an error that says what does not fit."""
        grey = self._to_grey(as_array(image, _size_of(cameras[0])))
        right = None if right is None else self._right_to_grey(as_array(right, _size_of(cameras[1])))
        for camera, given in zip(cameras, (grey, right), strict=True):
            if camera and given is not None:
                camera.require_size(given.shape[1], given.shape[0])
        if depth is not None:
            check_depth(depth, grey)
        if mask is None:
            return Images(grey, right, depth, self._fixed_mask)
        check_mask(mask, grey)
        allowed = (mask != 0).view(np.uint8)
        if self._fixed_mask is not None:
            check_mask(self._fixed_mask, grey)
            allowed &= self._fixed_mask
        return Images(grey, right, depth, allowed)

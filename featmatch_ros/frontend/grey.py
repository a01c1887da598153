"""Any NumPy image -> the 8-bit grey image that the networks see."""

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.settings import check_image_size

BIT_DEPTHS = (8, 10, 12, 14, 16)


def _eight_bits(image: np.ndarray) -> np.ndarray:
    if image.dtype.kind == "f":
        peak = float(image.max())
        if not (image.min() >= 0 and peak <= 255):
            raise InputError("a floating-point image must lie in 0..1 or 0..255, with no NaN")
        return np.rint(image * (255 if peak <= 1 else 1)).astype(np.uint8)
    # Cameras put 10 to 14 bits in 16 without saying so; scaled as 16 they would be nearly black.
    bits = next(bits for bits in BIT_DEPTHS if int(image.max()) < 1 << bits)
    return cv2.convertScaleAbs(image.astype(np.uint16, copy=False), alpha=255 / ((1 << bits) - 1))


def to_grey(image: np.ndarray) -> np.ndarray:
    """[H, W], or [H, W, 1, 3 or 4] in OpenCV's BGR order; uint8, uint16 or float."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, not {type(image).__name__}")
    if not image.size or image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"an image must have shape [H, W] or [H, W, 1, 3 or 4], not {image.shape}")
    check_image_size(image.shape[1], image.shape[0])
    if image.dtype != np.uint8:
        if image.dtype.kind != "f" and image.dtype.str[1:] != "u2":
            raise InputError(f"an image must be uint8, uint16 or float, not {image.dtype}")
        image = _eight_bits(image[..., :3] if image.ndim == 3 else image)
    if image.ndim == 3:
        return image[..., 0] if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return image


def is_flat(grey: np.ndarray) -> bool:
    """No texture at all. A few pixels settle it for nearly every frame."""
    few = [grey.item(grey.size * n // 7) for n in range(7)]
    return max(few) - min(few) <= 1 and int(grey.max()) - int(grey.min()) <= 1

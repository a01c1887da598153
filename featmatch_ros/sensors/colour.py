"""8-bit colour and Bayer images, whose conversion to grey is left to the pipeline."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TypeAlias

import cv2
import numpy as np


class Layout(IntEnum):
    """What an image's samples are. gpu/kernels/image.cu has the same numbers."""

    GREY = 0
    BGR = 1  # with or without alpha
    RGB = 2
    RGGB = 3  # a Bayer mosaic, by its first 2x2 samples
    GRBG = 4
    GBRG = 5
    BGGR = 6


# OpenCV names a mosaic by its second row.
TO_GREY = {
    Layout.BGR: cv2.COLOR_BGR2GRAY,
    Layout.RGB: cv2.COLOR_RGB2GRAY,
    Layout.RGGB: cv2.COLOR_BayerBG2GRAY,
    Layout.GRBG: cv2.COLOR_BayerGB2GRAY,
    Layout.GBRG: cv2.COLOR_BayerGR2GRAY,
    Layout.BGGR: cv2.COLOR_BayerRG2GRAY,
}


@dataclass(frozen=True)
class Colour:
    """`samples` are [H, W, 3 or 4], or a mosaic [H, W] of at least 3x3."""

    samples: np.ndarray
    layout: Layout

    @property
    def shape(self) -> tuple[int, ...]:
        """The grey image's."""
        return self.samples.shape[:2]


Pixels: TypeAlias = np.ndarray | Colour  # an array is grey


def grey_on_host(pixels: Pixels) -> np.ndarray:
    """[H, W]. The GPU's conversion is within a grey level of it."""
    if isinstance(pixels, Colour):
        return cv2.cvtColor(pixels.samples, TO_GREY[pixels.layout])
    return pixels

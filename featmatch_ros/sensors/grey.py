"""Any image -> the 8-bit grey image that the networks see."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.sensors.colour import Colour, Layout, Pixels, grey_on_host
from featmatch_ros.sensors.image_like import ImageLike, as_array
from featmatch_ros.settings import check_image_size

BIT_DEPTHS = (8, 10, 12, 14, 16)
TAIL = 0.01  # of the pixels at each end, which are too few to set the range: hot pixels and glints
NARROW = 1 / 8  # of a bit depth's range; an image that spans less, as a thermal one does, is stretched
UNDERUSED = 1 / 4  # of a stream's range; it narrows while its images span less
GLIDE = 0.02  # of the way to the new range, per frame
Range = tuple[float, float]  # the values that become black and white


def to_one_channel(image: ImageLike) -> np.ndarray:
    """[H, W], or [H, W, 1, 3 or 4] in OpenCV's BGR order -> [H, W] of uint8, uint16 or float32."""
    image = as_array(image)
    if not image.size or image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"an image must have shape [H, W] or [H, W, 1, 3 or 4], not {image.shape}")
    check_image_size(image.shape[1], image.shape[0])
    if image.dtype.kind == "f":
        colours = image[..., :3] if image.ndim == 3 else image
        if not (colours.min() >= 0 and colours.max() <= 255):
            raise InputError("a floating-point image must lie in 0..1 or 0..255, with no NaN")
        image = colours.astype(np.float32, copy=False)
    elif image.dtype.str[1:] == "u2":
        image = image.astype(np.uint16, copy=False)
    elif image.dtype != np.uint8:
        raise InputError(f"an image must be uint8, uint16 or float, not {image.dtype}")
    if image.ndim == 3:
        return image[..., 0] if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return image


def _occupied(image: np.ndarray) -> Range:
    """The values between which nearly all pixels lie, from about 10,000 of them."""
    step = max(1, math.isqrt(image.size // 10_000))
    samples = np.sort(image[::step, ::step], axis=None)
    tail = int(TAIL * len(samples))
    return float(samples[tail]), float(samples[-1 - tail])


def _own_range(occupied: Range, is_float: bool) -> Range:
    """Of an image on its own. Cameras put 10 to 14 bits in 16 without saying so."""
    low, high = occupied
    if is_float:
        return 0, 1 if high < 2 else 255
    top = next((1 << bits) - 1 for bits in BIT_DEPTHS if high < 1 << bits)
    if top == 255 or not 0 < high - low < NARROW * top:
        return 0, top
    middle = (low + high) / 2
    half = max(0.75 * (high - low), 127.5)  # with a margin, and never more than a grey level per count
    return middle - half, middle + half


def _steady_range(last: Range, occupied: Range, own: Range) -> Range:
    """A stream's next range: it gives way as far as it must, and narrows only slowly."""
    (black, white), (low, high) = last, occupied
    span = white - black
    if low < black - span or high > white + span:
        return own
    if 0 < high - low < UNDERUSED * span:
        black += GLIDE * (own[0] - black)
        white += GLIDE * (own[1] - white)
    return min(black, low), max(white, high)


class GreyConverter:
    """Converts one stream's images, with a range that does not flicker from frame to frame.

    `bit_depth` fixes the range of uint16 images; 0 leaves it to their values.
    """

    def __init__(self, bit_depth: int = 0) -> None:
        self._bit_depth = bit_depth
        self.ranges: dict[str, Range] = {}  # by the kind of sample

    def __call__(self, image: ImageLike) -> np.ndarray:
        """Whatever `to_one_channel` takes -> uint8 [H, W]."""
        image = to_one_channel(image)
        if image.dtype == np.uint8:
            return image
        black, white = self._range(image)
        gain = 255 / (white - black)
        return np.asarray(cv2.addWeighted(image, gain, image, 0, -gain * black, dtype=cv2.CV_8U))

    def pixels(self, image: ImageLike, stored_size: tuple[int, int] | None = None) -> Pixels:
        """The same, but 8-bit colour is left for the pipeline to convert. `stored_size` is `as_array`'s."""
        if isinstance(image, Colour):
            return image
        image = as_array(image, stored_size)
        # Samples that are not in order within a row take NumPy far longer to copy than OpenCV to convert.
        if (
            image.dtype == np.uint8
            and image.shape[2:] in ((3,), (4,))
            and image.size
            and image[0].flags.c_contiguous
        ):
            check_image_size(image.shape[1], image.shape[0])
            return Colour(image, Layout.BGR)
        return self(image)

    def _range(self, image: np.ndarray) -> Range:
        kind = image.dtype.kind
        if self._bit_depth and kind == "u":
            return 0, (1 << self._bit_depth) - 1
        occupied = _occupied(image)
        own = _own_range(occupied, kind == "f")
        last = self.ranges.get(kind)
        self.ranges[kind] = _steady_range(last, occupied, own) if last else own
        return self.ranges[kind]


@contextmanager
def undone_if_refused(*converters: GreyConverter) -> Iterator[None]:
    """If the block raises an error, its images leave the streams' ranges as they were."""
    before = [converter.ranges.copy() for converter in converters]
    try:
        yield
    except InputError:
        for converter, ranges in zip(converters, before, strict=True):
            converter.ranges = ranges
        raise


def to_grey(image: ImageLike, bit_depth: int = 0) -> np.ndarray:
    """One image on its own -> uint8 [H, W]."""
    return GreyConverter(bit_depth)(image)


def is_flat(grey: Pixels) -> bool:
    """No texture at all. A few pixels settle it for nearly every frame."""
    if isinstance(grey, Colour):
        top = grey.shape[0] // 4 * 2  # even, as a mosaic needs
        strip = Colour(grey.samples[max(0, top - 2) : top + 2], grey.layout)
        return is_flat(grey_on_host(strip)) and is_flat(grey_on_host(grey))
    few = [grey.item(grey.size * n // 7) for n in range(7)]
    return max(few) - min(few) <= 1 and int(grey.max()) - int(grey.min()) <= 1


def is_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Bit for bit. Images that differ mostly do so in any one row, which is quick to compare."""
    middle = slice(len(first) // 2, len(first) // 2 + 1)
    return first[middle].tobytes() == second[middle].tobytes() and np.array_equal(first, second)

"""Shi-Tomasi corners, as seeds where the extractor's keypoints are few or none, and whether to trust them."""

import math

import cv2
import numpy as np

from featmatch_ros.tracking.config import SeedTuning
from featmatch_ros.tracking.state import Picture

MARGIN = 2  # half-size pixels at the image's edge, whose gradients are the padding's
PARTS = 4, 3  # columns and rows, in any of which an image may show more than noise
MIN_SIDE = 100  # pixels; a smaller image's parts are too small to tell
MIN_LEVEL = 12  # the same for a level of its pyramid
MIDDLE = 64  # half-size pixels; over fewer, noise finds its like by chance
SHADING = 9, 9  # half-size pixels, over which the mean is no detail


def best_corners(picture: Picture, cell: float, min_strength: float) -> np.ndarray:
    """The strongest corner [N, 2] of each square of side `cell` that has one, strongest first.

    Strength is the smaller eigenvalue of the structure tensor, in OpenCV's units. It is taken at half
    size, which is four times quicker and favours corners that outlast blur.
    """
    strength = cv2.cornerMinEigenVal(picture.shrunk(1), 3)
    height, width = strength.shape
    side = max(2, round(cell / 2))
    rows, columns = -(-height // side), -(-width // side)
    padded = np.zeros((rows * side, columns * side), np.float32)
    inner = np.s_[MARGIN : height - MARGIN, MARGIN : width - MARGIN]
    padded[inner] = strength[inner]

    cells = padded.reshape(rows, side, columns, side).transpose(0, 2, 1, 3).reshape(rows * columns, -1)
    places = cells.argmax(1)
    peaks = cells[np.arange(len(cells)), places]
    order = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks > min_strength)]
    row, column = np.divmod(order, columns)
    down, across = np.divmod(places[order], side)
    return 2 * np.column_stack([column * side + across, row * side + down]).astype(np.float32)


def has_texture(picture: Picture, tuning: SeedTuning) -> bool:
    """Whether any corner of the image is strong enough to be tracked."""
    return bool(len(best_corners(picture, min(picture.size), tuning.min_corner)))


def looks_like_noise(grey: np.ndarray, earlier: np.ndarray | None, tuning: SeedTuning) -> bool:
    """Whether every part of the image loses its detail as it shrinks, which a scene does not.

    Noise that a camera has smoothed loses it only at smaller sizes, as gravel or tiles do. Those last,
    though. So there it takes an `earlier` image too, in which that detail is not found.
    """
    if min(grey.shape) < MIN_SIDE:
        return False
    level = half = cv2.pyrDown(grey.astype(np.float32))
    most = _detail(half)
    for step in range(1 if earlier is None else int(math.log2(min(half.shape) / MIN_LEVEL))):
        level = cv2.pyrDown(level)
        detail = _detail(level)
        if (detail <= tuning.noise_detail * most).all():
            return earlier is None or step == 0 or _likeness(half, earlier) < tuning.noise_likeness
        most = np.maximum(most, detail)
    return False


def _detail(level: np.ndarray) -> np.ndarray:
    """The mean absolute Laplacian in each of the PARTS."""
    return np.asarray(cv2.resize(np.abs(cv2.Laplacian(level, -1)), PARTS, interpolation=cv2.INTER_AREA))


def _likeness(half: np.ndarray, earlier: np.ndarray) -> float:
    """The best correlation of a halved image's middle with any place in the `earlier` one, less shading."""
    now, then = (each - cv2.blur(each, SHADING) for each in (half, cv2.pyrDown(earlier.astype(np.float32))))
    height, width = now.shape
    side = min(height // 2, width // 2, MIDDLE)
    middle = now[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    return float(cv2.matchTemplate(then, middle, cv2.TM_CCORR_NORMED).max())

"""Keypoint selection on the host. `gpu/kernels/selection.cu` does the same on the GPU."""

import cv2
import numpy as np

from featmatch_ros.models.extractors.base import Detection, Refinement

RECOVERY_ROUNDS = 2


def _suppress_non_maxima(scores: np.ndarray, radius: int, threshold: float) -> np.ndarray:
    """Local maxima, then twice more among what they have not suppressed."""
    window = np.ones((2 * radius + 1,) * 2, np.uint8)
    peaks = (scores > threshold) & (scores == cv2.dilate(scores, window))
    for _ in range(RECOVERY_ROUNDS):
        rest = scores * (cv2.dilate(peaks.view(np.uint8), window) == 0)
        peaks |= (rest > threshold) & (rest == cv2.dilate(rest, window))
    return peaks


def _subpixel_offsets(scores: np.ndarray, x: np.ndarray, y: np.ndarray, refinement: Refinement) -> np.ndarray:
    """[N, 2]: from each peak to the weighted mean of the 5x5 pixels around it, as far as they exist."""
    dy, dx = np.mgrid[-2:3, -2:3].reshape(2, -1)
    height, width = scores.shape
    rows = y[:, None] + dy
    columns = x[:, None] + dx
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    weights = scores[rows.clip(0, height - 1), columns.clip(0, width - 1)]
    if refinement == Refinement.SOFT_ARGMAX:
        weights = np.exp(weights * 10)
    weights = np.where(inside, weights, 0)
    return np.asarray(weights @ np.stack([dx, dy], 1) / weights.sum(1, keepdims=True))


def unmasked(mask: np.ndarray, x: np.ndarray, y: np.ndarray, width: int, height: int) -> np.ndarray:
    """Which pixels of a width x height image the mask, of any size, leaves open."""
    rows, columns = mask.shape
    return np.asarray(mask[(2 * y + 1) * rows // (2 * height), (2 * x + 1) * columns // (2 * width)] != 0)


def select(
    scores: np.ndarray,
    size: tuple[int, int],
    detection: Detection,
    threshold: float,
    limit: int,
    mask: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The best keypoints [N, 2] and their scores, from the score map of an image of `size`."""
    border = detection.border
    height, width = scores.shape
    peaks = _suppress_non_maxima(scores, detection.radius, threshold)
    peaks = peaks[border : height - border, border : width - border]
    y, x = np.divmod(np.flatnonzero(peaks), peaks.shape[1])
    x, y = x + border, y + border
    if mask is not None:
        keep = unmasked(mask, x, y, *size)
        x, y = x[keep], y[keep]
    best = np.argsort(-scores[y, x], kind="stable")[:limit]
    x, y = x[best], y[best]
    keypoints = np.stack([x, y], 1).astype(np.float32)
    if detection.refinement != Refinement.NONE:
        keypoints += _subpixel_offsets(scores, x, y, detection.refinement)
    return keypoints, scores[y, x]

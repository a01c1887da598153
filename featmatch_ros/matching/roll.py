"""Matching at any roll. Descriptors bear about 30 degrees, so one image is turned until the two agree.

A roll is in degrees, from x towards y, and takes directions in image 0 to those in image 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import cv2
import numpy as np

from featmatch_ros.matching.features import Features
from featmatch_ros.matching.matches import Matches

T = TypeVar("T")


@dataclass(frozen=True)
class RollTuning:
    """Only confident matches count. Unrelated images get up to 2% of their keypoints as such."""

    confident_score: float = 0.5
    min_confident: int = 20  # for a roll to be the right one,
    min_confident_share: float = 0.06  # and this share of the keypoints
    min_to_measure: int = 8  # matches that show how much roll is left
    max_left: float = 22.0  # degrees; more are worth another try
    gain: float = 2.0  # times the upright pair's matches, which a roll needs if no try was convincing
    edge: int = 4  # pixels along a turned image's edges that get no keypoints


class Turn:
    """Turns an image of this (width, height) about its centre, and maps what is found there back.

    The result has the size of the nearest quarter turn, so that a GPU meets only two sizes.
    """

    def __init__(self, size: tuple[int, int], degrees: float, tuning: RollTuning = RollTuning()) -> None:
        self._size = size
        self._turned_size = size[::-1] if round(degrees / 90) % 2 else size
        self._edge = tuning.edge if degrees % 90 else 0
        centre, turned_centre = (np.array([size, self._turned_size]) - 1) / 2
        self._matrix = cv2.getRotationMatrix2D(tuple(centre), -degrees, 1)
        self._matrix[:, 2] += turned_centre - centre

    def image(self, grey: np.ndarray) -> np.ndarray:
        """The turned image, uint8 [H, W]. Quarter turns are exact."""
        return cv2.warpAffine(
            grey, self._matrix, self._turned_size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )

    def mask(self, mask: np.ndarray | None) -> np.ndarray:
        """The turned mask, which is also 0 where the turned image shows nothing of the source."""
        allowed = np.zeros(self._size[::-1], np.uint8)
        inner = tuple(slice(self._edge, side - self._edge) for side in allowed.shape)
        allowed[inner] = 1 if mask is None else mask[inner]
        return cv2.warpAffine(allowed, self._matrix, self._turned_size, flags=cv2.INTER_NEAREST)

    def _points_back(self, points: np.ndarray) -> np.ndarray:
        back = (points - self._matrix[:, 2]) @ self._matrix[:, :2]
        return np.asarray(back.clip(0, np.array(self._size) - 1), np.float32)

    def _features_back(self, features: Features) -> Features:
        width, height = self._size
        return replace(features, width=width, height=height, keypoints=self._points_back(features.keypoints))

    def back(self, matches: Matches, side: int) -> Matches:
        """Matches whose image `side` was the turned one, in the source's pixels."""
        if side == 0:
            assert matches.features0 is not None
            return replace(matches, features0=self._features_back(matches.features0))
        refined = None if matches.refined is None else self._points_back(matches.refined)
        return replace(matches, features1=self._features_back(matches.features1), refined=refined)


def confident_count(matches: Matches, tuning: RollTuning = RollTuning()) -> int:
    """How many matches the matcher holds likelier than all others of their keypoints together."""
    return int(np.count_nonzero(matches.scores > tuning.confident_score))


def _measured_roll(matches: Matches, tuning: RollTuning) -> float:
    """The mean turn of lines between confident matches. Long lines weigh more."""
    rows = np.flatnonzero(matches.scores > tuning.confident_score)
    first, second = (points[rows].view(np.complex64) for points in (matches.points0, matches.points1))
    half = len(rows) // 2
    turns = (second[half : 2 * half] - second[:half]) * (first[half : 2 * half] - first[:half]).conj()
    return float(np.angle(turns.sum(), deg=True))


def at_best_roll(attempt: Callable[[float], tuple[Matches, T]], tuning: RollTuning = RollTuning()) -> T:
    """The result of the best `attempt`, which undoes a roll and gives its matches in the sources' pixels.

    An upright pair that matches takes one attempt. Otherwise the quarter turns follow until one is
    convincing, each with a second attempt at the roll that its matches show. The upright result stands
    unless another is clearly better.
    """
    tried: list[tuple[int, T]] = []
    for quarter in (0, 180, 90, 270):
        matches, result = attempt(quarter)
        keypoints = min(len(matches.keypoints0), len(matches.keypoints1))
        count = confident_count(matches, tuning)
        tried.append((count, result))
        if count >= tuning.min_to_measure:
            roll = _measured_roll(matches, tuning)
            if abs((roll - quarter + 180) % 360 - 180) > tuning.max_left:
                matches, result = attempt(roll)
                tried.append((confident_count(matches, tuning), result))
        most, best = max(tried, key=lambda each: each[0])
        if most >= max(tuning.min_confident, tuning.min_confident_share * keypoints):
            return best
        if keypoints < tuning.min_confident:
            break
    upright_count, upright = tried[0]
    return best if most >= max(tuning.min_confident, tuning.gain * upright_count) else upright

"""Where points lie in an image, how far apart tracks are to be, and which is nearest."""

import math

import cv2
import numpy as np

from featmatch_ros.tracking.config import SeedTuning

EXACT_KD_TREE = {"algorithm": 4}  # FLANN_INDEX_KDTREE_SINGLE


def inside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which points lie at least a pixel inside an image of this width and height."""
    x, y = points.T
    width, height = size
    return np.asarray((x >= 1) & (y >= 1) & (x <= width - 2) & (y <= height - 2))


def cell_side(size: tuple[int, int], budget: int) -> float:
    """In pixels, of the square that each track has to itself when they are spread evenly."""
    return math.sqrt(size[0] * size[1] / budget)


def seed_spacing(size: tuple[int, int], budget: int, tuning: SeedTuning) -> float:
    """Pixels between a new track and any other."""
    return min(tuning.spacing, tuning.max_spacing * cell_side(size, budget))


def nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each point [N, 2], the index of the nearest of the others."""
    tree = cv2.flann_Index(np.ascontiguousarray(others, np.float32), EXACT_KD_TREE)  # type: ignore[attr-defined]
    indices, _ = tree.knnSearch(np.ascontiguousarray(points, np.float32), 1, params={})
    return np.asarray(indices[:, 0])

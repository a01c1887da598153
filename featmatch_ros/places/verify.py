"""Decides whether the matches of two images show one place."""

from dataclasses import dataclass

import cv2
import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.matching.matches import Matches


@dataclass(frozen=True)
class VerificationTuning:
    """Unrelated images get a few dozen matches, of which half fit some geometry, but few are confident."""

    threshold: float = 0.004  # of the longer side: wide, since the lens's distortion is not known
    confident_score: float = 0.5  # the matcher holds the match likelier than all others together
    min_confident: int = 20  # inliers; about three times the points that any fundamental matrix fits
    min_confident_share: float = 0.03  # of the keypoints, since chance matches grow with them
    iterations: int = 500
    enough: int = 64  # matches for fitting a matrix; of more, every nth is taken


def _inliers(matches: Matches, confident: np.ndarray, tuning: VerificationTuning) -> np.ndarray:
    """Those of a fundamental matrix, or of a homography where no parallax determines one.

    RANSAC draws from the `confident` matches, which it needs few draws for. The matrix is then fitted again
    to those that follow it.
    """
    a = matches.points0
    b = matches.points1
    threshold = tuning.threshold * max(matches.features1.width, matches.features1.height)
    some = np.flatnonzero(confident)
    some = some[:: max(len(some) // tuning.enough, 1)]
    matrix, follow = cv2.findFundamentalMat(
        a[some], b[some], cv2.FM_RANSAC, threshold, 0.99, tuning.iterations
    )
    if matrix is None:
        matrix, on_plane = cv2.findHomography(a, b, cv2.RANSAC, threshold, maxIters=tuning.iterations)
        return np.zeros(len(a), bool) if matrix is None else np.asarray(on_plane.ravel() > 0)
    some = some[follow.ravel() > 0]
    refitted, _ = cv2.findFundamentalMat(a[some], b[some], cv2.FM_8POINT)
    is_refitted = refitted is not None and len(some) > 8
    return _follow(refitted if is_refitted else matrix, a, b, threshold)


def _follow(matrix: np.ndarray, a: np.ndarray, b: np.ndarray, threshold: float) -> np.ndarray:
    """Which matches lie on their epipolar lines in both images."""
    from_a = rays(a) @ matrix.T
    from_b = rays(b) @ matrix
    products = from_a[:, 0] * b[:, 0] + from_a[:, 1] * b[:, 1] + from_a[:, 2]
    square_norms = np.minimum(from_a[:, 0] ** 2 + from_a[:, 1] ** 2, from_b[:, 0] ** 2 + from_b[:, 1] ** 2)
    return np.asarray(products**2 < threshold**2 * square_norms)


def verified(matches: Matches, tuning: VerificationTuning = VerificationTuning()) -> Matches | None:
    """The matches that follow one rigid motion, or None if too few of those are confident."""
    keypoint_count = min(len(matches.keypoints0), len(matches.keypoints1))
    needed = max(tuning.min_confident, tuning.min_confident_share * keypoint_count)
    confident = matches.scores > tuning.confident_score
    if np.count_nonzero(confident) < needed:
        return None
    inliers = _inliers(matches, confident, tuning)
    if np.count_nonzero(confident & inliers) < needed:
        return None
    return matches.select(inliers)

"""Decides whether the matches of two images show one place."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from featmatch_ros.frontend.results import Matches


@dataclass(frozen=True)
class VerificationTuning:
    """Unrelated images get a few dozen matches, of which half fit some geometry, but few are confident."""

    threshold: float = 0.004  # of the longer side: wide, since the lens's distortion is not known
    confident_score: float = 0.5  # the matcher holds the match likelier than all others together
    min_confident: int = 20  # inliers; about three times the points that any fundamental matrix fits
    min_confident_share: float = 0.03  # of the keypoints, since chance matches grow with them
    iterations: int = 500


def _inliers(matches: Matches, tuning: VerificationTuning) -> np.ndarray:
    """Those of a fundamental matrix, or of a homography where no parallax determines one."""
    points = matches.points0, matches.points1
    threshold = tuning.threshold * max(matches.features1.width, matches.features1.height)
    matrix, inliers = cv2.findFundamentalMat(*points, cv2.USAC_FAST, threshold, 0.99, tuning.iterations)
    if matrix is None:
        matrix, inliers = cv2.findHomography(*points, cv2.RANSAC, threshold, maxIters=tuning.iterations)
    if matrix is None:
        return np.zeros(len(matches), bool)
    return np.asarray(inliers.ravel() > 0)


def verified(matches: Matches, tuning: VerificationTuning = VerificationTuning()) -> Matches | None:
    """The matches that follow one rigid motion, or None if too few of those are confident."""
    keypoint_count = min(len(matches.keypoints0), len(matches.keypoints1))
    needed = max(tuning.min_confident, tuning.min_confident_share * keypoint_count)
    confident = matches.scores > tuning.confident_score
    if np.count_nonzero(confident) < needed:
        return None
    inliers = _inliers(matches, tuning)
    if np.count_nonzero(confident & inliers) < needed:
        return None
    return replace(matches, matches=matches.matches[inliers], scores=matches.scores[inliers])

"""Where the camera is now, seen from a stored place: PnP on the verified matches that have a depth."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.camera import Camera, left_from_right, rays
from featmatch_ros.frontend.estimation.se3 import rigid
from featmatch_ros.frontend.estimation.two_view import MIN_POINTS, epipolar_distance, inverse_depth
from featmatch_ros.frontend.results import Matches


@dataclass(frozen=True)
class RelativePoseTuning:
    """Keypoints are not refined as tracks are, so limits in pixels are shares of the image's longer side."""

    threshold: float = 0.004
    min_share: float = 0.5  # of the matches that have a depth, which must agree on the pose
    iterations: int = 200


class RelativePose(NamedTuple):
    """A pose [4, 4] between optical frames, and the number of matches that agree with it."""

    place_from_current: np.ndarray
    inliers: int


def _threshold(matches: Matches, camera: Camera, tuning: RelativePoseTuning) -> float:
    """In normalised coordinates."""
    return tuning.threshold * max(matches.features1.width, matches.features1.height) / camera.focal_length


def stereo_depths(
    pair: Matches, left: Camera, right: Camera, tuning: RelativePoseTuning = RelativePoseTuning()
) -> np.ndarray:
    """Metres for each keypoint of the left image, which is image 0 of the `pair`; 0 where unknown."""
    right_from_left = np.linalg.inv(left_from_right(left, right))
    views = left.undistort(pair.points0), right.undistort(pair.points1), right_from_left
    threshold = _threshold(pair, right, tuning)
    inverse_depths = inverse_depth(*views)
    disparities = inverse_depths * np.linalg.norm(right_from_left[:3, 3])
    usable = (np.abs(epipolar_distance(*views)) < threshold) & (disparities > threshold)
    depths = np.zeros(len(pair.keypoints0))
    depths[pair.matches[usable, 0]] = 1 / inverse_depths[usable]
    return depths


def relative_pose(
    matches: Matches, depths: np.ndarray, camera: Camera, tuning: RelativePoseTuning = RelativePoseTuning()
) -> RelativePose | None:
    """The pose that minimises the reprojection error in the stored image 0; None without a consensus.

    `depths` are those of all keypoints of the current image 1. One `camera` must have taken both.
    """
    match_depths = depths[matches.matches[:, 1]]
    points = rays(camera.undistort(matches.points1)) * match_depths[:, None]
    observed = camera.undistort(matches.points0)
    usable = (match_depths > 0) & np.isfinite(points).all(1) & np.isfinite(observed).all(1)
    points = points[usable]
    observed = observed[usable]
    if len(points) < MIN_POINTS:
        return None
    found, rotation, translation, inliers = cv2.solvePnPRansac(
        points,
        observed,
        np.eye(3),
        None,
        iterationsCount=tuning.iterations,
        reprojectionError=_threshold(matches, camera, tuning),
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < max(MIN_POINTS, tuning.min_share * len(points)):
        return None
    chosen = inliers.ravel()
    cv2.solvePnPRefineLM(points[chosen], observed[chosen], np.eye(3), None, rotation, translation)
    return RelativePose(rigid(rotation, translation), len(chosen))

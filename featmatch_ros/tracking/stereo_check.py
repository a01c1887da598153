"""Recognises a stereo pair whose depths would be wrong: a frozen right camera, or swapped cameras."""

from functools import partial

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.two_view import epipolar_distance, inverse_depth, median
from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.tracking.config import StereoTuning
from featmatch_ros.tracking.state import Picture
from featmatch_ros.tracking.tracks import StereoFault


class StereoCheck:
    """Follows one stream of stereo pairs."""

    def __init__(self, tuning: StereoTuning) -> None:
        self._tuning = tuning
        self._left = self._right = Picture(np.zeros((0, 0), np.uint8))
        self._frozen = False
        self.is_repeating = False  # the texture of the last pair, if a search has found that

    def watch(self, left: Picture, right: Picture) -> None:
        """Take in the next pair, which is kept."""
        repeats = is_same(right.grey, self._right.grey)
        self._frozen = repeats and (self._frozen or not is_same(left.grey, self._left.grey))
        self._left = left
        self._right = right
        self.is_repeating = False

    def fault(
        self,
        matches: Matches | None,
        depths: np.ndarray,
        cameras: tuple[Camera | None, Camera | None],
        left_from_right: np.ndarray | None,
    ) -> StereoFault | None:
        """None, or why nothing that the right camera sees in that pair may be used.

        `matches` go from its left image to the right, unless optical flow has done without them. `depths` [N]
        are the tracks', 0 where unknown.
        """
        tuning = self._tuning
        if self._frozen:
            return StereoFault.FROZEN
        if self.is_repeating:
            return StereoFault.REPEATING
        if np.count_nonzero(depths > 0) > tuning.healthy_share * len(depths):
            return None
        if len(depths if matches is None else matches) < tuning.min_matches:
            return None
        if is_same(self._left.grey, self._right.grey):
            return StereoFault.SAME
        left, right = cameras
        if (
            matches
            and left
            and right
            and left_from_right is not None
            and _swapped(matches, left, right, left_from_right, tuning)
        ):
            return StereoFault.SWAPPED
        return None


def _in_front(
    left: np.ndarray, right: np.ndarray, right_from_left: np.ndarray, focal: float, tuning: StereoTuning
) -> int:
    """How many pairs of normalised coordinates [N, 2] are views of a point in front of the cameras.

    A camera that is pitched against its calibration moves all points off their epipolar lines alike, so
    a small distance that they have in common does not count.
    """
    has_rays = np.isfinite(left[:, 0] + right[:, 0])
    if not has_rays.any():
        return 0
    left, right = left[has_rays], right[has_rays]
    distances = epipolar_distance(left, right, right_from_left)
    disparities = inverse_depth(left, right, right_from_left) * np.linalg.norm(right_from_left[:3, 3])
    pitch = median(distances).clip(-tuning.max_pitch, tuning.max_pitch)
    error = tuning.keypoint_error / focal
    return int(np.count_nonzero((np.abs(distances - pitch) < error) & (disparities > error)))


def _swapped(
    matches: Matches, left: Camera, right: Camera, left_from_right: np.ndarray, tuning: StereoTuning
) -> bool:
    """Whether the matches fit far better with the images exchanged, or with the extrinsics inverted."""
    in_front = partial(_in_front, focal=left.focal_length, tuning=tuning)
    right_from_left = np.linalg.inv(left_from_right)
    as_given = left.undistort(matches.points0), right.undistort(matches.points1)
    exchanged = left.undistort(matches.points1), right.undistort(matches.points0)
    straight = in_front(*as_given, right_from_left)
    crossed = max(in_front(*exchanged, right_from_left), in_front(*as_given, left_from_right))
    return crossed >= max(tuning.min_matches, tuning.clear_majority * straight)

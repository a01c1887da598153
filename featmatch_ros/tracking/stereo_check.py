"""Recognises a stereo pair whose depths would be wrong: a frozen right camera, or swapped cameras."""

import numpy as np

from featmatch_ros.geometry.camera import Camera, left_from_right
from featmatch_ros.geometry.two_view import epipolar_distance, inverse_depth
from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.grey import is_same
from featmatch_ros.tracking.tracks import StereoFault

HEALTHY_SHARE = 0.3  # of the tracks; when more have a depth, the cameras are the right way round
MIN_MATCHES = 12
KEYPOINT_PX = 2.0  # by which a keypoint may miss its epipolar line, and a disparity must exceed 0
CLEAR_MAJORITY = 3  # times as many matches must fit the swapped pair


class StereoCheck:
    """Follows one stream of stereo pairs."""

    def __init__(self) -> None:
        self._left = self._right = np.zeros((0, 0), np.uint8)
        self._frozen = False

    def watch(self, left: np.ndarray, right: np.ndarray) -> None:
        """Take in the next pair of grey images. Both are kept, and must not change."""
        repeats = is_same(right, self._right)
        self._frozen = repeats and (self._frozen or not is_same(left, self._left))
        self._left = left
        self._right = right

    def fault(
        self, matches: Matches, depths: np.ndarray, cameras: tuple[Camera | None, Camera | None]
    ) -> StereoFault | None:
        """None, or why nothing that the right camera sees in that pair may be used.

        `matches` go from its left image to the right, and `depths` [N] are the tracks', 0 where unknown.
        """
        if self._frozen:
            return StereoFault.FROZEN
        if np.count_nonzero(depths) > HEALTHY_SHARE * len(depths) or len(matches) < MIN_MATCHES:
            return None
        if is_same(self._left, self._right):
            return StereoFault.SAME
        if cameras[0] and cameras[1] and _swapped(matches, cameras[0], cameras[1]):
            return StereoFault.SWAPPED
        return None


def _in_front(left: np.ndarray, right: np.ndarray, right_from_left: np.ndarray, focal: float) -> int:
    """How many pairs of normalised coordinates [N, 2] are views of a point in front of the cameras."""
    on_line = np.abs(epipolar_distance(left, right, right_from_left)) * focal < KEYPOINT_PX
    disparities = inverse_depth(left, right, right_from_left) * np.linalg.norm(right_from_left[:3, 3]) * focal
    return int(np.count_nonzero(on_line & (disparities > KEYPOINT_PX)))


def _swapped(matches: Matches, left: Camera, right: Camera) -> bool:
    """Whether the matches fit far better with the images exchanged, or with the extrinsics inverted."""
    rig = left_from_right(left, right)
    as_given = left.undistort(matches.points0), right.undistort(matches.points1)
    exchanged = left.undistort(matches.points1), right.undistort(matches.points0)
    straight = _in_front(*as_given, np.linalg.inv(rig), left.focal_length)
    crossed = max(
        _in_front(*exchanged, np.linalg.inv(rig), left.focal_length),
        _in_front(*as_given, rig, left.focal_length),
    )
    return crossed >= max(MIN_MATCHES, CLEAR_MAJORITY * straight)

"""Measures how well a stereo pair is calibrated, and takes out the error that harms the odometry most.

Across the epipolar lines, the error can be seen in any frame.
Noise scatters the matches, and a calibration error shifts them alike. So a plane is fitted to the signed
distances over the image, and what noise would put into that fit is taken off.

Along the lines it is likely to be as large, and offsets every disparity. That falsifies far points more than
near ones, so it shows when the camera moves. The solver measures it, and a scalar Kalman filter keeps it.

The prior of a rolling shutter's skew follows the skews that are found, so a global shutter soon pays nothing.
"""

import math
from dataclasses import dataclass

import numpy as np

from featmatch_ros.geometry.camera import MIN_BASELINE, rays
from featmatch_ros.geometry.matrices import inverted
from featmatch_ros.geometry.se3 import distance_of, inverse
from featmatch_ros.geometry.two_view import epipolar_distance
from featmatch_ros.odometry.visual.pose import PoseFit
from featmatch_ros.tracking.tracks import Tracks


@dataclass(frozen=True)
class RigTuning:
    """How the calibration's error is measured."""

    good_px: float = 0.12  # what a careful calibration of a real pair leaves
    matching_px: float = 0.03  # the shift that matching patches leaves even with a perfect one
    max_px: float = 1.0  # a match counts up to this distance
    min_matches: int = 20
    every: int = 5  # frames
    memory: int = 20  # measurements
    skew_shares: tuple[float, float, float] = 0.02, 0.1, 0.25  # the least, the first and the most
    skew_memory: float = 0.8
    offset_share: float = 2.0  # the offset's first sigma, in errors across the lines
    offset_walk: float = 0.01  # of that sigma, for each keyframe
    offset_inflation: float = 12.0  # of a frame's variance of it, for the landmarks that are used again


TUNING = RigTuning()


def baseline_of(left_from_right: np.ndarray) -> float:
    """The distance between the cameras in metres; never 0, whatever a message says."""
    return max(distance_of(left_from_right), MIN_BASELINE)


class RigErrors:
    """`error` is 1 for a good real rig and near 0 for a simulated one. A depth camera's is taken as 1."""

    def __init__(self) -> None:
        self.error = 1.0
        self.skew_share = TUNING.skew_shares[1]  # the skew's sigma, as a share of the rotation
        self.offset = 0.0  # 1 / metres
        self._offset_variance = 1.0  # as a share of its first
        self._first_sigma = 0.0
        self._frames = 0
        self._measurements = 0
        self._square_px = 0.0

    @property
    def offset_sigma(self) -> float:
        """The solver's prior, narrowed by as much as the solver overrates a frame."""
        return self._first_sigma * math.sqrt(self._offset_variance / TUNING.offset_inflation) + 1e-9

    def learn(self, fit: PoseFit, skew_sigma: float) -> None:
        """Take over the offset and the size of the skew that a keyframe's fit has found."""
        least, _, most = TUNING.skew_shares
        excess = min(fit.skew_square / skew_sigma**2, 4)
        share = self.skew_share * math.sqrt(TUNING.skew_memory + (1 - TUNING.skew_memory) * excess)
        self.skew_share = min(max(share, least), most)
        offset, variance = fit.offset
        self._offset_variance *= min(variance / self.offset_sigma**2, 1)
        self._offset_variance = min(self._offset_variance + TUNING.offset_walk**2, 1)
        self.offset += offset

    def measure(self, tracks: Tracks) -> None:
        """Look at one frame, if it is its turn."""
        self._frames += 1
        if tracks.left_from_right is None or (self._frames - 1) % TUNING.every:
            return
        left = tracks.undistorted[tracks.has_right]
        if len(left) < TUNING.min_matches:
            return
        right = tracks.right.undistorted[tracks.has_right]
        distances = epipolar_distance(left, right, inverse(tracks.left_from_right)) * tracks.focal_length
        distances = distances.clip(-TUNING.max_px, TUNING.max_px)
        if not np.isfinite(distances).all():
            return
        basis = rays(left)
        shift = basis.dot(inverted(basis.T.dot(basis)).dot(distances.dot(basis)))
        scatter = distances - shift
        square = (shift @ shift - 3 * (scatter @ scatter) / (len(left) - 3)) / len(left)
        self._measurements = min(self._measurements + 1, TUNING.memory)
        self._square_px += (square - self._square_px) / self._measurements
        self.error = math.sqrt(max(self._square_px - TUNING.matching_px**2, 0)) / TUNING.good_px
        pixel = 1 / (tracks.focal_length * baseline_of(tracks.left_from_right))
        self._first_sigma = TUNING.offset_share * self.error * TUNING.good_px * pixel

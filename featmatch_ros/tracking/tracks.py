"""What the tracker gives for a frame. Positions are source pixels, (0, 0) being the first one's centre."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.imu import ImuSamples
from featmatch_ros.sensors.imu_health import SOUND, ImuHealth


class StereoFault(Enum):
    """Why nothing that the right camera sees may be used, with the sentence that says so."""

    FROZEN = "the right camera is frozen: it repeats its image while the left one changes, so it is not used"
    SWAPPED = "left and right are swapped, or the calibration's baseline has the wrong sign"
    SAME = "the left and the right image are one and the same"
    REPEATING = "the texture repeats so exactly that it is not known which copy the right camera sees"


class ViewFault(Enum):
    """Why a frame's tracks are withheld, with the sentence that says so."""

    FIXED = (
        "what is in view moves with the camera, and hides its motion: the dots of an IR projector, hot "
        "pixels, dirt or the robot itself. Switch the emitter off, clean the lens, or give a mask"
    )
    LIT = "the dots of an IR projector are in this image, so it is not tracked"


@dataclass(frozen=True, eq=False)
class Observations:
    """Where one camera sees each track. All are [N, 2], and 0 where they are not known."""

    points: np.ndarray
    velocities: np.ndarray  # per second
    undistorted: np.ndarray  # normalised coordinates, on the plane z = 1
    undistorted_velocities: np.ndarray


@dataclass(frozen=True, eq=False)
class Tracks(Observations):
    """The live tracks of one frame, oldest first. The inherited fields are the (left) camera's."""

    ids: np.ndarray
    ages: np.ndarray  # frames in which each was seen before this one
    has_right: np.ndarray
    right: Observations
    has_depth: np.ndarray
    depths: np.ndarray  # metres along the optical axis
    stamp_ns: int
    is_keyframe: bool
    reset_count: int
    focal_length: float  # 0 without a calibration
    left_from_right: np.ndarray | None  # [4, 4], a stereo pair's, as calibrated
    matches: Matches | None  # None unless they were asked for, as `Tracker.update` always does
    imu: ImuSamples | None = None  # since the last frame that was not lit; None without a sound gyro
    stereo_fault: StereoFault | None = None  # why the right camera was not used
    is_repeat: bool = False  # the left image is the last one again, bit for bit
    imu_health: ImuHealth = SOUND  # why the IMU, or its accelerometer alone, is set aside
    # float32 [N, 2]: normalised coordinates in the right camera before the epipolar and disparity tests,
    # and NaN where the alignment failed. None without a calibrated right image that can be used.
    right_candidates: np.ndarray | None = None
    # For the odometry, which measures the IMU's time offset: the samples as they came, sound or not, from a
    # little before the last frame until a little after this one.
    imu_window: ImuSamples | None = None
    view_fault: ViewFault | None = None  # why there are no tracks, or only those that have moved

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def stamp(self) -> float:
        """The frame's, in seconds."""
        return self.stamp_ns / SECOND

    @property
    def calibrated(self) -> bool:
        """Whether the undistorted coordinates are known."""
        return self.focal_length > 0

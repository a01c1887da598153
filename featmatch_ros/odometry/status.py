"""How the odometry is doing. Code branches on the enums; their sentences are for people."""

from enum import Enum
from typing import NamedTuple

from featmatch_ros.tracking.tracks import StereoFault, ViewFault


class State(str, Enum):
    """What the pose rests on. Each equals its name in messages and files."""

    TRACKING = "tracking"  # the images
    COASTING = "coasting"  # the IMU or the wheels alone
    LOST = "lost"  # nothing, so there is none

    def __str__(self) -> str:
        return str(self.value)


_DISAGREES = "the scene disagrees with {}: the pose follows the scene, and the covariance is widened"
_CAUSES = (
    "Check the lens model, the intrinsics, the image size and whether the images are rectified; that both "
    "cameras expose at the same time; and that depth is aligned and along z, not a range or a disparity"
)


class Reason(Enum):
    """What is amiss. A `{}` in its sentence stands for the status's amount."""

    NO_TRACKS = "no tracks have arrived"
    UNCALIBRATED = "the tracks have no calibration"
    FROZEN = "the camera is frozen: it repeats its image exactly, with new stamps"
    UNSURE = "the image repeats exactly after a sudden stop: either the camera stands or it is frozen"
    SPLIT = "parts of the view move differently, and either may be the scene: the covariance is widened"
    OVERRULED = "all that is in view is new, and disagrees with the IMU or the wheels"
    AGAINST_WHEELS = _DISAGREES.format("the wheels")
    AGAINST_IMU = _DISAGREES.format("the IMU")
    AGAINST_MOTION = _DISAGREES.format("the motion so far")
    RESTARTED = "tracking resumed; the motion in between was not measured"
    FEW_TRACKS = "too few tracks last: the view is dark, covered, blurred or without texture"
    FIXED_VIEW = ViewFault.FIXED.value
    LIT = ViewFault.LIT.value
    NO_CONSENSUS = "too few tracks agree on a motion: the view has changed, or most of it moves"
    NO_DEPTH = (
        "no track has a depth, and one camera cannot tell how far it has moved. It needs stereo or depth"
    )
    NO_SCALE = (
        "one camera needs a change of speed that the IMU feels, or the wheels, to tell how far it moves"
    )
    TOO_FAR = "the scene is too far for the stereo baseline to measure, or left and right are swapped"
    MISFIT = "the images do not fit the calibration, so the covariance is widened. " + _CAUSES
    NO_FIT = "the images are so far from fitting the calibration that no pose is given. " + _CAUSES
    NO_STEREO = (
        "hardly a track has a depth: left and right are swapped, the right camera is frozen or covered, "
        "or the calibration is wrong"
    )


class Status(NamedTuple):
    """The odometry's verdict on one frame. While it is tracking, a reason is a warning."""

    state: State
    reason: Reason | StereoFault | None = None
    amount: float = 0.0

    @property
    def text(self) -> str:
        """The reason as a sentence; empty if all is well."""
        return self.reason.value.format(self.amount) if self.reason else ""

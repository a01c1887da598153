"""What the odometry says when something is amiss."""

from featmatch_ros.odometry.visual.vote import TUNING as VOTE
from featmatch_ros.tracking.tracks import Tracks

NO_TRACKS = "no tracks have arrived"
UNCALIBRATED = "the tracks have no calibration"
FROZEN = "the camera is frozen: it repeats its image exactly, with new stamps"
UNSURE = "the image repeats exactly after a sudden stop: either the camera stands or it is frozen"
SPLIT = "parts of the view move differently, and either may be the scene: the covariance is widened"
OVERRULED = "all that is in view is new, and disagrees with the IMU or the wheels"
DISAGREES = "the scene disagrees with {}: the pose follows the scene, and the covariance is widened"
RESTARTED = "tracking resumed; the motion in between was not measured"
RELOCALISED = (
    "a place from before the loss was recognised: the pose has moved by {:.2f} m to where it truly is"
)
LOOK_ALIKE = "the view looks like several places from before the loss, so none of them is trusted"
OUT_OF_REACH = "the view looks like a place that is too far to have been reached, so it is not trusted"
FEW_TRACKS = "too few tracks last: the view is dark, covered, blurred or without texture"
NO_CONSENSUS = "too few tracks agree on a motion: the view has changed, or most of it moves"
NO_DEPTH = "no track has a depth, and one camera cannot tell how far it has moved. It needs stereo or depth"
NO_STEREO = (
    "hardly a track has a depth: left and right are swapped, the right camera is frozen or covered, "
    "or the calibration is wrong"
)


def why_no_depth(tracks: Tracks) -> str:
    """The tracker's finding if the tracks carry it, which those from a message do not."""
    return tracks.stereo_problem or (NO_DEPTH if tracks.left_from_right is None else NO_STEREO)


def why_not_located(tracks: Tracks) -> str:
    """Why a frame gave no pose."""
    if len(tracks) < 2 * VOTE.min_inliers:
        return FEW_TRACKS
    if tracks.has_depth.sum() >= VOTE.min_inliers:
        return NO_CONSENSUS
    # The noise of a dark image gives tracks too, but they do not last.
    fleeting = (tracks.ages > 0).sum() < 2 * VOTE.min_inliers
    if fleeting and tracks.left_from_right is not None and not tracks.stereo_problem:
        return FEW_TRACKS
    return why_no_depth(tracks)

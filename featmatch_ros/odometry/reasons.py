"""Why tracks give no pose."""

from featmatch_ros.odometry.status import Reason
from featmatch_ros.odometry.visual.vote import TUNING as VOTE
from featmatch_ros.tracking.tracks import StereoFault, Tracks


def why_no_depth(tracks: Tracks) -> Reason | StereoFault:
    """The tracker's finding if the tracks carry it, which those from a message do not."""
    return tracks.stereo_fault or (Reason.NO_DEPTH if tracks.left_from_right is None else Reason.NO_STEREO)


def why_not_located(tracks: Tracks) -> Reason | StereoFault:
    """Why a frame gave no pose."""
    if len(tracks) < 2 * VOTE.min_inliers:
        return Reason.FEW_TRACKS
    if tracks.has_depth.sum() >= VOTE.min_inliers:
        return Reason.NO_CONSENSUS
    # The noise of a dark image gives tracks too, but they do not last.
    fleeting = (tracks.ages > 0).sum() < 2 * VOTE.min_inliers
    if fleeting and tracks.left_from_right is not None and not tracks.stereo_fault:
        return Reason.FEW_TRACKS
    return why_no_depth(tracks)

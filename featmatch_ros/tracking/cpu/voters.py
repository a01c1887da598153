"""Chooses the tracks whose motion defines the scene's, so that an object cannot outvote it."""

from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.consensus import follows_rotation
from featmatch_ros.geometry.se3 import rotation_vector
from featmatch_ros.geometry.two_view import MIN_POINTS, median
from featmatch_ros.tracking.config import VoteTuning
from featmatch_ros.tracking.state import Motion


class Vote(NamedTuple):
    """Which tracks vote, and whether the camera may be standing still."""

    voters: np.ndarray
    may_be_still: bool
    is_narrow: bool  # the gyro or the depths have taken the vote from some, and the rest may lie together


def _areas(points: np.ndarray, tuning: VoteTuning) -> np.ndarray:
    """Each point's share of its square of the image, so that texture buys no votes."""
    extent = np.ptp(points, axis=0) + 1
    side = tuning.square * np.sqrt(extent.prod() / len(points))
    columns, rows = ((points - points.min(0)) / side).astype(int).T
    squares = rows * (columns.max() + 1) + columns
    return np.asarray(1 / np.bincount(squares)[squares])


def _resting_is_scene(
    areas: np.ndarray, resting: np.ndarray, depths: np.ndarray, tuning: VoteTuning
) -> bool | None:
    """The larger group is the scene, or else the farther: objects pass in front. None if neither tells."""
    share = areas[resting].sum() / areas.sum()
    if max(share, 1 - share) >= tuning.clear_majority:
        return bool(share > 0.5)
    at_rest, moving = (depths[group & (depths > 0)] for group in (resting, ~resting))
    return bool(median(at_rest) > median(moving)) if len(at_rest) and len(moving) else None


def moving_background(
    flows: np.ndarray, depths: np.ndarray, ages: np.ndarray, limit: float, tuning: VoteTuning
) -> np.ndarray | None:
    """Which tracks [N] move far behind most others, if that shows those to travel with the camera.

    An object passes in front of the scene, so what lies behind is scene, however large the robot's body is.
    A passer-by that fills an opening has newer tracks. `flows` are pixels, and rest under the `limit`.
    """
    is_ranged = depths > 0
    if np.count_nonzero(is_ranged) < 2 * MIN_POINTS:
        return None
    is_far = depths > tuning.behind * median(depths[is_ranged])
    moves = is_far & (flows > max(limit, tuning.behind * median(flows[is_ranged])))
    moves &= ages >= min(median(ages), tuning.settled_age)
    is_most = np.count_nonzero(moves) >= max(MIN_POINTS, tuning.behind_share * np.count_nonzero(is_far))
    return moves if is_most else None


def vote(motion: Motion, camera: Camera | None, threshold: float, tuning: VoteTuning) -> Vote:
    """The voters have passed earlier checks, agree with the gyro, and do not travel with the camera.

    Tracks that rest in the image fit any translation, and one another exactly. So either they are the
    scene and the camera is still, or they have no vote: they may be the robot's body, or a vehicle ahead.
    """
    voters = np.ones(len(motion.now), bool)

    def narrow(to: np.ndarray) -> None:
        """`to` has an entry per voter."""
        if to.sum() >= max(MIN_POINTS, tuning.min_share * len(to)):
            voters[voters] = to

    if np.count_nonzero(motion.ages >= tuning.proven_age) >= 2 * MIN_POINTS:
        narrow(motion.ages >= tuning.proven_age)
    before = motion.history[:, 0]
    flows = np.fmax(*(np.hypot(*(motion.now - motion.history[:, back]).T) for back in (0, -1)))
    background = moving_background(
        flows, motion.depths * voters, motion.ages, tuning.resting * threshold, tuning
    )
    if background is not None:
        return Vote(background, False, True)
    turning = False
    by_gyro = False
    if camera and motion.rotation is not None:
        limit = tuning.gyro_limit * threshold
        agreed = follows_rotation(
            before[voters], motion.now[voters], motion.rotation, camera.focal_length, limit
        )
        if agreed.mean() < tuning.gyro_share:
            narrow(agreed)
            by_gyro = bool(voters.sum() < len(agreed))
        turning = bool(np.linalg.norm(rotation_vector(motion.rotation)) * camera.focal_length > limit)

    resting = np.hypot(*(motion.now - before).T) < tuning.resting * threshold
    earlier_flow = np.hypot(*(before - motion.history[:, 1]).T)  # NaN for a new track
    if np.count_nonzero(earlier_flow >= tuning.resting * threshold) >= 2 * MIN_POINTS:
        narrow(~(resting & (earlier_flow < tuning.resting * threshold))[voters])  # they rested while it moved
    resting = resting[voters]
    still = not turning and _resting_is_scene(
        _areas(before[voters], tuning), resting, motion.depths[voters], tuning
    )
    if still is not None:
        narrow(resting if still else ~resting)
    return Vote(voters, bool(still), by_gyro)

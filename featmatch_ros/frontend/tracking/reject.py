"""Rejects the tracks that do not move with the scene."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.consensus import (
    ConsensusTuning,
    follows_depth,
    follows_rotation,
    moves_with_scene,
)
from featmatch_ros.frontend.estimation.se3 import rotation_vector
from featmatch_ros.frontend.estimation.two_view import MIN_POINTS


@dataclass(frozen=True)
class RejectTuning:
    """Who votes on the scene's motion, and how the outlier threshold is widened."""

    proven_age: int = 2  # checks that a track must have passed to vote
    proven_share: float = 0.25  # of the tracks; with fewer proven ones, all vote
    gyro_limit: float = 3.0  # thresholds, for the errors of the bias, the mounting and the clock
    drift: float = 2.0  # thresholds allowed over the history; errors add up as the root of its four frames
    unknown_lens: float = 0.05  # of a point's motion, by which an uncalibrated lens may bend its path
    consensus: ConsensusTuning = field(default_factory=ConsensusTuning)


class Motion(NamedTuple):
    """How N tracks have moved from a source frame into this one, in ideal pixels."""

    now: np.ndarray  # [N, 2]
    history: np.ndarray  # [N, HISTORY, 2], from the source frame backwards; NaN where unknown
    ages: np.ndarray  # in the source frame
    depths: np.ndarray  # in the source frame; 0 where unknown
    rotation: np.ndarray | None = None  # this frame from the source, by the gyro


def _slack(before: np.ndarray, after: np.ndarray, camera: Camera | None, tuning: RejectTuning) -> np.ndarray:
    """How many thresholds each point is allowed, for its lens."""
    if camera:
        return camera.magnification(after / camera.focal_length)
    return np.asarray(1 + tuning.unknown_lens * np.hypot(*(after - before).T))


def _voters(motion: Motion, camera: Camera | None, threshold: float, tuning: RejectTuning) -> np.ndarray:
    """The tracks that have proved to be scene, so that an object that enters cannot outvote them."""
    voters = motion.ages >= tuning.proven_age
    if voters.sum() < max(2 * MIN_POINTS, tuning.proven_share * len(voters)):
        voters = np.ones(len(voters), bool)
    if camera and motion.rotation is not None:
        limit = tuning.gyro_limit * threshold
        agreed = follows_rotation(
            motion.history[voters, 0], motion.now[voters], motion.rotation, camera.focal_length, limit
        )
        if agreed.sum() >= max(MIN_POINTS, tuning.proven_share * len(agreed)):
            voters[voters] = agreed
    return np.asarray(voters)


def _by_depth(
    motion: Motion, voters: np.ndarray, camera: Camera | None, threshold: float, tuning: RejectTuning
) -> tuple[np.ndarray, np.ndarray]:
    """Which tracks their depth confirms, and which it refutes."""
    confirmed, refuted = np.zeros((2, len(voters)), bool)
    if camera:
        known = motion.depths > 0
        before, after = motion.history[known, 0], motion.now[known]
        slack = _slack(before, after, camera, tuning)
        passed = follows_depth(
            before,
            motion.depths[known],
            after,
            camera.focal_length,
            threshold,
            slack,
            voters[known],
            tuning.consensus,
        )
        if passed is not None:
            confirmed[known] = passed
            refuted[known] = ~passed
    return confirmed, refuted


def reject(motion: Motion, camera: Camera | None, threshold: float, tuning: RejectTuning) -> np.ndarray:
    """Which tracks pass. `threshold` is the option `outlier_threshold`.

    They must move as their depths say, where those are known. They must follow one epipolar geometry since
    the source frame, and one since the oldest frame of the history, where a slow drift has had time to show.
    """
    if len(motion.now) < MIN_POINTS:
        return np.ones(len(motion.now), bool)
    voters = _voters(motion, camera, threshold, tuning)
    _, refuted = _by_depth(motion, voters, camera, threshold, tuning)
    passed = ~refuted
    may_be_still = True
    if camera and motion.rotation is not None:
        may_be_still = (
            np.linalg.norm(rotation_vector(motion.rotation)) * camera.focal_length
            < tuning.gyro_limit * threshold
        )

    for back, allowed in ((0, threshold), (-1, tuning.drift * threshold)):
        judged = passed & ~np.isnan(motion.history[:, back, 0])
        before, after = motion.history[judged, back], motion.now[judged]
        voting = voters[judged] if voters[judged].sum() >= MIN_POINTS else None
        slack = _slack(before, after, camera, tuning)
        passed[judged] = moves_with_scene(
            before, after, allowed, slack, voting, may_be_still, tuning.consensus
        )
    return passed

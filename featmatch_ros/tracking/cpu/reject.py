"""Rejects the tracks that do not move with the scene."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.consensus import ConsensusTuning, follows_depth, moves_with_scene
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.cpu.voters import VoteTuning, vote
from featmatch_ros.tracking.state import Motion


@dataclass(frozen=True)
class RejectTuning:
    """How the outlier threshold is widened, and the tuning of the step's two parts."""

    drift: float = 2.0  # thresholds allowed over the history; errors add up as the root of its four frames
    unknown_lens: float = 0.05  # of a point's motion, by which an uncalibrated lens may bend its path
    widenings: int = 2  # times that those who follow the gyro's voters join them, for a new fit
    voting: VoteTuning = field(default_factory=VoteTuning)
    consensus: ConsensusTuning = field(default_factory=ConsensusTuning)


def _slack(before: np.ndarray, after: np.ndarray, camera: Camera | None, tuning: RejectTuning) -> np.ndarray:
    """How many thresholds each point is allowed, for its lens."""
    if camera:
        return camera.magnification(after / camera.focal_length)
    return np.asarray(1 + tuning.unknown_lens * np.hypot(*(after - before).T))


def _by_depth(
    motion: Motion, voters: np.ndarray, camera: Camera | None, threshold: float, tuning: RejectTuning
) -> np.ndarray:
    """Which tracks their depth does not refute."""
    passed = np.ones(len(voters), bool)
    if camera:
        known = motion.depths > 0
        before, after = motion.history[known, 0], motion.now[known]
        slack = _slack(before, after, camera, tuning)
        passed[known] = follows_depth(
            before,
            motion.depths[known],
            after,
            camera.focal_length,
            threshold,
            slack,
            voters[known],
            tuning.consensus,
        )
    return passed


def reject(motion: Motion, camera: Camera | None, threshold: float, tuning: RejectTuning) -> np.ndarray:
    """Which tracks pass. `threshold` is the option `outlier_threshold`.

    They must move as their depths say, where those are known. They must follow one epipolar geometry since
    the source frame, and one since the oldest frame of the history, where a slow drift has had time to show.

    A wrong gyro chooses voters that lie together, and a fit fails far from those. So they are widened.
    """
    if len(motion.now) < MIN_POINTS:
        return np.ones(len(motion.now), bool)
    voters, may_be_still, by_gyro = vote(motion, camera, threshold, tuning.voting)
    passed = _by_depth(motion, voters, camera, threshold, tuning)
    for back, allowed in ((0, threshold), (-1, tuning.drift * threshold)):
        judged = passed & ~np.isnan(motion.history[:, back, 0])
        before, after = motion.history[judged, back], motion.now[judged]
        slack = _slack(before, after, camera, tuning)
        follows = partial(moves_with_scene, before, after, allowed, slack, tuning=tuning.consensus)
        has_voters = MIN_POINTS <= voters[judged].sum() < len(before)
        verdicts = follows(voters[judged] if has_voters else None, may_be_still)
        if has_voters and not verdicts.any():  # the voters were the outliers, so all vote
            voters[:] = True
            verdicts = follows(None, may_be_still)
        for _ in range(tuning.widenings if by_gyro else 0):
            if not (verdicts & ~voters[judged]).any() or verdicts.all():
                break
            voters[judged] |= verdicts
            verdicts |= follows(voters[judged], may_be_still)
        passed[judged] = verdicts
    return passed

"""Rejects the tracks that do not move with the scene."""

from functools import partial

import numpy as np

from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.consensus import follows_depth, moves_with_scene
from featmatch_ros.geometry.two_view import MIN_POINTS
from featmatch_ros.tracking.config import RejectTuning, TrackerConfig
from featmatch_ros.tracking.cpu.voters import vote
from featmatch_ros.tracking.state import Motion


def _slack(before: np.ndarray, after: np.ndarray, camera: Camera | None, tuning: RejectTuning) -> np.ndarray:
    """How many thresholds each point is allowed, for its lens."""
    if camera:
        return camera.magnification(after / camera.focal_length)
    return np.asarray(1 + tuning.unknown_lens * np.hypot(*(after - before).T))


def _by_depth(
    motion: Motion, voters: np.ndarray, camera: Camera | None, threshold: float, config: TrackerConfig
) -> np.ndarray:
    """Which tracks their depth does not refute."""
    passed = np.ones(len(voters), bool)
    if camera:
        known = motion.depths > 0
        before, after = motion.history[known, 0], motion.now[known]
        slack = _slack(before, after, camera, config.rejecting)
        passed[known] = follows_depth(
            before,
            motion.depths[known],
            after,
            camera.focal_length,
            threshold,
            slack,
            voters[known],
            config.consensus,
        )
    return passed


def reject(motion: Motion, camera: Camera | None, threshold: float, config: TrackerConfig) -> np.ndarray:
    """Which tracks pass. `threshold` is the option `outlier_threshold`.

    They must move as their depths say, where those are known. They must follow one epipolar geometry since
    the source frame, and one since the oldest frame of the history, where a slow drift has had time to show.

    A wrong gyro or a background leaves voters that lie together, and a fit fails far from those. So they are
    widened.
    """
    if len(motion.now) < MIN_POINTS:
        return np.ones(len(motion.now), bool)
    voters, may_be_still, is_narrow = vote(motion, camera, threshold, config.voting)
    passed = _by_depth(motion, voters, camera, threshold, config)
    for back, allowed in ((0, threshold), (-1, config.rejecting.drift * threshold)):
        judged = passed & ~np.isnan(motion.history[:, back, 0])
        before, after = motion.history[judged, back], motion.now[judged]
        slack = _slack(before, after, camera, config.rejecting)
        follows = partial(moves_with_scene, before, after, allowed, slack, tuning=config.consensus)
        has_voters = MIN_POINTS <= voters[judged].sum() < len(before)
        verdicts = follows(voters[judged] if has_voters else None, may_be_still)
        if has_voters and not verdicts.any():  # the voters were the outliers, so all vote
            voters[:] = True
            verdicts = follows(None, may_be_still)
        for _ in range(config.rejecting.widenings if is_narrow else 0):
            if not (verdicts & ~voters[judged]).any() or verdicts.all():
                break
            voters[judged] |= verdicts
            verdicts |= follows(voters[judged], may_be_still)
        passed[judged] = verdicts
    return passed

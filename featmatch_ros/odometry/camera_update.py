"""One head's frame, from its tracks to the corrected filter. The same steps serve every kind of head."""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_diagonal,
    add_outer,
    add_to,
    apply,
    assign,
    dot,
    inverted,
    quantile,
)
from featmatch_ros.odometry import camera_model, correction, keyframe
from featmatch_ros.odometry.camera_model import PARAMETERS, POSE, Prediction
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.correction import Posterior, Prior
from featmatch_ros.odometry.filter import (
    KEYFRAME,
    LATENT,
    LATENTS,
    SCALE,
    VELOCITY,
    Filter,
    correct,
    downdate,
    row_of,
    scale_of,
)
from featmatch_ros.odometry.gate import ROTATION, TRANSLATION, reconcile
from featmatch_ros.odometry.halves import compare_halves
from featmatch_ros.odometry.hypotheses import Problem, slack_of
from featmatch_ros.odometry.landmarks import (
    HAS_DISPARITY,
    IS_KNOWN,
    IS_RANGED,
    TRUST,
    Head,
    Pairs,
    View,
    pair,
    typical_inverse_depth,
)
from featmatch_ros.odometry.lie import Vector, adjoint, mixed, vector_at
from featmatch_ros.odometry.outliers import Selection, select
from featmatch_ros.odometry.refinement import refine

STILL_SHARE = 0.25  # of the inliers; while so many stand, the keyframe is held and what creeps shows itself
MIN_SHARED = 0.7  # of the tracks; a keyframe with which fewer agree is replaced
CHANCE_SHARE = (
    0.15  # of the tracks in a dark image's noise, which have no depths, so many may agree by chance
)
NOTHING = 0.0, 0.0, 0.0


class Situation(NamedTuple):
    """What the caller knows of a frame."""

    interval: float  # seconds since the head was last located, or since its keyframe
    is_aided: bool  # by an IMU or wheels, which new landmarks alone cannot overrule
    has_scale: bool  # else one camera may define the map's unit
    may_go_unranged: bool  # something else measures the motion, so that it can start without depths


class Outcome(NamedTuple):
    """What a frame has shown."""

    inliers: int  # 0 unless it was located
    shared: int  # tracks that have a landmark
    ranged: int  # tracks whose disparity can be used
    has_moved: bool  # by `keyframe_flow` since its keyframe
    is_keyframe: bool
    was_overruled: bool
    is_split: bool  # there is a rival
    inverse_depth: float  # the scene's typical one, in map units
    nis: Vector  # of the gate's suspects
    velocity_change: Vector  # m/s, by the correction
    velocity_variance: float  # the square that was expected of that
    rival: Vector  # the way to its position, along the body's axes
    ids: np.ndarray  # the head's landmarks from now on
    landmarks: np.ndarray


@compiled
def _scene(
    state: Filter,
    head: Head,
    pairs: Pairs,
    prediction: Prediction,
    starts: np.ndarray,
    config: OdometryConfig,
) -> Selection:
    """The scene's motion. If none is found, it is the predicted one, and no landmark agrees."""
    known, seen, count = pairs.known, pairs.seen, len(pairs.ids)
    predicted = camera_model.pose_at(prediction, np.zeros(6))
    if dot(seen[IS_KNOWN], seen[IS_KNOWN]) >= config.min_inliers:
        covariance = prediction.covariance.copy()
        add_diagonal(
            covariance, 0, 0, 3, (1e-3 / pairs.inverse_depth) ** 2
        )  # this fit holds all else as exact
        add_diagonal(covariance, 3, 3, 3, 1e-3**2)
        sigma, skew = head.noise[0], camera_model.skew_of(state, head, prediction.twist)
        problem = Problem(
            known,
            seen,
            slack_of(known, sigma),
            skew,
            sigma,
            pairs.inverse_depth,
            predicted,
            inverted(covariance),
        )
        found = select(problem, starts, config)
        if dot(found.used, seen[HAS_DISPARITY]) or dot(found.used, found.used) > CHANCE_SHARE * count:
            return found
    return Selection(predicted, np.zeros(count), np.zeros(count), np.zeros(6), np.zeros(6))


@compiled
def _census(pairs: Pairs, agrees: np.ndarray) -> tuple[float, float, bool]:
    """The tracks that are not known to move, those of them with a range, and if the keyframe is stale."""
    known, seen = pairs.known, pairs.seen
    candidates = ranged = agreeing = newly_ranged = 0.0
    for i in range(len(agrees)):
        may_stand = known[TRUST, i] >= 0
        candidates += may_stand
        ranged += may_stand * seen[HAS_DISPARITY, i]
        agreeing += may_stand * agrees[i]
        newly_ranged += seen[HAS_DISPARITY, i] * seen[IS_KNOWN, i] * (1.0 - known[IS_RANGED, i])
    is_stale = agreeing < MIN_SHARED * candidates or newly_ranged > (1 - MIN_SHARED) * len(agrees)
    return candidates, ranged, is_stale


@compiled
def _velocity_change(state: Filter, prior: Prior, posterior: Posterior) -> tuple[Vector, float]:
    """What the update adds to the velocity in m/s, and the square that was expected of that."""
    scale, expected = scale_of(state), 0.0
    for row in range(VELOCITY, VELOCITY + 3):
        expected += max(state.covariance[row, row] - correction.variance_after(prior, posterior, row), 0.0)
    added = vector_at(posterior.correction, VELOCITY)
    growth = posterior.correction[SCALE] / scale
    velocity = mixed(vector_at(state.mean, VELOCITY), 1.0, added, 1.0)
    return mixed(added, 1.0 / scale, velocity, -growth / scale), expected / scale**2


@compiled
def _unused(head: Head, pairs: Pairs, was_overruled: bool) -> Outcome:
    """That of a frame which has changed nothing."""
    shared = int(dot(pairs.seen[IS_KNOWN], pairs.seen[IS_KNOWN]))
    return Outcome(
        0,
        shared,
        0,
        False,
        False,
        was_overruled,
        False,
        pairs.inverse_depth,
        NOTHING,
        NOTHING,
        0.0,
        NOTHING,
        head.ids,
        head.landmarks,
    )


@compiled
def update(state: Filter, head: Head, view: View, situation: Situation, config: OdometryConfig) -> Outcome:
    """Locate a frame, and correct the filter and the head's noise. The caller renews the keyframe's pose."""
    latents = row_of(KEYFRAME + head.number) + LATENT
    pairs = pair(head, view, state.mean[latents : latents + LATENTS])
    prediction = camera_model.predict_pose(state, head)
    scene = _scene(state, head, pairs, prediction, view.starts, config)
    inliers, flows = int(dot(scene.used, scene.used)), keyframe.flows_of(pairs.known, pairs.seen)
    has_moved = inliers > 0 and quantile(flows, scene.used, STILL_SHARE) > config.keyframe_flow

    # A frame that is not located becomes the keyframe if it has enough to start anew with.
    candidates, ranged, is_stale = _census(pairs, scene.agrees)
    if not inliers and (candidates if situation.may_go_unranged else ranged) < config.min_inliers:
        return _unused(head, pairs, False)
    is_keyframe = has_moved or is_stale or state.anchor[0] < KEYFRAME

    # All landmarks that agree refine the pose, with the calibration and their depths.
    offset = np.zeros(PARAMETERS)
    add_to(offset, camera_model.offset_of(prediction, scene.pose), 1.0 if inliers else 0.0)
    spread = (head.noise[0] / head.focal) ** 2 if inliers else 1e6
    jacobian, noise = camera_model.linearise(state, head, prediction, offset[:6], spread)
    add_outer(noise, POSE, POSE, scene.ambiguity, scene.ambiguity, 0.0 if has_moved else 1.0)
    prior = correction.prior_of(state.covariance, jacobian, noise)
    vagueness = 10.0 if inliers or situation.has_scale else 1.0
    bundle = refine(state, head, pairs, scene, prediction, offset, prior.covariance, vagueness, config)

    # New landmarks alone cannot overrule an aid.
    measurement = correction.measurement_of(bundle.normal, offset)
    prior, innovation, nis = reconcile(state, head, prior, measurement, situation.interval, config)
    has_failed = inliers > 0 and max(nis[TRANSLATION], nis[ROTATION]) > config.gate
    if has_failed and situation.is_aided and dot(scene.used, pairs.known[TRUST]) < config.min_inliers:
        return _unused(head, pairs, True)
    posterior = correction.posterior_of(innovation, prior)
    if head.is_stereo and inliers:
        correction.hold_calibration(state, head, prior, posterior)
    velocity_change, velocity_variance = _velocity_change(state, prior, posterior)
    skew = camera_model.skew_of(state, head, prediction.twist)
    holds_world = not (inliers > 0 and state.is_adrift[0])
    correct(state, posterior.correction, holds_world)
    for k in range(3):
        head.noise[k] = min(math.sqrt(head.noise[k] * bundle.noise[k]), config.max_noise * (k + 1))

    ids, landmarks = head.ids, head.landmarks
    if is_keyframe:
        change = posterior.correction[len(state.mean) :].copy()
        add_to(change, offset, -1.0)
        covariance = correction.parameters_covariance(prior, posterior)
        if inliers:
            riding = keyframe.RIDING * config.keyframe_flow * has_moved
            keyframe.judge(pairs.known, pairs.seen, scene.agrees, flows, riding)
            assign(head.step, camera_model.pose_at(prediction, posterior.correction[len(state.mean) :][:6]))
        if inliers and situation.has_scale:
            unaided = correction.unaided_covariance(measurement, prior)
            compare_halves(head, pairs, scene.used, bundle, change, unaided)
        ids = pairs.ids
        landmarks = keyframe.renewed_landmarks(
            state, head, pairs, scene.agrees, bundle, change, skew, prior, posterior, covariance, config
        )
    else:
        keyframe.prove(head, pairs.ids, scene.agrees)
    downdate(prior.state_covariance, posterior.gain, holds_world)
    if max(vector_at(nis, 0)) > config.gate:
        assign(state.covariance, prior.state_covariance)
    return Outcome(
        inliers,
        int(dot(pairs.seen[IS_KNOWN], pairs.seen[IS_KNOWN])),
        int(dot(bundle.right_agrees, bundle.right_agrees)),
        has_moved,
        is_keyframe,
        False,
        dot(scene.rival, scene.rival) > 0,
        typical_inverse_depth(landmarks) if is_keyframe else pairs.inverse_depth,
        vector_at(nis, 0),
        velocity_change,
        velocity_variance,
        vector_at(apply(adjoint(prediction.mounting), scene.rival), 0),
        ids,
        landmarks,
    )

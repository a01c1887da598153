"""One head's frame, from its tracks to the corrected filter. The same steps serve every kind of head."""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry import camera_model, outliers
from featmatch_ros.odometry.algebra import (
    add_block,
    add_diagonal,
    add_outer,
    add_to,
    apply,
    assign,
    block_of,
    cholesky,
    dot,
    forward,
    inverted,
    quantile,
    sandwich,
    scaled,
    solve,
    transposed,
    zeros,
)
from featmatch_ros.odometry.bundle import Bundle, depth_changes, reduce
from featmatch_ros.odometry.camera_model import DEPTHS, PARAMETERS, POSE, RIGHT, SKEW, Prediction
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import (
    KEYFRAME,
    KEYFRAME_SKEW,
    LATENT,
    LATENTS,
    SCALE,
    STEREO_ROTATION,
    VELOCITY,
    Filter,
    augmented,
    condition,
    correct,
    replace_rows,
    row_of,
    scale_of,
)
from featmatch_ros.odometry.gate import ROTATION, SUSPECTS, TRANSLATION, reconcile
from featmatch_ros.odometry.keyframe import RIDING, common_errors, flows_of, judge, transfer
from featmatch_ros.odometry.landmarks import (
    HAS_DISPARITY,
    INVERSE_DEPTH,
    IS_KNOWN,
    IS_RANGED,
    LOADINGS,
    TRUST,
    VARIANCE,
    Head,
    View,
    observations_of,
    pair,
    typical_inverse_depth,
)
from featmatch_ros.odometry.lie import adjoint, inverse, perturbed, translation_of
from featmatch_ros.odometry.observations import RESIDUAL, right_rows

MAX_ITERATIONS = 6
INFLATION = 1.5  # of a frame's covariance, since neighbouring tracks err alike
STILL_SHARE = 0.25  # of the inliers; while so many stand, the keyframe is held and what creeps shows itself
MIN_SHARED = 0.7  # of the tracks; a keyframe that has fewer as its inliers is replaced


class Situation(NamedTuple):
    """What the caller knows of a frame."""

    interval: float  # seconds since the head was last located, or since its keyframe
    is_aided: bool  # by an IMU or wheels, which new landmarks alone cannot overrule
    has_scale: bool  # else one camera may define the map's unit
    may_go_unranged: bool  # something else measures the motion, so that it can start without depths


class Outcome(NamedTuple):
    """What a frame has shown."""

    inliers: int  # 0 unless it was located
    ranged: int  # tracks whose disparity can be used
    is_keyframe: bool
    was_overruled: bool
    is_split: bool  # there is a rival
    inverse_depth: float  # the scene's typical one, in map units
    nis: np.ndarray  # [SUSPECTS], by the gate
    velocity_change: np.ndarray  # [3] m/s, by the correction
    velocity_variance: float  # the square that was expected of that
    rival: np.ndarray  # [6], as in `Selection`, along the body's axes
    ids: np.ndarray  # the head's landmarks from now on
    landmarks: np.ndarray


@compiled
def _forget_depths(
    known: np.ndarray,
    seen: np.ndarray,
    is_carried: np.ndarray,
    rig: np.ndarray,
    typical: float,
    spread: float,
) -> np.ndarray:
    """Give those that are not carried a vague prior. Returns the inverse depths [N] to start from."""
    count = len(is_carried)
    at_typical = zeros(5, count)
    for i in range(count):
        at_typical[0, i], at_typical[1, i] = typical, 1.0
    right = right_rows(seen, inverse(rig), at_typical)
    for i in range(count):
        if not is_carried[i]:
            known[INVERSE_DEPTH, i], known[VARIANCE, i] = typical, (spread * typical) ** 2
            if seen[HAS_DISPARITY, i]:  # even a vague prior would pull the calibration, since there are many
                known[INVERSE_DEPTH, i] += right.columns[RESIDUAL, i] / right.by_depth[i]
                known[VARIANCE, i] = 1e4
            for k in range(LATENTS):
                known[LOADINGS + k, i] = 0.0
    return known[INVERSE_DEPTH].copy()


@compiled
def _refine(
    state: Filter,
    head: Head,
    known: np.ndarray,
    seen: np.ndarray,
    is_carried: np.ndarray,
    used: np.ndarray,
    depths: np.ndarray,
    prediction: Prediction,
    offset: np.ndarray,
    covariance: np.ndarray,
    config: OdometryConfig,
) -> tuple[Bundle, np.ndarray]:
    """The equations near their minimum, and the parameters' offsets there, starting from `offset`.

    The parameters' `covariance` is loosened for this, since the gate has yet to judge the prediction.
    """
    loose = covariance.copy()
    add_outer(loose, POSE, POSE, offset[:6], offset[:6], 1.0)
    add_diagonal(loose, RIGHT + 3, RIGHT + 3, 3, config.stereo_rotation**2 * head.is_stereo)
    add_diagonal(loose, 0, 0, PARAMETERS, 1e-12)
    prior = inverted(loose)
    twist, _ = camera_model.camera_twist(state, prediction)
    rig, to_right = camera_model.right_offset(state, head, twist)
    baseline = math.sqrt(dot(translation_of(head.left_from_right), translation_of(head.left_from_right)))
    least = config.min_noise if head.is_stereo else config.depth_noise * head.focal * baseline
    iteration = 0
    while True:
        skew, right = camera_model.skew_of(state, head, twist), to_right.copy()
        add_to(skew, offset[SKEW:RIGHT], 1.0)
        add_to(right, offset[RIGHT:DEPTHS], 1.0)
        camera_from_keyframe = inverse(camera_model.pose_at(prediction, offset[:6]))
        bundle = reduce(
            known,
            seen,
            is_carried,
            used,
            depths,
            camera_from_keyframe,
            skew,
            inverse(perturbed(rig, right)),
            offset[DEPTHS:],
            head.noise,
            least,
            config,
        )
        information = block_of(bundle.normal, 0, 0, PARAMETERS, PARAMETERS)
        add_block(information, 0, 0, prior, 1.0)
        gradient = bundle.normal[PARAMETERS, :PARAMETERS].copy()
        add_to(gradient, apply(prior, offset), -1.0)
        change = solve(information, gradient)
        iteration += 1
        if dot(change, gradient) < 0.5 * len(depths) or iteration == MAX_ITERATIONS:
            return bundle, offset
        add_to(offset, change, 1.0)
        add_to(depths, depth_changes(bundle, change), 1.0)


@compiled
def _hold_calibration(state: Filter, head: Head, joint: np.ndarray, correction: np.ndarray) -> None:
    """Keep a good calibration from being spoilt by the lenses' misfit, which every frame repeats.

    The misfit mimics a rotation of about its own size. So the prior is repeated with each frame too,
    under Cauchy's tails so that it lets go of a camera that has truly turned.
    """
    first = row_of(KEYFRAME + head.number) + STEREO_ROTATION
    misfit = (head.noise[2] / head.focal) ** 2
    jacobian, residual = zeros(3, len(joint)), np.zeros(3)
    for k in range(3):
        row = first + k
        angle = state.mean[row] + correction[row]
        information = max(1.0 / joint[row, row] - 1.0 / state.covariance[row, row], 0.0)
        jacobian[k, row] = math.sqrt(information * misfit / (misfit + angle**2))
        residual[k] = -angle * jacobian[k, row]
    add_to(correction, condition(joint, jacobian, residual, True), 1.0)


@compiled
def update(state: Filter, head: Head, view: View, situation: Situation, config: OdometryConfig) -> Outcome:
    """Locate a frame, and correct the filter and the head's noise. The caller renews the keyframe's pose."""
    first, size = row_of(KEYFRAME + head.number), len(state.mean)
    ids, seen = observations_of(view, head)
    known = pair(head, ids, seen, state.mean[first + LATENT : first + LATENT + LATENTS])
    count, typical = len(ids), typical_inverse_depth(head.landmarks)
    prediction = camera_model.predict_pose(state, head)
    twist, _ = camera_model.camera_twist(state, prediction)

    # Which motion is the scene's?
    offset, rival, ambiguity = np.zeros(PARAMETERS), np.zeros(6), np.zeros(6)
    agrees, used = np.zeros(count), np.zeros(count)
    if dot(seen[IS_KNOWN], seen[IS_KNOWN]) >= config.min_inliers:
        predicted = sandwich(prediction.jacobian, state.covariance)
        add_diagonal(predicted, 0, 0, 3, (1e-3 / typical) ** 2)  # this first fit holds all else as exact
        add_diagonal(predicted, 3, 3, 3, 1e-3**2)
        problem = outliers.Problem(
            known,
            seen,
            outliers.slack_of(known, head.noise[0]),
            camera_model.skew_of(state, head, twist),
            head.noise[0],
            typical,
            camera_model.pose_at(prediction, offset[:6]),
            inverted(predicted),
        )
        selection = outliers.select(problem, config)
        # The noise of a dark image gives tracks without depths, of which a few agree by chance.
        if dot(selection.used, seen[HAS_DISPARITY]) or dot(selection.used, selection.used) > 0.15 * count:
            used = selection.used
        if dot(used, used):
            agrees, rival = selection.agrees, apply(adjoint(prediction.mounting), selection.rival)
            ambiguity = selection.ambiguity
            add_to(offset, camera_model.offset_of(prediction, selection.pose), 1.0)
    inliers, flows = int(dot(used, used)), flows_of(known, seen)
    has_moved = inliers > 0 and quantile(flows, used, STILL_SHARE) > config.keyframe_flow
    nis = np.zeros(SUSPECTS)

    # A frame that is not located becomes the keyframe if it has enough to start anew with.
    ranged = candidates = newly_ranged = 0.0
    for i in range(count):
        ranged += seen[HAS_DISPARITY, i] * (known[TRUST, i] >= 0)
        candidates += known[TRUST, i] >= 0
        newly_ranged += seen[HAS_DISPARITY, i] * seen[IS_KNOWN, i] * (1.0 - known[IS_RANGED, i])
    if not inliers and (candidates if situation.may_go_unranged else ranged) < config.min_inliers:
        return Outcome(
            0, 0, False, False, False, typical, nis, np.zeros(3), 0.0, rival, head.ids, head.landmarks
        )

    # All that agree refine it, with the calibration and their depths.
    spread = zeros(6, 6)
    add_diagonal(spread, 0, 0, 6, (head.noise[0] / head.focal) ** 2 if inliers else 1e6)
    jacobian, noise = camera_model.linearise(state, head, prediction, offset[:6], spread)
    add_outer(noise, POSE, POSE, ambiguity, ambiguity, 0.0 if has_moved else 1.0)
    joint = augmented(state.covariance, jacobian, noise)
    rig, to_right = camera_model.right_offset(state, head, twist)
    vagueness = 10.0 if inliers or situation.has_scale else 1.0
    depths = _forget_depths(known, seen, agrees, perturbed(rig, to_right), typical, vagueness)
    covariance = block_of(joint, size, size, PARAMETERS, PARAMETERS)
    bundle, offset = _refine(
        state, head, known, seen, agrees, used, depths, prediction, offset, covariance, config
    )

    # The equations become a measurement U w = r of unit noise, for the gate and then the filter.
    information = zeros(PARAMETERS, PARAMETERS)
    add_block(information, 0, 0, block_of(bundle.normal, 0, 0, PARAMETERS, PARAMETERS), 1.0 / INFLATION)
    lower = cholesky(information)
    root = transposed(lower)
    residual = forward(lower, scaled(bundle.normal[PARAMETERS, :PARAMETERS], 1.0 / INFLATION))
    add_to(residual, apply(root, offset), 1.0)
    misfit = 3 * head.noise[2] / head.focal
    nis = reconcile(state, head.number, joint, jacobian, root, residual, situation.interval, misfit, config)
    has_failed = inliers and max(nis[TRANSLATION], nis[ROTATION]) > config.gate
    if has_failed and situation.is_aided and dot(used, known[TRUST]) < config.min_inliers:
        return Outcome(
            0, 0, False, True, False, typical, nis, np.zeros(3), 0.0, rival, head.ids, head.landmarks
        )
    measurement = zeros(PARAMETERS, size + PARAMETERS)
    add_block(measurement, 0, size, root, 1.0)
    correction = condition(joint, measurement, residual, not (inliers and state.is_adrift[0]))
    if head.is_stereo and inliers:
        _hold_calibration(state, head, joint, correction)
    skew = camera_model.skew_of(state, head, twist)
    correct(state, correction)
    for k in range(3):
        head.noise[k] = min(math.sqrt(head.noise[k] * bundle.noise[k]), config.max_noise * (k + 1))

    is_stale = inliers < MIN_SHARED * candidates or newly_ranged > (1 - MIN_SHARED) * count
    is_keyframe = has_moved or is_stale or state.anchor[0] < KEYFRAME
    landmarks = head.landmarks
    if is_keyframe:
        if inliers:
            judge(known, seen, agrees, flows, RIDING * config.keyframe_flow * has_moved)
        change = correction[size:].copy()
        add_to(change, offset, -1.0)
        add_to(skew, correction[size + SKEW : size + RIGHT], 1.0)
        add_to(skew, state.mean[first + KEYFRAME_SKEW : first + LATENT], 1.0)
        disparity = bundle.noise[1] / (head.focal * math.sqrt(dot(translation_of(rig), translation_of(rig))))
        landmarks, sensitivity = transfer(known, seen, agrees, bundle, change, skew, disparity**2, config)
        covariance = block_of(joint, size, size, PARAMETERS, PARAMETERS)
        latents, loadings = common_errors(sensitivity, landmarks[VARIANCE], covariance)
        add_block(landmarks, LOADINGS, 0, loadings, 1.0)
        renewed = zeros(3 + LATENTS, size + PARAMETERS)
        add_diagonal(renewed, 0, size + SKEW, 3, 1.0)
        add_diagonal(renewed, 0, first + KEYFRAME_SKEW, 3, 1.0)
        add_block(renewed, 3, size, latents, 1.0)
        rows = np.arange(first + KEYFRAME_SKEW, first + LATENT + LATENTS)
        replace_rows(joint, rows, renewed, zeros(len(rows), len(rows)))
        state.mean[first + KEYFRAME_SKEW : first + LATENT + LATENTS] = 0.0
    else:
        _prove(head, ids, agrees)
        ids = head.ids
    expected = 0.0
    for row in range(VELOCITY, VELOCITY + 3):
        expected += max(state.covariance[row, row] - joint[row, row], 0.0) / scale_of(state) ** 2
    assign(state.covariance, block_of(joint, 0, 0, size, size))
    velocity_change = scaled(correction[VELOCITY : VELOCITY + 3], 1.0 / scale_of(state))
    add_to(velocity_change, state.mean[VELOCITY : VELOCITY + 3], -correction[SCALE] / scale_of(state) ** 2)
    ranged = dot(bundle.right_agrees, bundle.right_agrees)
    return Outcome(
        inliers,
        int(ranged),
        is_keyframe,
        False,
        dot(rival, rival) > 0,
        typical_inverse_depth(landmarks),
        nis,
        velocity_change,
        expected,
        rival,
        ids,
        landmarks,
    )


@compiled
def _prove(head: Head, ids: np.ndarray, agrees: np.ndarray) -> None:
    """While the keyframe is held, new landmarks that agree earn their trust."""
    place = 0
    for i in range(len(ids)):
        if agrees[i]:
            while head.ids[place] < ids[i]:
                place += 1
            if head.landmarks[TRUST, place] == 0.0:
                head.landmarks[TRUST, place] = 1.0

"""Iterates a frame's equations to their minimum, over its pose, its calibration and the depths."""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    add_outer,
    add_to,
    apply,
    block_of,
    dot,
    inverted,
    solve,
)
from featmatch_ros.odometry import camera_model
from featmatch_ros.odometry.bundle import Bundle, depth_changes, reduce
from featmatch_ros.odometry.camera_model import DEPTHS, PARAMETERS, POSE, RIGHT, SKEW, Prediction
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import LATENTS, Filter
from featmatch_ros.odometry.landmarks import HAS_DISPARITY, INVERSE_DEPTH, LOADINGS, VARIANCE, Head, Pairs
from featmatch_ros.odometry.lie import inverse, perturb, perturbed, translation_of
from featmatch_ros.odometry.observations import triangulated
from featmatch_ros.odometry.outliers import Selection

MAX_ITERATIONS = 6


@compiled
def _forget_depths(pairs: Pairs, is_carried: np.ndarray, rig: np.ndarray, vagueness: float) -> np.ndarray:
    """Give those that are not carried a vague prior. Returns the inverse depths [N] to start from."""
    known, typical = pairs.known, pairs.inverse_depth
    by_range = triangulated(pairs.seen, inverse(rig), typical)
    for i in range(len(is_carried)):
        if not is_carried[i]:
            known[INVERSE_DEPTH, i], known[VARIANCE, i] = typical, (vagueness * typical) ** 2
            if pairs.seen[
                HAS_DISPARITY, i
            ]:  # there are many, so even a vague prior would pull the calibration
                known[INVERSE_DEPTH, i], known[VARIANCE, i] = by_range[i], 1e4
            for k in range(LATENTS):
                known[LOADINGS + k, i] = 0.0
    return known[INVERSE_DEPTH].copy()


@compiled
def refine(
    state: Filter,
    head: Head,
    pairs: Pairs,
    selection: Selection,
    prediction: Prediction,
    offset: np.ndarray,
    covariance: np.ndarray,
    vagueness: float,
    config: OdometryConfig,
) -> Bundle:
    """The equations near their minimum. `offset` [PARAMETERS] goes there, from the selection's pose.

    The parameters' `covariance` is loosened for this, since the gate has yet to judge the prediction. A depth
    that is neither carried nor measured has a sigma of `vagueness` times the typical one.
    """
    loose = covariance.copy()
    add_outer(loose, POSE, POSE, offset[:6], offset[:6], 1.0)
    add_diagonal(loose, RIGHT + 3, RIGHT + 3, 3, config.stereo_rotation**2 * head.is_stereo)
    add_diagonal(loose, 0, 0, PARAMETERS, 1e-12)
    prior = inverted(loose)
    rig, right = camera_model.right_offset(state, head, prediction.twist)
    depths = _forget_depths(pairs, selection.agrees, perturbed(rig, right), vagueness)
    baseline = translation_of(head.left_from_right)
    least = config.depth_noise * head.focal * math.sqrt(dot(baseline, baseline))
    pose, skew = selection.pose.copy(), camera_model.skew_of(state, head, prediction.twist)
    iteration = 0
    while True:
        bundle = reduce(
            pairs.known,
            pairs.seen,
            selection.agrees,
            selection.used,
            depths,
            inverse(pose),
            skew,
            inverse(perturbed(rig, right)),
            offset[DEPTHS:],
            head.noise,
            config.min_noise if head.is_stereo else least,
            config,
        )
        information = block_of(bundle.normal, 0, 0, PARAMETERS, PARAMETERS)
        add_block(information, 0, 0, prior, 1.0)
        gradient = apply(prior, offset)
        for k in range(PARAMETERS):
            gradient[k] = bundle.normal[PARAMETERS, k] - gradient[k]
        change = solve(information, gradient)
        iteration += 1
        if dot(change, gradient) < 0.5 * len(depths) or iteration == MAX_ITERATIONS:
            return bundle
        perturb(pose, change)
        add_to(skew, change[SKEW:RIGHT], 1.0)
        add_to(right, change[RIGHT:DEPTHS], 1.0)
        add_to(depths, depth_changes(bundle, change), 1.0)
        add_to(offset, change, 1.0)
        offset[:6] = 0.0
        add_to(offset, camera_model.offset_of(prediction, pose), 1.0)

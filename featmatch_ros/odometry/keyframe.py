"""Moves a head's landmarks into the frame in hand, when that becomes its keyframe."""

import math

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    add_gram,
    add_to,
    cholesky,
    dot,
    inner,
    times,
    whitened,
    zeros,
)
from featmatch_ros.odometry.bundle import Bundle, depth_changes
from featmatch_ros.odometry.camera_model import PARAMETERS, POSE, RIGHT, SKEW
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.correction import Posterior, Prior, redefine
from featmatch_ros.odometry.filter import KEYFRAME, KEYFRAME_SKEW, LATENT, LATENTS, Filter, row_of, scale_of
from featmatch_ros.odometry.landmarks import (
    INVERSE_DEPTH,
    IS_KNOWN,
    IS_RANGED,
    LANDMARK_ROWS,
    LOADINGS,
    PIXELS,
    RAY_X,
    RAY_Y,
    TRUST,
    VARIANCE,
    Head,
    Pairs,
    X,
    Y,
)
from featmatch_ros.odometry.lie import translation_of
from featmatch_ros.odometry.observations import deskewed

PENALTY, MAX_DISTRUST = 2.0, 10.0  # keyframes of agreement that make up for one of disagreement, and for all
PERSISTENCE = 3.0**2  # of a disparity's variance
PLACES = np.arange(PARAMETERS)
START = np.sin(np.outer(np.arange(LATENTS) + 1, np.arange(PARAMETERS) + 1))  # any vectors of full rank
RIDING = 0.25  # of `keyframe_flow`; a track that moves less may be fixed to the camera


@compiled
def flows_of(known: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The pixels [N] by which each track has moved since the keyframe."""
    flows = np.empty(seen.shape[1])
    for i in range(len(flows)):
        flows[i] = seen[PIXELS, i] * math.sqrt(
            (seen[X, i] - known[RAY_X, i]) ** 2 + (seen[Y, i] - known[RAY_Y, i]) ** 2
        )
    return flows


@compiled
def judge(known: np.ndarray, seen: np.ndarray, agrees: np.ndarray, flows: np.ndarray, riding: float) -> None:
    """Count a keyframe for or against each landmark.

    What rides with the camera agrees with the scene at times, so it earns no trust below the flow `riding`.
    """
    for i in range(len(agrees)):
        trust = known[TRUST, i]
        if agrees[i]:
            known[TRUST, i] = min(trust + (flows[i] >= riding), 1.0)
        elif seen[IS_KNOWN, i]:
            known[TRUST, i] = max(min(trust, 0.0) - PENALTY, -MAX_DISTRUST)


@compiled
def _common_errors(
    sensitivity: np.ndarray, variances: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The new latents z = V w, as V [LATENTS, PARAMETERS], and the depths' loadings [LATENTS, N] on them.

    The depths depend on the parameters w, of `covariance` P, through C = `sensitivity` [PARAMETERS, N].
    The latents are the principal components of that, against each depth's own variance: the leading
    eigenvectors of P C W C^T, by subspace iteration. They have unit covariance, so the loadings are V P C.
    """
    weights = np.empty(len(variances))
    for i in range(len(weights)):
        weights[i] = 1.0 / variances[i]
    gram = zeros(PARAMETERS, PARAMETERS)
    add_gram(gram, sensitivity, PLACES, weights)
    spread = zeros(LATENTS, PARAMETERS)  # V P
    for k in range(LATENTS):
        for j in range(PARAMETERS):
            spread[k, j] = math.sqrt(max(covariance[j, j], 0.0)) * START[k, j]
    latents = spread
    for _ in range(2):
        latents = times(spread, gram)
        spread = times(latents, covariance)
        root = cholesky(inner(spread, latents))
        latents, spread = whitened(root, latents), whitened(root, spread)
    return latents, times(spread, sensitivity)


@compiled
def _transfer(
    known: np.ndarray,
    seen: np.ndarray,
    is_carried: np.ndarray,
    bundle: Bundle,
    change: np.ndarray,
    skew: np.ndarray,
    disparity_variance: float,
    config: OdometryConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks [LANDMARK_ROWS, N] in this frame, and their sensitivity [PARAMETERS, N].

    `change` leads from the bundle's parameters to the filter's. A patch has much the same error in every
    stereo match, which averaging would only seem to remove. So a depth that has had one, of
    `disparity_variance`, goes on with three sigmas of that.
    """
    count = len(is_carried)
    landmarks, sensitivity = zeros(LANDMARK_ROWS, count), np.empty((PARAMETERS, count))
    changes, moved = depth_changes(bundle, change), bundle.moved
    for k in range(PARAMETERS):
        for i in range(count):
            sensitivity[k, i] = -bundle.coupling[k, i] * bundle.variances[i] * moved[1, i]
    for k in range(3):
        add_to(sensitivity[POSE + 2 + k], moved[2 + k], 1.0)
        add_to(landmarks[INVERSE_DEPTH], moved[2 + k], change[POSE + 2 + k])
    for i in range(count):
        landmarks[RAY_X, i], landmarks[RAY_Y, i] = deskewed(seen[X, i], seen[Y, i], skew[0], skew[1], skew[2])
        landmarks[INVERSE_DEPTH, i] += moved[0, i] + moved[1, i] * changes[i]
        variance = bundle.variances[i] * moved[1, i] ** 2 + (config.depth_drift * moved[0, i]) ** 2
        landmarks[VARIANCE, i] = (
            variance + PERSISTENCE * is_carried[i] * bundle.right_agrees[i] * disparity_variance
        )
        landmarks[TRUST, i] = known[TRUST, i]
        landmarks[IS_RANGED, i] = max(bundle.right_agrees[i], known[IS_RANGED, i] * is_carried[i])
    return landmarks, sensitivity


@compiled
def renewed_landmarks(
    state: Filter,
    head: Head,
    pairs: Pairs,
    is_carried: np.ndarray,
    bundle: Bundle,
    change: np.ndarray,
    skew: np.ndarray,
    prior: Prior,
    posterior: Posterior,
    covariance: np.ndarray,
    config: OdometryConfig,
) -> np.ndarray:
    """The landmarks [LANDMARK_ROWS, N] in this frame. The head's latents and keyframe's skew become theirs.

    `skew` is the predicted one, and `covariance` the parameters' after the update.
    """
    first, size = row_of(KEYFRAME + head.number), len(state.mean)
    add_to(skew, posterior.correction[size + SKEW : size + RIGHT], 1.0)
    add_to(skew, state.mean[first + KEYFRAME_SKEW : first + LATENT], 1.0)
    baseline = translation_of(head.left_from_right)
    variance = (bundle.noise[1] / (head.focal * scale_of(state))) ** 2 / dot(baseline, baseline)
    landmarks, sensitivity = _transfer(
        pairs.known, pairs.seen, is_carried, bundle, change, skew, variance, config
    )
    latents, loadings = _common_errors(sensitivity, landmarks[VARIANCE], covariance)
    add_block(landmarks, LOADINGS, 0, loadings, 1.0)
    combination = zeros(3 + LATENTS, size + PARAMETERS)
    add_diagonal(combination, 0, size + SKEW, 3, 1.0)
    add_diagonal(combination, 0, first + KEYFRAME_SKEW, 3, 1.0)
    add_block(combination, 3, size, latents, 1.0)
    redefine(prior, posterior, first + KEYFRAME_SKEW, combination)
    state.mean[first + KEYFRAME_SKEW : first + LATENT + LATENTS] = 0.0
    return landmarks


@compiled
def prove(head: Head, ids: np.ndarray, agrees: np.ndarray) -> None:
    """While the keyframe is held, new landmarks that agree earn their trust."""
    place = 0
    for i in range(len(ids)):
        if agrees[i]:
            while head.ids[place] < ids[i]:
                place += 1
            if head.landmarks[TRUST, place] == 0.0:
                head.landmarks[TRUST, place] = 1.0

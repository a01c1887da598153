"""The few parameters through which one head's frame depends on the state.

The images are reduced to normal equations in these, so the filter's size costs nothing per landmark.
"""

from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_column,
    add_diagonal,
    add_to,
    apply,
    assign,
    block_of,
    dot,
    inverted,
    sandwich,
    scaled,
    times,
    transposed,
    zeros,
)
from featmatch_ros.odometry.filter import (
    CURRENT,
    KEYFRAME,
    KEYFRAME_SKEW,
    LATENT,
    LATENTS,
    READOUT,
    SCALE,
    STEREO_DELAY,
    STEREO_ROTATION,
    Filter,
    motion_between,
    row_of,
    scale_of,
    twist_of,
)
from featmatch_ros.odometry.landmarks import Head
from featmatch_ros.odometry.lie import (
    adjoint,
    compose,
    difference,
    inverse,
    perturbed,
    stretched,
    translation_of,
)

# The first row of each: the pose in the keyframe, the skew, the right camera's pose, and the latents.
POSE, SKEW, RIGHT, DEPTHS = 0, 6, 9, 15
PARAMETERS = DEPTHS + LATENTS


class Prediction(NamedTuple):
    """A head's pose in its keyframe, and its twist. Both have their errors along the camera's axes."""

    body: np.ndarray  # [4, 4], the body's motion
    mounting: np.ndarray  # [4, 4], body from camera, in map units
    jacobian: np.ndarray  # [6, n], the pose's
    cross: np.ndarray  # [n, 6]: the state's covariance with the pose
    covariance: np.ndarray  # [6, 6]
    twist: np.ndarray  # [6]
    twist_jacobian: np.ndarray  # [6, n]


@compiled
def predict_pose(state: Filter, head: Head) -> Prediction:
    """With the body's motion B and the mounting M, the camera's is M^-1 B M."""
    body, by_state = motion_between(state, KEYFRAME + head.number, CURRENT)
    mounting = stretched(head.body_from_camera, scale_of(state))
    to_camera = adjoint(inverse(mounting))
    jacobian = times(to_camera, by_state)
    cross = transposed(times(jacobian, state.covariance))
    twist, by_state = twist_of(state)
    covariance = times(jacobian, cross)
    return Prediction(
        body, mounting, jacobian, cross, covariance, apply(to_camera, twist), times(to_camera, by_state)
    )


@compiled
def pose_at(prediction: Prediction, offset: np.ndarray) -> np.ndarray:
    """The keyframe from the camera [4, 4], at an `offset` [6] from the prediction."""
    body = perturbed(prediction.body, apply(adjoint(prediction.mounting), offset))
    return compose(inverse(prediction.mounting), compose(body, prediction.mounting))


@compiled
def offset_of(prediction: Prediction, pose: np.ndarray) -> np.ndarray:
    """The inverse of `pose_at`."""
    camera_from_body = inverse(prediction.mounting)
    body = compose(prediction.mounting, compose(pose, camera_from_body))
    return apply(adjoint(camera_from_body), difference(prediction.body, body))


@compiled
def skew_of(state: Filter, head: Head, twist: np.ndarray) -> np.ndarray:
    """The frame's skew [3], less what is still in the keyframe's rays."""
    first = row_of(KEYFRAME + head.number)
    skew = scaled(twist[3:], state.mean[first + READOUT])
    add_to(skew, state.mean[first + KEYFRAME_SKEW : first + LATENT], -1.0)
    return skew


@compiled
def right_offset(state: Filter, head: Head, twist: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The calibrated left_from_right in map units, and the small motion [6] to where the right camera is.

    That is its rotation, and the twist for as long as it exposes after the left one.
    """
    first = row_of(KEYFRAME + head.number)
    rig = stretched(head.left_from_right, scale_of(state))
    offset = scaled(apply(adjoint(inverse(rig)), twist), state.mean[first + STEREO_DELAY])
    add_to(offset[3:], state.mean[first + STEREO_ROTATION : first + STEREO_DELAY], 1.0)
    return rig, offset


@compiled
def linearise(
    state: Filter, head: Head, prediction: Prediction, offset: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """The parameters' Jacobian [PARAMETERS, n], and the covariance of what that leaves out.

    The skew and the right camera's pose hold products of a time and the twist. So the twist is taken as it
    will be once the pose is known to lie at `offset`, with the variance `spread`, and the product of the two
    errors counts as noise.
    """
    first = row_of(KEYFRAME + head.number)
    mean, covariance = state.mean, state.covariance
    innovation = prediction.covariance.copy()
    add_diagonal(innovation, 0, 0, 6, spread)
    shared = times(prediction.twist_jacobian, prediction.cross)
    gain = times(shared, inverted(innovation))
    twist, by_state = apply(gain, offset), prediction.twist_jacobian
    add_to(twist, prediction.twist, 1.0)
    unknown = sandwich(by_state, covariance)
    variances = zeros(6, 6)
    for i in range(6):  # before the first step the twist is unknown, but not beyond what cameras can follow
        variances[i, i] = min(
            max(unknown[i, i] - dot(gain[i], shared[i]), 0.0), scale_of(state) ** 2 if i < 3 else 0.25
        )

    jacobian, noise = zeros(PARAMETERS, len(mean)), zeros(PARAMETERS, PARAMETERS)
    assign(jacobian, prediction.jacobian)
    add_block(jacobian, SKEW, 0, block_of(by_state, 3, 0, 3, len(mean)), mean[first + READOUT])
    add_column(jacobian, SKEW, first + READOUT, twist[3:], 1.0)
    add_diagonal(jacobian, SKEW, first + KEYFRAME_SKEW, 3, -1.0)
    add_block(
        noise, SKEW, SKEW, block_of(variances, 3, 3, 3, 3), covariance[first + READOUT, first + READOUT]
    )

    right_from_left = inverse(head.left_from_right)
    to_right = adjoint(stretched(right_from_left, scale_of(state)))
    delay = first + STEREO_DELAY
    add_block(jacobian, RIGHT, 0, times(to_right, by_state), mean[delay])
    add_column(jacobian, RIGHT, delay, apply(to_right, twist), 1.0)
    add_column(jacobian, RIGHT, SCALE, translation_of(right_from_left), -1.0)
    add_diagonal(jacobian, RIGHT + 3, first + STEREO_ROTATION, 3, 1.0)
    add_block(noise, RIGHT, RIGHT, sandwich(to_right, variances), covariance[delay, delay])
    add_diagonal(jacobian, DEPTHS, first + LATENT, LATENTS, 1.0)
    return jacobian, noise

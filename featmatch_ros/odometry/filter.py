"""The state of the error-state Kalman filter, and the operations that every model is written in.

The body is the rig's first camera. Everything is expressed along its present axes, so no initial attitude is
needed. Earlier poses are kept as clones T = clone_from_body, each perturbed on the right: the frame in hand,
the one before, and each head's keyframe. The motion between two of them, A C^-1, has the error
Ad(C) (a - c).

Lengths are in map units, of which `SCALE` make a metre. That is 1 unless one camera has started the map, and
then it enters the IMU's equations linearly, so the filter needs no separate initialisation.

The world pose is that of one clone, the anchor. No measurement corrects it, so that what is learnt now does
not make the path jump; its covariance stays true as in Schmidt's filter. Only after frames that were not
located does the new velocity mend the way that was predicted.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_column,
    add_diagonal,
    add_product,
    add_to,
    apply,
    assign,
    block_of,
    cholesky,
    dot,
    forward,
    times,
    transposed,
    whitened,
    zeros,
)
from featmatch_ros.odometry.lie import (
    adjoint,
    compose,
    hat,
    inverse,
    orthonormal,
    perturb,
    stretched,
    translation_of,
)

# The first row of each part of the state. Vectors have three rows, and poses six.
VELOCITY = 6  # of the point at which the IMU sits
RATE = 9
GYRO_BIAS = 12
ACCEL_BIAS = 15
GRAVITY = 18
IMU_ROTATION = 21  # against its calibration
SCALE = 24
IMU_DELAY = 25  # IMU time = camera time + the calibration's offset + this
FIRST_HEAD = 38
# Each head's rows, after those of its keyframe's pose.
STEREO_ROTATION = 6  # the right camera's, against its calibration
STEREO_DELAY = 9  # by which it exposes after the left
READOUT = 10
KEYFRAME_SKEW = 11  # the error of the rolling shutter's rotation that was taken out of the keyframe's rays
LATENT = 14  # the errors that the landmarks' depths have in common
LATENTS = 4
HEAD_ROWS = LATENT + LATENTS
TWIST = np.arange(VELOCITY, RATE + 3)
UNKNOWN_TWIST = np.repeat([10.0, 2.0], 3)  # its sigmas
# The poses. Head h's keyframe is KEYFRAME + h.
WORLD, CURRENT, PREVIOUS, KEYFRAME = range(4)


class Filter(NamedTuple):
    """The functions here change it in place."""

    mean: np.ndarray  # [n]; a pose's rows are unused
    poses: np.ndarray  # [3 + heads, 4, 4]; WORLD is world_from_anchor, in metres
    covariance: np.ndarray  # [n, n]
    lever: np.ndarray  # [3]: the IMU's place in the body, in metres
    anchor: np.ndarray  # [1], int64: the pose that WORLD refers to
    is_adrift: np.ndarray  # [1], bool: the last pose was not measured, so WORLD may be corrected

    @classmethod
    def at_origin(cls, heads: int) -> "Filter":
        """With all of it 0 and certain, but for a scale of 1."""
        size = FIRST_HEAD + heads * HEAD_ROWS
        poses = np.tile(np.eye(4), (KEYFRAME + heads, 1, 1))
        return cls(
            np.eye(size)[SCALE].copy(),
            poses,
            np.zeros((size, size)),
            np.zeros(3),
            np.array([CURRENT]),
            np.zeros(1, bool),
        )

    def reset(self, rows: np.ndarray, mean: np.ndarray | float, sigmas: ArrayLike) -> None:
        """Make some rows independent of all others."""
        self.covariance[rows] = self.covariance[:, rows] = 0.0
        self.mean[rows], self.covariance[rows, rows] = mean, np.square(sigmas)

    def copy(self) -> "Filter":
        """One that can be changed on trial."""
        return Filter(*[each.copy() for each in self])


@compiled
def row_of(pose: int) -> int:
    """The first row of a pose."""
    if pose >= KEYFRAME:
        return FIRST_HEAD + (pose - KEYFRAME) * HEAD_ROWS
    return 0 if pose == WORLD else FIRST_HEAD - 6 * (KEYFRAME - pose)


@compiled
def scale_of(state: Filter) -> float:
    """Map units in a metre. It is the root mean square, which is large and positive until it is measured."""
    return math.sqrt(state.mean[SCALE] ** 2 + state.covariance[SCALE, SCALE])


@compiled
def twist_of(state: Filter) -> tuple[np.ndarray, np.ndarray]:
    """The body's twist [6], and its Jacobian [6, n]: (v - w x r, w) for the lever r."""
    jacobian = zeros(6, len(state.mean))
    add_diagonal(jacobian, 0, VELOCITY, 6, 1.0)
    add_block(jacobian, 0, RATE, hat(state.lever), scale_of(state))
    return apply(jacobian, state.mean), jacobian


@compiled
def motion_between(state: Filter, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    """The transform first_from_second of two clones, in map units, and its Jacobian [6, n]."""
    carried = adjoint(state.poses[second])
    jacobian = zeros(6, len(state.mean))
    add_block(jacobian, 0, row_of(first), carried, 1.0)
    add_block(jacobian, 0, row_of(second), carried, -1.0)
    return compose(state.poses[first], inverse(state.poses[second])), jacobian


@compiled
def metric_motion(state: Filter, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    """`motion_between` in metres."""
    motion, jacobian = motion_between(state, first, second)
    scale = scale_of(state)
    add_column(jacobian, 0, SCALE, translation_of(inverse(motion)), 1.0 / scale)
    for i in range(3):
        for j in range(jacobian.shape[1]):
            jacobian[i, j] /= scale
    return stretched(motion, 1.0 / scale), jacobian


@compiled
def world_pose(state: Filter) -> tuple[np.ndarray, np.ndarray]:
    """world_from_current in metres, and its Jacobian [6, n]."""
    motion, jacobian = metric_motion(state, state.anchor[0], CURRENT)
    add_block(jacobian, 0, 0, adjoint(inverse(motion)), 1.0)
    return compose(state.poses[WORLD], motion), jacobian


@compiled
def replace_rows(covariance: np.ndarray, rows: np.ndarray, jacobian: np.ndarray, noise: np.ndarray) -> None:
    """The errors of some `rows` [K] become J [K, n] times all errors, plus `noise` [K, K]."""
    cross = times(jacobian, covariance)
    across = transposed(cross)
    own = times(jacobian, across)
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for j in range(len(covariance)):
            covariance[row, j] = cross[i, j]
    for j in range(len(covariance)):
        for i in range(len(rows)):
            covariance[j, np.uint64(rows[i])] = across[j, i]
    for i in range(len(rows)):
        for j in range(len(rows)):
            covariance[np.uint64(rows[i]), np.uint64(rows[j])] = (own[i, j] + own[j, i]) / 2 + noise[i, j]


@compiled
def set_clone(state: Filter, pose: int, value: np.ndarray, jacobian: np.ndarray, noise: np.ndarray) -> None:
    """Give a pose a value [4, 4] that depends on the state."""
    assign(state.poses[pose], orthonormal(value))
    replace_rows(state.covariance, np.arange(row_of(pose), row_of(pose) + 6), jacobian, noise)


@compiled
def clone_current(state: Filter, pose: int) -> None:
    """Keep the frame in hand as another clone."""
    assign(state.poses[pose], state.poses[CURRENT])
    covariance = state.covariance
    target, source = row_of(pose), row_of(CURRENT)
    for i in range(6):
        for j in range(len(covariance)):
            covariance[target + i, j] = covariance[source + i, j]
    for j in range(len(covariance)):
        for i in range(6):
            covariance[j, target + i] = covariance[j, source + i]


@compiled
def move_anchor(state: Filter) -> None:
    """Make the frame in hand the anchor. All motion up to it is then final."""
    pose, jacobian = world_pose(state)
    set_clone(state, WORLD, pose, jacobian, zeros(6, 6))
    state.anchor[0] = CURRENT


@compiled
def renew_keyframe(state: Filter, head: int, becomes_anchor: bool) -> None:
    """Make the frame in hand a head's keyframe. It must become the anchor if the last one was."""
    if becomes_anchor:
        move_anchor(state)
        state.anchor[0] = KEYFRAME + head
    clone_current(state, KEYFRAME + head)


@compiled
def downdate(covariance: np.ndarray, gain: np.ndarray, holds_world: bool) -> None:
    """P loses Y^T Y, for the first n columns of the `gain` Y."""
    size = len(covariance)
    factors = np.empty((size, len(gain)))
    for k in range(len(gain)):
        for i in range(size):
            factors[i, k] = 0.0 if holds_world and i < 6 else -gain[k, i]
    add_product(covariance, factors, block_of(gain, 0, 0, len(gain), size), True)
    for i in range(size):
        for j in range(i):
            covariance[j, i] = covariance[i, j]


@compiled
def correct(state: Filter, correction: np.ndarray, holds_world: bool) -> None:
    """Add a correction [n or more] to the mean and the poses."""
    add_to(state.mean, correction[: len(state.mean)], 1.0)
    for pose in range(CURRENT if holds_world else WORLD, len(state.poses)):
        perturb(state.poses[pose], correction[row_of(pose) :])


@compiled
def fuse(state: Filter, jacobian: np.ndarray, residual: np.ndarray, gate: float) -> bool:
    """The Kalman update for a measurement with unit noise, if its NIS is within the `gate`.

    With C C^T = H P H^T + I and Y = C^-1 H P, the correction is Y^T C^-1 r, and P loses Y^T Y.
    """
    cross = times(jacobian, state.covariance)
    innovation = times(jacobian, transposed(cross))
    add_diagonal(innovation, 0, 0, len(innovation), 1.0)
    root = cholesky(innovation)
    weights = forward(root, residual)
    if not dot(weights, weights) < gate:
        return False
    gain = whitened(root, cross)
    correct(state, apply(transposed(gain), weights), True)
    downdate(state.covariance, gain, True)
    return True


@compiled
def is_finite(state: Filter) -> bool:
    """Whether no number has overflowed."""
    total = 0.0
    for i in range(len(state.mean)):
        total += state.mean[i] + state.covariance[i, i]
    for pose in range(len(state.poses)):
        total += state.poses[pose, 0, 0] + state.poses[pose, 0, 3]
    return math.isfinite(total)

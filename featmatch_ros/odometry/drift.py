"""The errors that the filter cannot see: of what it does not estimate, and of following the wrong motion.

A calibration's error is the same in every frame, so it grows with the displacement and not with its root. A
step s is taken to be measured as (I + E) s, where E [6, 6] is constant and has independent entries. The
pose's sensitivity C [6, 36] to them, in their sigmas, is carried along like any error of the pose.

Where the images overrule an aid, the aid may have been right. What they have forced on it is summed: its
dissent. Noise cancels in that sum and a lasting disagreement does not, however gently it comes. While the sum
stands out, the place that the aid would have led to is in the covariance.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.geometry.algebra import (
    add_block,
    add_diagonal,
    add_outer,
    add_to,
    apply,
    assign,
    dot,
    inner,
    sandwich,
    scaled,
    times,
    zeros,
)
from featmatch_ros.odometry.config import OdometryConfig
from featmatch_ros.odometry.filter import CURRENT, PREVIOUS, Filter, metric_motion, world_pose
from featmatch_ros.odometry.lie import adjoint, compose, inverse, log, motion_of

INERTIA, WHEELS, SOURCES = range(3)  # of dissent. That of the first is a velocity, and the other's a way
SIGNIFICANT = 6.0  # times its variance, the square of a sum stands out
LEVER = 0.01  # metres of translation for a radian of rotation
FAR = 0.1  # the inverse depth beyond which a rotation passes for no more translation
SLIDING = 2.5e-3  # radians for the root of a radian of flow
JITTER = 1e-3  # radians of flow that the steps of a standing camera may have
RESTING = 1e-3, 3e-4  # metres and radians that no pose is better than


class Drift(NamedTuple):
    """Along the body's axes in the last frame. The functions here change it in place."""

    pose: np.ndarray  # [4, 4], that frame's
    covariance: np.ndarray  # [6, 6], that pose's, without the sensitivity's part
    sensitivity: np.ndarray  # [6, 36]
    settled: np.ndarray  # [6, 6], the covariance of the tracks' sliding, and of the doubts that are past
    dissent: np.ndarray  # [SOURCES, 6], fading
    variance: np.ndarray  # [SOURCES]: what noise would give the square of that
    offset: np.ndarray  # [SOURCES, 6]: where the dissent has led
    is_open: np.ndarray  # [SOURCES]: 1 while it stands out

    @classmethod
    def none(cls) -> "Drift":
        """At the origin."""
        shapes = (6, 6), (6, 36), (6, 6), (SOURCES, 6), (SOURCES,), (SOURCES, 6), (SOURCES,)
        return cls(np.eye(4), *(np.zeros(shape) for shape in shapes))

    def copy(self) -> "Drift":
        """One that can be changed on trial."""
        return Drift(*[each.copy() for each in self])


class Sight(NamedTuple):
    """What the size of a step's errors depends on."""

    scale_error: float  # the share by which the way may be off
    inverse_depth: float  # the scene's typical one
    misfit: float  # 1 for the lenses of a well calibrated robot, and 0 for a simulator's
    disagreement: float  # the share by which the halves of the view disagree about a step


class Estimate(NamedTuple):
    """The fields are those of `Pose`."""

    transform: np.ndarray
    covariance: np.ndarray
    twist: np.ndarray
    twist_covariance: np.ndarray


@compiled
def _sigma(row: int, column: int, sight: Sight, config: OdometryConfig) -> float:
    """Of an entry of E. A lens's misfit bends a straight way, by more among near things."""
    if row < 3:
        return LEVER if column >= 3 else sight.scale_error if row == column else config.alignment
    return config.rotation_gain if column >= 3 else config.alignment * sight.inverse_depth


@compiled
def _unexplained(row: int, column: int, sight: Sight) -> float:
    """What a wrong model of the cameras adds to that: any motion may pass for any other of the same flow."""
    if (row < 3) == (column < 3):
        return sight.disagreement
    return sight.disagreement * (1.0 / max(sight.inverse_depth, FAR) if row < 3 else sight.inverse_depth)


@compiled
def _way_of(drift: Drift, source: int) -> np.ndarray:
    """Where a source would have led [6]. For the wheels, the offset is what has faded from their sum."""
    way = drift.offset[source].copy()
    add_to(way, drift.dissent[source], 1.0 if source == WHEELS else 0.0)
    return way


@compiled
def _carry_doubts(drift: Drift, back: np.ndarray, interval: float, memory: float) -> None:
    assign(drift.settled, sandwich(back, drift.settled))
    fading = math.exp(-interval / memory)
    for source in range(SOURCES):
        dissent, offset = drift.dissent[source], drift.offset[source]
        is_open = dot(dissent, dissent) > SIGNIFICANT * drift.variance[source] + RESTING[0] ** 2
        carried = apply(back, offset)
        if drift.is_open[source] and not is_open:
            way = _way_of(drift, source)
            add_outer(drift.settled, 0, 0, way, way, 1.0)
            carried[:] = 0.0
        offset[:] = 0.0
        add_to(offset, carried, 1.0 if is_open else fading)
        add_to(offset, dissent, interval if source == INERTIA else 1.0 - fading)
        drift.is_open[source] = is_open
        turned = apply(back, dissent)
        for i in range(6):
            dissent[i] = fading * turned[i]
        drift.variance[source] *= fading**2


@compiled
def _add_sliding(drift: Drift, motion: np.ndarray, sight: Sight) -> None:
    """Tracks slide on their surfaces as the view changes, and the way back does not undo that."""
    inverse_depth, way, turn = max(sight.inverse_depth, FAR), motion[:3], motion[3:]
    flow = math.sqrt(dot(way, way) * sight.inverse_depth**2 + dot(turn, turn))
    variance = SLIDING**2 * max(flow - JITTER, 0.0)
    add_diagonal(drift.settled, 0, 0, 3, variance / inverse_depth**2)
    add_diagonal(drift.settled, 3, 3, 3, variance)


@compiled
def estimate(
    state: Filter,
    drift: Drift,
    sight: Sight,
    elapsed: float,
    interval: float,
    jitter: float,
    config: OdometryConfig,
) -> Estimate:
    """Carry the drift on by `elapsed` seconds to the frame in hand, and give its pose with all errors.

    The twist is the mean over the `interval` since the frame before.
    """
    pose, by_state = world_pose(state)
    step = compose(inverse(drift.pose), pose)
    assign(drift.pose, pose)
    back, motion = adjoint(inverse(step)), motion_of(step)
    assign(drift.sensitivity, times(back, drift.sensitivity))
    for i in range(6):
        for j in range(6):
            sigma = math.sqrt(_sigma(i, j, sight, config) ** 2 + _unexplained(i, j, sight) ** 2)
            drift.sensitivity[i, 6 * i + j] += sigma * motion[j]
    _carry_doubts(drift, back, elapsed, config.memory)
    _add_sliding(drift, motion, sight)

    covariance = sandwich(by_state, state.covariance)
    add_block(covariance, 0, 0, drift.settled, 1.0)
    for source in range(SOURCES):
        way = _way_of(drift, source)
        add_outer(covariance, 0, 0, way, way, drift.is_open[source])
    assign(drift.covariance, covariance)
    add_block(covariance, 0, 0, inner(drift.sensitivity, drift.sensitivity), 1.0)
    add_diagonal(covariance, 0, 0, 3, RESTING[0] ** 2)
    add_diagonal(covariance, 3, 3, 3, RESTING[1] ** 2)

    step, by_state = metric_motion(state, PREVIOUS, CURRENT)
    twist = scaled(log(step), 1.0 / interval)
    spread = zeros(6, 6)
    add_block(spread, 0, 0, sandwich(by_state, state.covariance), 1.0 / interval**2)
    add_outer(spread, 0, 0, twist, twist, 2 * (jitter / interval) ** 2)
    add_outer(spread, 0, 0, twist[:3], twist[:3], sight.scale_error**2)
    add_outer(spread, 3, 3, twist[3:], twist[3:], config.alignment**2)
    for i in range(6):  # no image shows an error of scale; the others count in a step as far as the rig does
        for j in range(6):
            spread[i, i] += (sight.misfit * _sigma(i, j, sight, config) * twist[j]) ** 2
            spread[i, i] += (_unexplained(i, j, sight) * twist[j]) ** 2
    add_outer(spread, 0, 0, drift.dissent[INERTIA], drift.dissent[INERTIA], drift.is_open[INERTIA])
    return Estimate(pose, covariance, twist, spread)

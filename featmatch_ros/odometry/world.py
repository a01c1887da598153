"""The filter's place in the poses' frame: reading it, setting it, and holding it level or on a plane."""

import math

import numpy as np

from featmatch_ros.compiled import native
from featmatch_ros.geometry.se3 import inverse, quaternion, rigid
from featmatch_ros.odometry.drift import Drift, Estimate
from featmatch_ros.odometry.filter import (
    CURRENT,
    GRAVITY,
    KEYFRAME,
    WORLD,
    Filter,
    metric_motion,
    scale_of,
    twist_of,
)
from featmatch_ros.odometry.landmarks import INVERSE_DEPTH, RAY_X, RAY_Y, TRUST, VARIANCE, Head
from featmatch_ros.odometry.waypoint import UncertainPose

CONFINED = 1e-6  # the variance of what a plane fixes; a filter cannot take 0


def last(drift: Drift) -> UncertainPose:
    """The last pose that was given, with its errors."""
    return UncertainPose(drift.pose.copy(), drift.covariance.copy(), drift.sensitivity.copy())


def place(state: Filter, drift: Drift, pose: UncertainPose) -> None:
    """Put the frame in hand at a pose whose errors are independent of the filter's."""
    state.anchor[0] = CURRENT
    state.poses[WORLD] = pose.transform
    state.covariance[:6] = state.covariance[:, :6] = 0.0
    state.covariance[:6, :6] = pose.covariance
    drift.pose[:], drift.covariance[:], drift.sensitivity[:] = pose
    drift.settled[:] = drift.offset[:] = 0.0


def move(state: Filter, drift: Drift, transform: np.ndarray) -> None:
    """Put the last pose that was given somewhere near, with the same errors."""
    state.poses[WORLD] = transform @ inverse(drift.pose) @ state.poses[WORLD]
    drift.pose[:] = transform


def widen(drift: Drift, metres: float, radians: float) -> None:
    """Add the errors of a motion that nothing has measured."""
    drift.settled[:] += np.diag(np.repeat([metres, min(radians, math.pi)], 3) ** 2)


def upright(state: Filter, transform: np.ndarray, vertical: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """A pose, tilted about the body's point `pivot` until gravity points against the unit `vertical`."""
    up = transform[:3, :3] @ -state.mean[GRAVITY : GRAVITY + 3]
    axis = np.cross(up, vertical)
    sine = max(float(np.linalg.norm(axis)), 1e-12)
    tilted = rigid(axis / sine * math.atan2(sine, up @ vertical), np.zeros(3)) @ transform
    tilted[:3, 3] = transform[:3, 3] + (transform - tilted)[:3, :3] @ pivot
    return np.asarray(tilted)


def confined(found: Estimate, up: np.ndarray, height: float) -> Estimate:
    """On the plane at `height` along the unit normal `up`, and turned about that alone."""
    *axis, scalar = quaternion(found.transform[:3, :3])
    position = found.transform[:3, 3]
    transform = rigid(2 * math.atan2(up @ axis, scalar) * up, position + (height - up @ position) * up)
    keep = np.zeros((6, 6))  # projects on the translations along the plane and the rotation about `up`
    keep[3:, 3:] = np.outer(up, up)
    keep[:3, :3] = np.eye(3) - keep[3:, 3:]
    floor = CONFINED * (np.eye(6) - keep)
    return Estimate(
        transform,
        keep @ found.covariance @ keep + floor,
        keep @ found.twist,
        keep @ found.twist_covariance @ keep + floor,
    )


def with_present_twist(state: Filter, found: Estimate) -> Estimate:
    """With the filter's own twist, in place of the mean over a step."""
    twist, jacobian = twist_of(state)
    units = np.repeat([1 / scale_of(state), 1.0], 3)
    jacobian *= units[:, None]
    spread = jacobian @ state.covariance @ jacobian.T + found.twist_covariance
    return found._replace(twist=twist * units, twist_covariance=spread)


def points_of(state: Filter, head: Head) -> np.ndarray:
    """A head's landmarks [N, 3] that stand still, and whose depth is known to a third."""
    table = head.landmarks
    table = table[:, (table[TRUST] >= 0) & (table[INVERSE_DEPTH] > 3 * np.sqrt(table[VARIANCE]))]
    rays = np.stack([table[RAY_X], table[RAY_Y], np.ones(table.shape[1])], 1)
    motion, _ = native(metric_motion)(state, int(state.anchor[0]), KEYFRAME + head.number)
    camera = state.poses[WORLD] @ motion @ head.body_from_camera
    points = rays / (table[INVERSE_DEPTH, :, None] * scale_of(state))
    return np.asarray(points @ camera[:3, :3].T + camera[:3, 3])

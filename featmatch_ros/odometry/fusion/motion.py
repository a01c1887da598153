"""Motion models without an IMU: a constant twist, and wheel odometry."""

import math
from dataclasses import dataclass

import numpy as np

from featmatch_ros.geometry.matrices import BlockMatrix, outer
from featmatch_ros.geometry.se3 import exp, log
from featmatch_ros.odometry.fusion.kalman import GRAVITY, KINEMATICS, PREVIOUS, TWIST, Belief, Transition


@dataclass(frozen=True)
class MotionTuning:
    """What a robot or a hand may do unannounced, and what wheels may get wrong."""

    speed_walk: float = 2.0  # m/s/sqrt(s)
    rate_walk: float = 1.5  # rad/s/sqrt(s)
    walking_speed: float = 1.0  # m/s, at least, and rad/sqrt(s), of a camera that has long been lost
    longest_gap: float = 600.0  # seconds; a longer one is a jump of the clock
    unknown_speed: float = 30.0  # m/s
    unknown_rate: float = 3.0  # rad/s
    wheel_slip: float = 0.05  # of the distance and of the angle
    slip_time: float = 2.0  # seconds for which one slip lasts
    wheel_clock: float = 0.005  # seconds between the wheels' clock and the camera's
    wheel_walk: float = 0.02  # m/sqrt(s) and rad/sqrt(s): the sway that wheels do not see


TUNING = MotionTuning()
_UNKNOWN_TWIST = np.repeat([TUNING.unknown_speed, TUNING.unknown_rate], 3)

_JACOBIAN = BlockMatrix(
    # v w      biases  g
    "t  .      .  .    .",  # position
    ".  t      .  .    .",  # rotation
    "1  .      .  .    .",
    ".  1      .  .    .",
    ".  .      1  .    .",
    ".  .      .  1    .",
    ".  [g_t]  .  .    Back",  # an error in the step's rotation turns gravity too
)
# A random walk of the twist is its change by the end, and an independent excursion on the way.
_NOISE_ROOT = BlockMatrix(
    # the change of v, of w; the excursion of v, of w
    "v_mean  .         v_way  .",
    ".       w_mean    .      w_way",
    "v       .         .      .",
    ".       w         .      .",
    ".       .         .      .",
    ".       .         .      .",
    ".       [g_mean]  .      [g_way]",
)


def with_unknown_twist(belief: Belief) -> Belief:
    """The belief without any knowledge of the velocity and the angular rate."""
    return belief.with_kinematics(TWIST, np.zeros(6), _UNKNOWN_TWIST)


def constant_twist(kinematics: np.ndarray, interval: float, jitter: float) -> Transition:
    """The twist is a random walk in the camera's axes, so a vehicle stays on its curve.

    `jitter` is the interval's sigma.
    """
    twist = kinematics[TWIST]
    step = exp(twist * interval)
    back = step[:3, :3].T
    after = kinematics.copy()
    after[GRAVITY] = gravity = back.dot(kinematics[GRAVITY])
    jacobian = _JACOBIAN(t=interval, g_t=gravity * interval, Back=back)

    speed_sigma = TUNING.speed_walk * math.sqrt(interval)
    rate_sigma = TUNING.rate_walk * math.sqrt(interval)
    mean = interval / 2  # what each adds to the step, for its sigma
    way = interval / math.sqrt(12)
    root = _NOISE_ROOT(
        v=speed_sigma,
        v_mean=speed_sigma * mean,
        v_way=speed_sigma * way,
        w=rate_sigma,
        w_mean=rate_sigma * mean,
        w_way=rate_sigma * way,
        g_mean=gravity * (rate_sigma * mean),
        g_way=gravity * (rate_sigma * way),
    )
    noise = root.dot(root.T)
    noise[:6, :6] += outer(twist * jitter)
    return Transition(step, after, jacobian, noise)


def waiting(speed: float, unseen: float, interval: float) -> Transition:
    """No motion, for the last `interval` of a time `unseen` that is too long to extrapolate over.

    The position's sigma grows as if the camera kept its last `speed`, in any direction.
    """
    interval = min(interval, TUNING.longest_gap)
    unseen = min(unseen, TUNING.longest_gap)
    position = max(speed, TUNING.walking_speed) ** 2 * (unseen**2 - (unseen - interval) ** 2)
    rotation = min(TUNING.walking_speed**2 * interval, np.pi)
    variances = np.concatenate([np.repeat([position, rotation], 3), _UNKNOWN_TWIST**2, np.zeros(9)])
    return Transition(
        np.eye(4), np.zeros(KINEMATICS), np.zeros((6 + KINEMATICS, KINEMATICS)), np.diag(variances)
    )


def with_wheels(prior: Belief, step: np.ndarray, interval: float) -> Belief:
    """The predicted belief, corrected by the step [4, 4] that wheel odometry has measured."""
    twist = log(step) / interval
    speeds = np.repeat([np.linalg.norm(twist[:3]), np.linalg.norm(twist[3:])], 3)
    density = (TUNING.wheel_slip * speeds) ** 2 * TUNING.slip_time + TUNING.wheel_walk**2
    noise = np.diag(density * interval + (speeds * TUNING.wheel_clock) ** 2)
    return prior.corrected(prior.innovation(PREVIOUS, step, noise))

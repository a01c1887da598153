"""The errors that the filter cannot see: the calibration's, and having followed the wrong motion.

A calibration error is the same in every frame, so it grows with the displacement and not with its root. A
step with twist s is taken to be measured as (I + E) s, where E [6, 6] is constant and has independent
entries. The pose's sensitivity C [6, 36] to them, in their sigmas, is carried along like any error of the
pose, and adds C C^T to its covariance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import outer
from featmatch_ros.geometry.se3 import adjoint, inverse
from featmatch_ros.odometry.status import Reason


@dataclass(frozen=True)
class DriftTuning:
    """The sigmas of E, as a good calibration leaves them."""

    scale: float = 0.01  # of a translation: the baseline, and the disparities' offset
    alignment: float = 0.005  # of either motion: the focal length and the principal point
    bend: float = 0.005  # radians of rotation for a translation by the scene's depth
    lever: float = 0.01  # metres of translation for a radian of rotation
    without_depth: float = 5.0  # what one camera alone multiplies the translation's errors by
    covered_rig_error: float = 5.0  # a rig that is worse than this many good ones widens the pose's too
    resting: tuple[float, float] = 1e-3, 3e-4  # metres and radians that no pose is better than
    doubt_time: float = 2.0  # seconds for which a rejected velocity may still be the true one


TUNING = DriftTuning()
_SIGMAS = np.full((6, 6), TUNING.alignment)  # of E, but for the bend
_SIGMAS[:3, 3:] = TUNING.lever
_SIGMAS[3:, :3] = 0
_SIGMAS[range(3), range(3)] = TUNING.scale
_BEND = np.zeros((6, 6))  # for each unit of inverse depth
_BEND[3:, :3] = TUNING.bend
_GAINS = np.kron(np.diag([TUNING.scale, TUNING.alignment]) ** 2, np.ones((3, 3)))
_WITHOUT_DEPTH = np.repeat([TUNING.without_depth, 1], 3)
_EYE = np.eye(6)
_RESTING = np.diag(np.repeat(TUNING.resting, 3) ** 2)
_ROWS = np.eye(6).repeat(6, 1)  # puts the entry (i, j) of E in row i and column 6i + j


class Sight(NamedTuple):
    """What the size of a step's errors depends on."""

    inverse_depth: float = 0.0  # the scene's typical one
    rig_error: float = 1.0  # 1 for a good calibration
    has_depth: bool = True


class Doubt(NamedTuple):
    """A motion that was rejected, but may be the true one."""

    reason: Reason
    twist: np.ndarray  # [6], less the one that was followed
    seconds_left: float = TUNING.doubt_time


class Drift(NamedTuple):
    """Along the current camera's axes."""

    sensitivity: np.ndarray = np.zeros((6, 36))
    offset: np.ndarray = np.zeros(6)  # where the motion in doubt would have led
    past_doubts: np.ndarray = np.zeros((6, 6))  # the covariance of the offsets of earlier ones
    doubt: Doubt | None = None
    twist_covariance: np.ndarray = np.zeros((6, 6))  # of the last step

    @property
    def covariance(self) -> np.ndarray:
        """Of the pose, [6, 6]."""
        return np.asarray(self.sensitivity.dot(self.sensitivity.T) + self.doubts + _RESTING)

    @property
    def doubts(self) -> np.ndarray:
        """The part of that which the open doubt and the past ones make."""
        return self.past_doubts + outer(self.offset) if self.doubt else self.past_doubts

    def doubting(self, doubt: Doubt) -> "Drift":
        """With a new doubt. An open one is renewed, and keeps its velocity if that differs more."""
        if self.doubt and self.doubt.seconds_left > 0:
            velocity = max(self.doubt.twist[:3], doubt.twist[:3], key=lambda each: each @ each)
            seconds = max(self.doubt.seconds_left, doubt.seconds_left)
            doubt = Doubt(doubt.reason, np.concatenate([velocity, doubt.twist[3:]]), seconds)
        return self._replace(doubt=doubt)

    def acquitted(self) -> "Drift":
        """Without the open doubt, once its source has turned out wrong."""
        return self._replace(doubt=None, offset=np.zeros(6))

    def after(self, step: np.ndarray, twist: np.ndarray, interval: float, sight: Sight) -> "Drift":
        """One step [4, 4] later."""
        if not sight.has_depth:
            twist = twist * _WITHOUT_DEPTH
        errors = (_SIGMAS + _BEND * sight.inverse_depth) * twist
        back = adjoint(inverse(step))
        worse = max(1.0, sight.rig_error / TUNING.covered_rig_error)
        sensitivity = back.dot(self.sensitivity) + _ROWS * (errors.ravel() * (interval * worse))

        # No image shows an error of scale. The others count in one step as far as the rig shows them.
        twist_covariance = _GAINS * outer(twist) + _EYE * errors.dot(errors.T) * sight.rig_error**2

        offset = back.dot(self.offset)
        past_doubts = back.dot(self.past_doubts).dot(back.T)
        doubt = self.doubt
        if doubt and doubt.seconds_left <= 0:
            past_doubts += outer(offset)
            offset = np.zeros(6)
            doubt = None
        elif doubt:
            offset += doubt.twist * interval
            twist_covariance += outer(doubt.twist)
            # A velocity lasts unless something changes it; an angular rate is measured anew in each frame.
            doubt = Doubt(doubt.reason, doubt.twist * (1, 1, 1, 0, 0, 0), doubt.seconds_left - interval)
        return Drift(sensitivity, offset, past_doubts, doubt, twist_covariance)

"""Compares a gyro with the rotation that the images show, and names the likely cause if they disagree."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.se3 import angles_of
from featmatch_ros.geometry.two_view import median
from featmatch_ros.geometry.two_view_rotation import RelativeRotation, best_orthogonal
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.gyro import angle_steps
from featmatch_ros.sensors.imu import ImuSamples

DEGREES = 180 / np.pi
LAGS = np.arange(-100, 101) * 0.005  # seconds that are tried
_SUM = np.ones(3)


@dataclass(frozen=True)
class CheckTuning:
    """The disagreement is the median difference of the two rates, once a bias is allowed for."""

    window: int = 40  # frames
    min_frames: int = 6
    max_bias: float = 0.15  # rad/s
    max_share: float = 0.4  # of the median rate; a gyro that differs by more is set aside
    cleared_share: float = 0.2  # and one that differs by less is taken back
    floor: float = 0.02  # rad/s of disagreement that are always allowed
    sigmas: float = 3.0  # of the images' own error, which are allowed too
    explained: float = 0.4  # of the disagreement that a cause may leave


class _Frame(NamedTuple):
    start: float
    end: float
    stamps: np.ndarray  # the samples' but the first
    steps: np.ndarray  # the angles up to each


def _median_length(vectors: np.ndarray) -> float:
    return math.sqrt(median((vectors * vectors).dot(_SUM)))


class GyroCheck:
    """`problem` is empty until the two have clearly disagreed, and again once they clearly agree."""

    def __init__(self, tuning: CheckTuning) -> None:
        self._tuning = tuning
        self._frames: deque[_Frame] = deque(maxlen=tuning.window)
        # A row for each frame: the mean rate by the images and by the gyro, in the camera's axes, and the
        # sigma of the first.
        self._rates = np.zeros((0, 7))
        self.problem = ""

    def add(self, samples: ImuSamples, seen: RelativeRotation) -> None:
        """Take in one frame's samples, and the rotation that the images show for it."""
        start = samples.start_ns / SECOND
        end = start + samples.duration
        steps = angle_steps(samples)
        sigma = math.sqrt(seen.covariance.trace())
        row = np.array([[*angles_of(seen.matrix.T), *steps.sum(0).tolist(), sigma]]) / samples.duration
        self._frames.append(_Frame(start, end, start + samples.times[1:], steps))
        self._rates = np.concatenate([self._rates, row])[-self._tuning.window :]
        if len(self._frames) >= self._tuning.min_frames:
            self._judge()

    def _disagreement(self, seen: np.ndarray, measured: np.ndarray) -> float:
        differences = measured - seen
        bias = median(differences, axis=0)
        allowed_share = min(1.0, self._tuning.max_bias / max(math.hypot(*bias.tolist()), 1e-12))
        return _median_length(differences - allowed_share * bias)

    def _judge(self) -> None:
        tuning = self._tuning
        seen = self._rates[:, :3]
        measured = self._rates[:, 3:6]
        noise = tuning.floor + tuning.sigmas * float(median(self._rates[:, 6]))
        rate = _median_length(seen)
        disagreement = self._disagreement(seen, measured)
        if disagreement > noise + tuning.max_share * rate:
            self.problem = self._cause(seen, measured, tuning.explained * disagreement)
        elif disagreement < tuning.cleared_share * rate - tuning.floor:  # at rest, any gyro agrees
            self.problem = ""

    def _cause(self, seen: np.ndarray, measured: np.ndarray, allowed: float) -> str:
        """Tries each usual mistake, and names the one that leaves the least disagreement."""
        rate = _median_length(seen)
        if self._disagreement(seen, measured / DEGREES) < allowed and _median_length(measured) > 15 * rate:
            return "its rates are far too large. Are they degrees a second? They must be radians"
        if _median_length(measured) < 0.1 * rate:
            return "it reads nearly nothing while the camera turns. Is its gyro on, and in radians a second?"
        remounted = (
            measured @ best_orthogonal(measured - measured.mean(0), seen - seen.mean(0), proper=False).T
        )
        lag, after_lag = self._best_lag(seen)
        after_remounting = self._disagreement(seen, remounted)
        if after_lag < min(allowed, after_remounting):
            return (
                f"its clock seems to be {abs(lag):.2f} s {'ahead of' if lag > 0 else 'behind'} the camera's. "
                "Stamp both with one clock, or calibrate the time offset"
            )
        if after_remounting < allowed:
            return "it turns about other axes than the images do. Check its mounting: T_cam_imu, or TF"
        return "it turns otherwise than the images do. Check its mounting (T_cam_imu, or TF), units and clock"

    def _best_lag(self, seen: np.ndarray) -> tuple[float, float]:
        """The shift of the gyro's stamps that fits best, and the disagreement that it leaves."""
        stamps = np.concatenate([[self._frames[0].start], *(frame.stamps for frame in self._frames)])
        angles = np.vstack([np.zeros(3), *(frame.steps for frame in self._frames)]).cumsum(0)
        spans = np.array([(frame.start, frame.end) for frame in self._frames])
        shifted = spans + LAGS[:, None, None]
        swept = np.stack([np.interp(shifted, stamps, angle) for angle in angles.T], 3)
        rates = (swept[:, :, 1] - swept[:, :, 0]) / (spans[:, 1:] - spans[:, :1])
        covered = (shifted[:, :, 0] >= stamps[0]) & (shifted[:, :, 1] <= stamps[-1])
        counts = covered.sum(1).clip(1)
        differences = (rates - seen) * covered[:, :, None]
        spreads = (
            np.square(differences).sum((1, 2)) / counts - np.square(differences.sum(1)).sum(1) / counts**2
        )
        best = np.argmin(np.where(counts > len(spans) / 2, spreads, np.inf))
        return float(LAGS[best]), self._disagreement(seen[covered[best]], rates[best, covered[best]])

"""Compares a gyro with the rotation that the images show, and names the likely cause if they disagree."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.frontend.estimation.gyro import angle_steps
from featmatch_ros.frontend.estimation.se3 import rotation_vector
from featmatch_ros.frontend.estimation.two_view import median
from featmatch_ros.frontend.estimation.two_view_rotation import RelativeRotation, best_orthogonal
from featmatch_ros.frontend.imu import ImuSamples

DEGREES = 180 / np.pi
LAGS = np.arange(-100, 101) * 0.005  # seconds that are tried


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
    seen: np.ndarray  # the mean rate [3] by the images, in the camera's axes
    sigma: float  # of that
    measured: np.ndarray  # by the gyro, likewise
    stamps: np.ndarray  # the samples' but the first
    steps: np.ndarray  # the angles up to each


def _median_length(vectors: np.ndarray) -> float:
    return float(median(np.linalg.norm(vectors, axis=1)))


class GyroCheck:
    """`problem` is empty until the two have clearly disagreed, and again once they clearly agree."""

    def __init__(self, tuning: CheckTuning) -> None:
        self._tuning = tuning
        self._frames: deque[_Frame] = deque(maxlen=tuning.window)
        self.problem = ""

    def add(self, samples: ImuSamples, seen: RelativeRotation) -> None:
        """Take in one frame's samples, and the rotation that the images show for it."""
        start, end = samples.stamps[[0, -1]].tolist()
        steps = angle_steps(samples) @ samples.calibration.camera_from_imu[:3, :3].T
        rate = -rotation_vector(seen.matrix) / (end - start)
        sigma = float(np.sqrt(np.trace(seen.covariance))) / (end - start)
        self._frames.append(
            _Frame(start, end, rate, sigma, steps.sum(0) / (end - start), samples.stamps[1:], steps)
        )
        if len(self._frames) >= self._tuning.min_frames:
            self._judge()

    def _disagreement(self, seen: np.ndarray, measured: np.ndarray) -> float:
        bias = median(measured - seen, axis=0)
        bias *= min(1, self._tuning.max_bias / max(float(np.linalg.norm(bias)), 1e-12))
        return _median_length(measured - bias - seen)

    def _judge(self) -> None:
        tuning = self._tuning
        seen = np.array([frame.seen for frame in self._frames])
        measured = np.array([frame.measured for frame in self._frames])
        noise = tuning.floor + tuning.sigmas * float(
            median(np.array([frame.sigma for frame in self._frames]))
        )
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

"""Locates a camera among a keyframe's landmarks by robust Gauss-Newton.

A landmark is a ray m = (x, y, 1) of the keyframe and an inverse depth rho with a Gaussian prior. With (R, t)
the camera from the keyframe, it is predicted at

    q = R m + rho t,    (x', y', rho') = (q_x, q_y, rho) / q_z

and observed as normalised coordinates in the left camera and as an inverse depth, which is the right camera's
disparity or a depth image's reading. Inverse depth has the same noise near and far, so a far point fixes the
rotation and counts for little in the translation. As rho varies, the prediction runs along a straight line,
so the best rho for a pose takes one linear step. The Jacobians are taken there, and rho is then eliminated by
the Schur complement.

The state is (translation, rotation, skew, offset). The keyframe-from-camera pose is perturbed on the right,
along the camera's own axes. The skew is a rolling shutter's: the row at normalised height y is taken after a
further rotation of y * skew. The offset is common to all measured inverse depths, as when a stereo pair toes
in more than its calibration says. Both have zero-mean priors. Landmarks are weighed by Student's t.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.matrices import inverted, product
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.se3 import inverse, perturbed


@dataclass(frozen=True)
class PoseTuning:
    """The solver's settings. A landmark's chi-square has three degrees of freedom."""

    student_dof: float = 3.0
    cut: float = 70.0  # the chi-square beyond which a landmark is left out, once the noise is known
    max_steps: int = 16
    polishing_steps: int = 2
    settled: float = 0.7  # a step that leaves more than this share of the residuals is a linearisation's last
    linear_enough: float = 0.004  # a landmark may move this far on the plane z = 1 under one linearisation
    min_depth_ratio: float = 0.05  # q_z; a landmark is not followed to the camera's own plane


TUNING = PoseTuning()
MEDIAN_CHI_SQUARE = 2.37  # of three degrees of freedom
DAMPING = 1e-2  # the information of 10 m and 10 rad, which holds what no landmark observes


class Correspondences(NamedTuple):
    """N landmarks and their observations in the current frame. A weight is 1 / sigma."""

    points: np.ndarray  # [4, N]: x, y, 1 and the inverse depth in the keyframe
    observed: np.ndarray  # [4, N]: the same now
    weights: np.ndarray  # [4, N]: of x and y, of the keyframe's inverse depth, and of the observed one or 0
    prior: np.ndarray  # [10, 10], from `state_prior`


def state_prior(skew_sigma: float, offset_sigma: float) -> np.ndarray:
    """The information [10, 10] of the state before any landmark is looked at."""
    return np.asarray(_EYE * ([DAMPING] * 6 + [skew_sigma**-2] * 3 + [offset_sigma**-2]))


class Linearisation(NamedTuple):
    """The whitened residuals near one pose, as linear functions of (the state's change, 1)."""

    pose: np.ndarray
    system: np.ndarray  # [11, 4, N], with the inverse depths eliminated
    depth_steps: np.ndarray  # [11, N]: how far along its line each landmark then moves
    depth_information: np.ndarray  # [N]
    absorbed: np.ndarray  # [4, N]: the share of a residual's variance that the inverse depth takes up
    foreshortening: np.ndarray  # [N]: t_z / q_z


class PoseFit(NamedTuple):
    """A state, and how each landmark agrees with it."""

    near: Linearisation
    change: np.ndarray  # [11]: the state's from there, and 1
    state_covariance: np.ndarray  # [10, 10]
    residuals: np.ndarray  # [4, N] in sigmas, in the order of the weights
    chi_square: np.ndarray  # [N]

    @property
    def pose(self) -> np.ndarray:
        """[4, 4], keyframe from camera."""
        return perturbed(self.near.pose, self.change[:6])

    @property
    def covariance(self) -> np.ndarray:
        """[6, 6], of the pose."""
        return self.state_covariance[:6, :6]

    @property
    def offset(self) -> tuple[float, float]:
        """What is to be added to every measured inverse depth, and its variance."""
        return self.change.item(_OFFSET), self.state_covariance.item(_OFFSET, _OFFSET)

    @property
    def skew_square(self) -> float:
        """The expected square of one of its components."""
        variances = self.state_covariance.diagonal().tolist()[6:9]
        return float(math.hypot(*self.change[6:9].tolist()) ** 2 + sum(variances)) / 3

    def depth_changes(self) -> np.ndarray:
        """What is to be added to each inverse depth [N] in the keyframe."""
        steps = self.change.dot(self.near.depth_steps)
        return np.asarray(steps / np.maximum(1.0 - steps * self.near.foreshortening, 0.5))


def _jacobian_table() -> np.ndarray:
    """The residuals' Jacobian by the pose and the offset, as coefficients [11 * 4, 16] of two factors."""
    factors = "xy1d"  # d is rho'
    rows = (
        "d1  .   -xd  -xy      11+xx  -y1  . . .  .",
        ".   d1  -yd  -11-yy   xy     x1   . . .  .",
        ".   .   .    .        .      .    . . .  11",
        ".   .   -dd  -yd      xd     .    . . .  11",
    )
    table = np.zeros((_STATE + 1, 4, 4, 4))
    for row, entries in enumerate(rows):
        for column, entry in enumerate(entries.split()):
            for term in entry.replace("-", " -").replace("+", " ").replace(".", "").split():
                first, second = map(factors.index, term[-2:])
                table[column, row, first, second] = -1 if term[0] == "-" else 1
    return table.reshape(-1, 16)


_STATE = 10
_OFFSET = 9
_JACOBIAN = _jacobian_table()
_EYE = np.eye(_STATE)
_UNKNOWN = _EYE / DAMPING
_NO_CHANGE = np.append(np.zeros(_STATE), 1)
_SUM = np.ones(4)  # a product with it adds up a landmark's rows, in a third of the time of `sum`


def project(camera_from_keyframe: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Landmarks [4, N] as (x', y', 1, rho') in another camera, and 1 / q_z [N]."""
    moved = camera_from_keyframe.dot(points)
    shrink = 1.0 / np.maximum(moved[2], TUNING.min_depth_ratio)
    moved *= shrink
    moved[2] = 1.0
    return moved, shrink


def linearise(pairs: Correspondences, pose: np.ndarray) -> PoseFit:
    """The fit that a pose gives as it is. Its covariance is not yet known."""
    camera_from_keyframe = inverse(pose)
    predicted, shrink = project(camera_from_keyframe, pairs.points)
    errors = pairs.observed - predicted

    direction = (camera_from_keyframe[:, 3:] - predicted * camera_from_keyframe[2, 3]) * shrink
    by_depth = direction * pairs.weights
    by_depth[2] = pairs.weights[2]
    depth_information = _SUM.dot(by_depth * by_depth)
    depth_gain = by_depth / depth_information
    predicted += direction * _SUM.dot(errors * pairs.weights * depth_gain)

    system = product(_JACOBIAN, (predicted[:, None] * predicted).reshape(16, -1)).reshape(_STATE + 1, 4, -1)
    system[6:9, :2] = system[3:6, :2] * pairs.observed[1]
    system[_STATE] = errors
    system *= pairs.weights
    depth_steps = _SUM @ (system * depth_gain)
    system -= depth_steps[:, None] * by_depth

    foreshortening = shrink * camera_from_keyframe[2, 3]
    near = Linearisation(pose, system, depth_steps, depth_information, by_depth * depth_gain, foreshortening)
    residuals = system[_STATE]
    return PoseFit(near, _NO_CHANGE, _UNKNOWN, residuals, _SUM.dot(residuals * residuals))


def _stepped(pairs: Correspondences, fit: PoseFit, weights: np.ndarray) -> PoseFit:
    """One step of reweighted least squares, with a weight [N] for each landmark."""
    system = fit.near.system
    columns = system.reshape(_STATE + 1, -1)
    normal = product((system[:_STATE] * weights).reshape(_STATE, -1), columns.T)
    covariance = inverted(normal[:, :_STATE] + pairs.prior)
    change = _NO_CHANGE.copy()
    change[:_STATE] -= covariance.dot(normal[:, _STATE])
    residuals = change.dot(columns).reshape(4, -1)
    return PoseFit(fit.near, change, covariance, residuals, _SUM.dot(residuals * residuals))


def _has_strayed(fit: PoseFit, nearest: float) -> bool:
    """Whether its linearisation no longer holds for a landmark whose inverse depth is `nearest`."""
    change = fit.change.tolist()
    return math.hypot(*change[:3]) * nearest + math.hypot(*change[3:6]) > TUNING.linear_enough


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The value that has this share of the weight below it."""
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(below[-1] * share)]])


def noise_ratio(chi_square: np.ndarray, say: np.ndarray) -> float:
    """How many times the expected variance the landmarks with a `say` show; at least 1."""
    return max(1.0, weighted_quantile(chi_square, say, 0.5) / MEDIAN_CHI_SQUARE)


def refine(pairs: Correspondences, fit: PoseFit, say: np.ndarray) -> tuple[PoseFit, float]:
    """The pose near that of a `fit` which most landmarks agree on, each with its `say` [N] from 0 to 1.

    Student's scale follows the median residual down, so that a distant start converges too. Its last value
    is returned too, as a `noise_ratio`. The scale settles before each new linearisation: at the translation
    of an unsettled step, the inverse depths could explain the outliers away.
    """
    gain = say * (TUNING.student_dof + 3)
    inverse_depths = pairs.points[3][say > 0.0]
    nearest = inverse_depths.item(inverse_depths.argmax())
    ratio = noise_ratio(fit.chi_square, say)
    for _ in range(TUNING.max_steps):
        fit = _stepped(pairs, fit, gain / (TUNING.student_dof * ratio + fit.chi_square))
        before, ratio = ratio, noise_ratio(fit.chi_square, say)
        if ratio > TUNING.settled * before or ratio == 1:
            if not _has_strayed(fit, nearest):
                break
            fit = linearise(pairs, fit.pose)
    return fit, ratio


def polish(pairs: Correspondences, fit: PoseFit, used: np.ndarray, ratio: float) -> PoseFit:
    """A fit improved by all `used` landmarks alike, but for those far beyond the known noise `ratio`."""
    gain = np.where(used, TUNING.student_dof + 3, 0.0)
    for _ in range(TUNING.polishing_steps):
        weights = gain / (TUNING.student_dof * ratio + fit.chi_square)
        weights[fit.chi_square > TUNING.cut * ratio] = 0.0
        fit = _stepped(pairs, fit, weights)
    return fit


def search(pairs: Correspondences, used: np.ndarray, threshold: float) -> np.ndarray | None:
    """A pose from no start, by PnP RANSAC on the `used` landmarks. `threshold` is on the plane z = 1."""
    used = used & (pairs.points[3] * pairs.weights[2] > 2)  # nearer than infinity by two sigmas
    if np.count_nonzero(used) < 6:
        return None
    points = pairs.points[:, used]
    solution = solve_pnp((points[:3] / points[3]).T, pairs.observed[:2, used].T, threshold, iterations=60)
    return inverse(solution.camera_from_points) if solution else None

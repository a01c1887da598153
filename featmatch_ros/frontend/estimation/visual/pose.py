"""Locates a camera among a keyframe's landmarks by robust Gauss-Newton.

A landmark is a ray m = (x, y, 1) of the keyframe and an inverse depth rho with a Gaussian prior. With (R, t)
the camera from the keyframe, it is predicted at

    q = R m + rho t,    (x', y', rho') = (q_x, q_y, rho) / q_z

and observed as normalised coordinates in the left camera and as an inverse depth, which is the right camera's
disparity or a depth image's reading. Inverse depth has the same noise near and far, so a far point fixes the
rotation and counts for little in the translation. Each rho is eliminated by the Schur complement.

The state is (translation, rotation, skew, offset). The keyframe-from-camera pose is perturbed on the right,
along the camera's own axes. The skew is a rolling shutter's: the row at normalised height y is taken after a
further rotation of y * skew. The offset is common to all measured inverse depths, as when a stereo pair toes
in more than its calibration says. Both have zero-mean priors. Landmarks are weighed by Student's t.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from featmatch_ros.frontend.estimation.se3 import inverse, rigid


@dataclass(frozen=True)
class PoseTuning:
    """The solver's settings. A landmark's chi-square has three degrees of freedom."""

    student_dof: float = 3.0
    cut: float = 70.0  # the chi-square beyond which a landmark is left out, once the noise is known
    linearisations: int = 8  # at most
    reweightings: int = 2  # for each linearisation
    linear_enough: float = 0.01  # a step that moves no landmark further on the plane z = 1 ends the search
    settled: float = 0.7  # unless the residuals have just fallen below this share
    min_depth_ratio: float = 0.05  # q_z; a landmark is not followed to the camera's own plane


TUNING = PoseTuning()
MEDIAN_CHI_SQUARE = 2.37  # of three degrees of freedom
DAMPING = 1e-2  # the information of 10 m and 10 rad, which holds what no landmark observes


class Correspondences(NamedTuple):
    """N landmarks and their observations in the current frame. A weight is 1 / sigma."""

    points: np.ndarray  # [4, N]: x, y, 1 and the inverse depth in the keyframe
    observed: np.ndarray  # [3, N]: x, y and the inverse depth now
    weights: np.ndarray  # [4, N]: of those three, and of the keyframe's inverse depth; 0 where unobserved
    skew_sigma: float
    offset_sigma: float


class Fit(NamedTuple):
    """A pose, and how each landmark agrees with it."""

    pose: np.ndarray  # [4, 4], keyframe from camera
    covariance: np.ndarray  # [6, 6]
    offset: float  # to be added to every measured inverse depth
    offset_variance: float
    skew_square: float  # the expected square of one of its components
    inverse_depths: np.ndarray  # [N] in the keyframe, refined
    depth_information: np.ndarray  # [N], 1 / their variance
    residuals: np.ndarray  # [4, N] in sigmas, in the order of the weights
    redundancy: np.ndarray  # [4, N]: the share of a residual's variance that the inverse depth leaves in it
    chi_square: np.ndarray  # [N]


def _jacobian_table() -> np.ndarray:
    """The Jacobian of (x', y', rho') by the pose, as coefficients [6 * 3, 16] of products of two factors."""
    factors = "xy1d"  # d is rho'
    rows = (
        "-d1  .    xd  xy       -11-xx  y1",
        ".    -d1  yd  11+yy    -xy     -x1",
        ".    .    dd  yd       -xd     .",
    )
    table = np.zeros((6, 3, 4, 4))
    for row, entries in enumerate(rows):
        for column, entry in enumerate(entries.split()):
            for term in entry.replace("-", " -").replace("+", " ").replace(".", "").split():
                first, second = map(factors.index, term[-2:])
                table[column, row, first, second] = -1 if term[0] == "-" else 1
    return table.reshape(18, 16)


_STATE = 10
_OFFSET = 9
_JACOBIAN = _jacobian_table()
_OBSERVED = np.array([0, 1, 3])  # x', y' and rho' among (x', y', 1, rho')


def project(camera_from_keyframe: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Landmarks [4, N] as (x', y', 1, rho') in another camera, and 1 / q_z [N]."""
    moved = camera_from_keyframe @ points
    shrink = 1 / np.maximum(moved[2], TUNING.min_depth_ratio)
    moved *= shrink
    moved[2] = 1
    return moved, shrink


def _linearise(
    pairs: Correspondences, pose: np.ndarray, inverse_depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whitened: the state's Jacobian with the residual last [11, 4, N], and the inverse depths' [4, N]."""
    count = len(inverse_depths)
    camera_from_keyframe = inverse(pose)
    points = pairs.points.copy()
    points[3] = inverse_depths
    seen, shrink = project(camera_from_keyframe, points)
    predicted = seen[_OBSERVED]

    system = np.zeros((_STATE + 1, 4, count))
    system[:6, :3] = (_JACOBIAN @ (seen[:, None] * seen).reshape(16, count)).reshape(6, 3, count)
    system[6:9, :2] = system[3:6, :2] * pairs.observed[1]
    system[_STATE, :3] = pairs.observed - predicted
    system[_STATE, 3] = pairs.points[3] - inverse_depths
    system[_OFFSET, 2:] = -1
    system *= pairs.weights

    by_depth = pairs.weights.copy()
    by_depth[:3] *= (camera_from_keyframe[_OBSERVED, 3:] - predicted * camera_from_keyframe[2, 3]) * shrink
    return system, by_depth


def _chi_square(residuals: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("in,in->n", residuals, residuals))


def median(values: np.ndarray) -> float:
    """The upper one of an even count, in a fraction of `np.median`'s time."""
    return float(np.sort(values)[len(values) // 2])


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The value that has this share of the weight below it."""
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(below[-1] * share)]])


def noise_ratio(chi_square: np.ndarray, say: np.ndarray) -> float:
    """How many times the expected variance the landmarks with a `say` show; at least 1."""
    return max(1.0, weighted_quantile(chi_square, say, 0.5) / MEDIAN_CHI_SQUARE)


def refine(
    pairs: Correspondences,
    pose: np.ndarray,
    say: np.ndarray,
    ratio: float | None = None,
    inverse_depths: np.ndarray | None = None,
) -> Fit:
    """The pose near `pose` that most landmarks agree on, each with its `say` [N] from 0 to 1.

    Without a known noise `ratio`, Student's scale follows the median residual down, so that a distant start
    converges too. With one, the landmarks far beyond it are left out.
    """
    inverse_depths = pairs.points[3] if inverse_depths is None else inverse_depths
    prior = np.diag([DAMPING] * 6 + [pairs.skew_sigma**-2] * 3 + [pairs.offset_sigma**-2])
    gain = say * (TUNING.student_dof + 3)
    step = np.zeros(_STATE + 1)  # the state's change, negated, and a 1 for the residual
    step[_STATE] = 1
    scales: list[float] = []
    for _ in range(TUNING.linearisations):
        system, by_depth = _linearise(pairs, pose, inverse_depths)
        depth_information = _chi_square(by_depth)
        depth_steps = np.einsum("kin,in->kn", system, by_depth / depth_information)
        system -= depth_steps[:, None] * by_depth
        flat = system.reshape(_STATE + 1, -1)
        step[:6] = 0
        for _ in range(TUNING.reweightings):
            chi_square = _chi_square((step @ flat).reshape(4, -1))
            scales.append(ratio or noise_ratio(chi_square, say))
            weights = gain / (TUNING.student_dof * scales[-1] + chi_square)
            if ratio:
                weights *= chi_square < TUNING.cut * ratio
            normal = (system[:_STATE] * weights).reshape(_STATE, -1) @ flat.T
            solved, covariance = cv2.invert(normal[:, :_STATE] + prior, flags=cv2.DECOMP_CHOLESKY)
            if not solved:
                covariance = np.linalg.inv(prior)
            step[:_STATE] = covariance @ -normal[:, _STATE] if solved else 0
        pose = pose @ rigid(-step[3:6], -step[:3])
        inverse_depths = inverse_depths + step @ depth_steps
        nearest = inverse_depths[say > 0].max()
        stride = np.abs(step[3:6]).max() + np.abs(step[:3]).max() * nearest
        if stride < TUNING.linear_enough and scales[-1] > TUNING.settled * scales[-2]:
            break
    residuals = (step @ flat).reshape(4, -1)
    return Fit(
        pose=pose,
        covariance=covariance[:6, :6],
        offset=-float(step[_OFFSET]),
        offset_variance=float(covariance[_OFFSET, _OFFSET]),
        skew_square=float(step[6:9] @ step[6:9] + covariance[6:9, 6:9].trace()) / 3,
        inverse_depths=inverse_depths,
        depth_information=depth_information,
        residuals=residuals,
        redundancy=1 - by_depth * by_depth / depth_information,
        chi_square=_chi_square(residuals),
    )


def misfit(pairs: Correspondences, pose: np.ndarray) -> np.ndarray:
    """Each landmark's chi-square [N] at a given pose."""
    system, by_depth = _linearise(pairs, pose, pairs.points[3])
    absorbed = (system[_STATE] * by_depth).sum(0) ** 2 / _chi_square(by_depth)
    return np.asarray(_chi_square(system[_STATE]) - absorbed)


def search(pairs: Correspondences, used: np.ndarray, threshold: float) -> np.ndarray | None:
    """A pose from no start, by PnP RANSAC on the `used` landmarks. `threshold` is on the plane z = 1."""
    used = used & (pairs.points[3] * pairs.weights[3] > 2)  # nearer than infinity by two sigmas
    if np.count_nonzero(used) < 6:
        return None
    points = pairs.points[:, used]
    found, rotation, translation, _ = cv2.solvePnPRansac(
        np.ascontiguousarray((points[:3] / points[3]).T),
        np.ascontiguousarray(pairs.observed[:2, used].T),
        np.eye(3),
        None,
        iterationsCount=60,
        reprojectionError=threshold,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or not np.isfinite([rotation, translation]).all():
        return None
    return inverse(rigid(rotation, translation))

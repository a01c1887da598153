"""Where the camera is now, seen from a stored place: PnP on the verified matches that have a depth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.se3 import adjoint, angle_of, distance_of, inverse, perturbed
from featmatch_ros.geometry.two_view import MIN_POINTS, epipolar_distance, inverse_depth
from featmatch_ros.matching.features import Features
from featmatch_ros.odometry.heads import DEPTH_BASELINE
from featmatch_ros.odometry.waypoint import UncertainPose


@dataclass(frozen=True)
class RelativePoseTuning:
    """Keypoints are not refined as tracks are, so limits in pixels are shares of the image's longer side."""

    threshold: float = 0.004
    min_share: float = 0.5  # of the matches that have a depth, which must agree on the pose
    iterations: int = 200
    refinements: int = 4
    sigma: float = 0.25  # of the threshold: a keypoint's, at least
    inflation: float = 4.0  # of the covariance, since neighbouring keypoints err alike
    gain: float = 0.02  # of the motion, for the calibration and a bias of the disparities
    skew_sigma: float = 0.01  # radians: a rolling shutter may have turned otherwise in the two images
    cells: int = 5  # along each side of the view, in which the coverage is counted
    min_cell_keypoints: int = 3


class Points(NamedTuple):
    """An image's keypoints in space, so that no calibration has to be kept with them."""

    normalised: np.ndarray  # [N, 2]; NaN where the lens has no ray
    span: float  # the image's longer side over its focal length
    depths: np.ndarray  # [N] metres; 0 where unknown
    baseline: float = DEPTH_BASELINE  # of a stereo pair that measures them as well

    @classmethod
    def of(cls, features: Features, camera: Camera) -> "Points":
        """Without depths."""
        span = max(features.width, features.height) / camera.focal_length
        return cls(camera.undistort(features.keypoints), span, np.zeros(len(features)))

    @property
    def has_depths(self) -> bool:
        """Whether it has enough for a pose."""
        return bool(np.count_nonzero(self.depths) >= MIN_POINTS)


class RelativePose(NamedTuple):
    """A pose [4, 4] between optical frames, and the number of matches that agree with it."""

    place_from_current: np.ndarray
    inliers: int
    covariance: np.ndarray  # [6, 6], along the current optical axes
    coverage: float  # the share of the view that both images should show, in which matches agree


def triangulated(
    points: Points,
    indices: np.ndarray,
    seen: np.ndarray,
    other_from_own: np.ndarray,
    tuning: RelativePoseTuning = RelativePoseTuning(),
) -> Points:
    """With the depths of the keypoints `indices` [M], which another camera has `seen` [M, 2], normalised."""
    views = points.normalised[indices], seen, other_from_own
    threshold, baseline = tuning.threshold * points.span, distance_of(other_from_own)
    inverse_depths = inverse_depth(*views)
    usable = (np.abs(epipolar_distance(*views)) < threshold) & (inverse_depths * baseline > threshold)
    depths = np.zeros(len(points.depths))
    depths[indices[usable]] = 1 / inverse_depths[usable]
    return points._replace(depths=depths, baseline=baseline)


def relative_pose(
    pairs: np.ndarray, place: Points, current: Points, tuning: RelativePoseTuning = RelativePoseTuning()
) -> RelativePose | None:
    """The pose that the matches `pairs` [M, 2] agree on, if any. The place's depths are preferred."""
    if not place.has_depths:
        return _located(pairs, place, current, tuning)
    found = _located(pairs[:, ::-1], current, place, tuning)
    if found is None:
        return None
    turned = UncertainPose(found.place_from_current, found.covariance).reversed()
    return found._replace(place_from_current=turned.transform, covariance=turned.covariance)


def _located(
    pairs: np.ndarray, image: Points, solid: Points, tuning: RelativePoseTuning
) -> RelativePose | None:
    """The pose of the camera whose points have depths, from that of an image which shows them."""
    landmarks = _landmarks(solid.normalised, solid.depths)
    observed = image.normalised[pairs[:, 0]]
    usable = np.isfinite(landmarks[:, pairs[:, 1]]).all(0) & np.isfinite(observed).all(1)
    indices, observed = pairs[usable, 1], observed[usable]
    if len(indices) < MIN_POINTS:
        return None
    threshold = tuning.threshold * image.span
    points = (landmarks[:3, indices] / landmarks[3, indices]).T
    solution = solve_pnp(points, observed, threshold, tuning.iterations)
    if solution is None or len(solution.inliers) < max(MIN_POINTS, tuning.min_share * len(indices)):
        return None
    agreeing, seen = indices[solution.inliers], observed[solution.inliers]
    sigma = tuning.sigma * threshold
    pose, covariance = _refined(
        landmarks[:, agreeing], seen, solution.camera_from_points, sigma, solid.baseline, tuning
    )
    coverage = _coverage(image.normalised, landmarks, pose, agreeing, tuning)
    return RelativePose(pose, len(solution.inliers), covariance, coverage)


def _landmarks(normalised: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """x, y, 1 and the inverse depth [4, N], which is NaN where it is unknown."""
    return np.vstack([rays(normalised).T, 1 / np.where(depths > 0, depths, np.nan)])


def _refined(
    landmarks: np.ndarray,
    seen: np.ndarray,
    place_from_current: np.ndarray,
    sigma: float,
    baseline: float,
    tuning: RelativePoseTuning,
) -> tuple[np.ndarray, np.ndarray]:
    """The pose and its covariance, by Gauss-Newton over it and a rolling shutter's skew.

    The Jacobians are those of `odometry.observations`. A depth's noise lies along its epipolar line.
    """
    pose, skew = inverse(place_from_current), np.zeros(3)
    prior = np.diag(np.repeat([1e-9, 1e-9, tuning.skew_sigma**-2], 3))
    for _ in range(tuning.refinements):
        moved = inverse(pose) @ landmarks
        x, y, _, rho = moved / moved[2]
        rows = [[-rho, 0 * x, x * rho, x * y, -1 - x * x, y], [0 * x, -rho, y * rho, 1 + y * y, -x * y, -x]]
        by_pose = np.array(rows).transpose(2, 0, 1)
        jacobian = np.concatenate([by_pose, by_pose[:, :, 3:] * seen[:, 1, None, None]], 2)
        residual = seen - np.stack([x, y], 1) - jacobian[:, :, 6:] @ skew
        shift = inverse(pose)[:3, 3]
        line = np.stack([shift[0] - x * shift[2], shift[1] - y * shift[2]], 1) / (
            moved[2, :, None] * baseline
        )
        weights = np.linalg.inv(np.eye(2) + line[:, :, None] * line[:, None]) / sigma**2
        chi_square = np.einsum("ni,nij,nj->n", residual, weights, residual)
        weighted = (weights * (5 / (3 + chi_square))[:, None, None]) @ jacobian  # Student's t
        spread = np.linalg.inv(np.einsum("nia,nib->ab", jacobian, weighted) + prior)
        change = spread @ (np.einsum("nia,ni->a", weighted, residual) - prior[:, 6:] @ skew)
        pose, skew = perturbed(pose, change[:6]), skew + change[6:]
    motion = np.repeat([distance_of(pose), angle_of(pose)], 3)
    covariance = tuning.inflation * adjoint(pose) @ spread[:6, :6] @ adjoint(pose).T
    return inverse(pose), covariance + np.diag((tuning.gain * motion) ** 2)


def _coverage(
    image: np.ndarray,
    landmarks: np.ndarray,
    image_from_landmarks: np.ndarray,
    agreeing: np.ndarray,
    tuning: RelativePoseTuning,
) -> float:
    """Of the cells whose landmarks the image [N, 2] should show, the share that has an `agreeing` one."""
    moved = image_from_landmarks @ landmarks
    expected = (moved[:2] / np.where(moved[2] > 0, moved[2], np.nan)).T
    in_view = ((expected > np.nanmin(image, 0)) & (expected < np.nanmax(image, 0))).all(1)
    bearings = np.arctan(np.nan_to_num(landmarks[:2].T))  # which spread evenly in a wide lens too
    shares = (bearings - bearings.min(0)) / np.ptp(bearings, axis=0).clip(1e-9)
    columns, rows = (shares * tuning.cells).astype(int).clip(0, tuning.cells - 1).T
    cells = rows * tuning.cells + columns
    shared = np.flatnonzero(np.bincount(cells[in_view]) >= tuning.min_cell_keypoints)
    return float(np.isin(shared, cells[agreeing]).mean()) if len(shared) else 0.0

"""Two-view geometry in normalised coordinates, and the test for one rigid motion."""

from collections.abc import Iterator

import cv2
import numpy as np

from featmatch_ros.frontend.camera import rays

MIN_POINTS = 15  # fewer cannot outvote a wrong model
PLANAR_SHARE = 0.85
NOISE_MULTIPLE = 4
PLANAR_SLACK = 4  # thresholds of parallax that a nearly planar motion may still hold


def essential(b_from_a: np.ndarray) -> np.ndarray:
    """The translation's cross-product matrix times the rotation."""
    x, y, z = b_from_a[:3, 3]
    return np.asarray(np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ b_from_a[:3, :3])


def _line_distance(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    lines = rays(a) @ matrix.T
    return np.asarray(
        (lines[:, 0] * b[:, 0] + lines[:, 1] * b[:, 1] + lines[:, 2])
        / np.hypot(lines[:, 0], lines[:, 1]).clip(1e-300)
    )


def epipolar_distance(a: np.ndarray, b: np.ndarray, b_from_a: np.ndarray) -> np.ndarray:
    """The signed distance of each b [N, 2] from the epipolar line of its a."""
    return _line_distance(essential(b_from_a), a, b)


def inverse_depth(a: np.ndarray, b: np.ndarray, b_from_a: np.ndarray) -> np.ndarray:
    """1 / z in camera a. Negative where the rays meet behind the cameras.

    With r = R (a, 1), the point appears at b = (r_xy + rho t_xy) / (r_z + rho t_z). That is linear in
    the inverse depth: rho (t_xy - b t_z) = b r_z - r_xy, two equations solved by least squares.
    """
    rotated = rays(a) @ b_from_a[:3, :3].T
    translation = b_from_a[:3, 3]
    direction = translation[:2] - b * translation[2]
    parallax = b * rotated[:, 2:] - rotated[:, :2]
    return np.asarray((direction * parallax).sum(1) / (direction * direction).sum(1).clip(1e-300))


def median(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The upper one of an even count, in a fraction of `np.median`'s time."""
    return np.asarray(np.sort(values, axis).take(values.shape[axis] // 2, axis))


def _homography_residuals(before: np.ndarray, after: np.ndarray, threshold: float) -> Iterator[np.ndarray]:
    """Each point's distance in pixels from the homography that most follow; closer with each round.

    A point (x, y) -> (u, v) gives two linear equations in the eight entries h:
        h0 x + h1 y + h2 - u (h6 x + h7 y) = u,    h3 x + h4 y + h5 - v (h6 x + h7 y) = v.
    They are solved with Geman-McClure weights, starting from the median shift. It need not survive many
    outliers, and on 200 points of a plane it takes 0.05 ms to the 0.11 of cv2.findHomography.
    """
    count = len(before)
    centred = np.array([before.T, after.T])
    centred -= centred[0].sum(1, keepdims=True) / count
    scale = float(np.abs(centred[0]).sum()) / count + 1
    source, target = centred / scale
    equations = np.zeros((9, 2, count))  # the eight coefficients and the right side; for u and v
    equations[0:2, 0] = equations[3:5, 1] = source
    equations[2, 0] = equations[5, 1] = 1
    equations[6:8] = -source[:, None] * target
    equations[8] = target
    columns = equations.reshape(9, -1)

    flow = target - source
    residuals = np.sqrt(np.square(flow - median(flow)[:, None]).sum(0)) * scale
    for _ in range(4):
        weights = 1 / np.square(1 + np.square(residuals / (threshold + median(residuals))))
        normal = (equations[:8] * weights).reshape(8, -1) @ columns.T
        _, entries = cv2.solve(normal[:, :8], normal[:, 8:])
        squares = np.square(entries[:, 0] @ columns[:8] - columns[8])
        residuals = np.sqrt(squares[:count] + squares[count:]) * scale
        yield residuals


def moves_with_scene(
    before: np.ndarray, after: np.ndarray, threshold: float, slack: np.ndarray
) -> np.ndarray:
    """Which undistorted pixels [N, 2] follow one rigid motion. Each may miss by `slack` [N] thresholds.

    Standing still, under pure rotation and on a plane, the epipole is free and settles wherever it
    excuses the most outliers. A homography then explains nearly everything, and decides instead.
    """
    if len(before) < MIN_POINTS:
        return np.ones(len(before), bool)
    allowed = threshold * slack
    for residuals in _homography_residuals(before, after, threshold):
        if np.count_nonzero(residuals < allowed) >= PLANAR_SHARE * len(residuals):
            return np.asarray(residuals < PLANAR_SLACK * allowed)
    fundamental, inliers = cv2.findFundamentalMat(before, after, cv2.FM_RANSAC, threshold, 0.99, 200)
    if fundamental is not None and (agreed := inliers.ravel() > 0).sum() >= MIN_POINTS:
        fundamental, _ = cv2.findFundamentalMat(before[agreed], after[agreed], cv2.FM_8POINT)
    if fundamental is None or fundamental.shape != (3, 3):
        return np.ones(len(before), bool)
    distance = np.abs(_line_distance(fundamental, before, after)) / slack
    # Blur and a rolling shutter make every point miss; that is no reason to drop them.
    return np.asarray(distance < max(threshold, NOISE_MULTIPLE * float(median(distance))))

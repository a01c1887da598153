"""Two-view geometry on the undistorted plane."""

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
    """1 / z in camera a, by least squares on b. Negative where the rays meet behind the cameras."""
    turned, shift = rays(a) @ b_from_a[:3, :3].T, b_from_a[:3, 3]
    along, gap = shift[:2] - b * shift[2], b * turned[:, 2:] - turned[:, :2]
    return np.asarray((along * gap).sum(1) / (along * along).sum(1).clip(1e-300))


def median(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The upper one of an even count, in a fraction of `np.median`'s time."""
    return np.asarray(np.sort(values, axis).take(values.shape[axis] // 2, axis))


def _homography_misses(before: np.ndarray, after: np.ndarray, threshold: float) -> Iterator[np.ndarray]:
    """Pixels by which each point misses the homography that most follow, if most do; better each time.

    Reweighted least squares: it need not survive many outliers, and costs less than OpenCV's RANSAC.
    """
    ends, count = np.array([before.T, after.T]), len(before)
    ends -= ends[0].sum(1, keepdims=True) / count
    scale = float(np.abs(ends[0]).sum()) / count + 1
    source, target = ends / scale
    # A column per equation: the coefficients of the homography's eight entries, and the right side.
    system = np.zeros((9, 2, count))
    system[:2, 0] = system[3:5, 1] = source
    system[2, 0] = system[5, 1] = 1
    system[6:8], system[8] = -source[:, None] * target, target
    flat, misses = system.reshape(9, -1), target - source
    miss = np.sqrt(np.square(misses - median(misses)[:, None]).sum(0)) * scale
    for _ in range(4):
        weights = 1 / np.square(1 + np.square(miss / (threshold + median(miss))))
        normal = (system[:8] * weights).reshape(8, -1) @ flat.T
        squares = np.square(cv2.solve(normal[:, :8], normal[:, 8:])[1][:, 0] @ flat[:8] - flat[8])
        yield (miss := np.sqrt(squares[:count] + squares[count:]) * scale)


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
    for miss in _homography_misses(before, after, threshold):
        if np.count_nonzero(miss < allowed) >= PLANAR_SHARE * len(miss):
            return np.asarray(miss < PLANAR_SLACK * allowed)
    fundamental, inliers = cv2.findFundamentalMat(before, after, cv2.FM_RANSAC, threshold, 0.99, 200)
    if fundamental is not None and (agreed := inliers.ravel() > 0).sum() >= MIN_POINTS:
        fundamental, _ = cv2.findFundamentalMat(before[agreed], after[agreed], cv2.FM_8POINT)
    if fundamental is None or fundamental.shape != (3, 3):
        return np.ones(len(before), bool)
    distance = np.abs(_line_distance(fundamental, before, after)) / slack
    # Blur and a rolling shutter make every point miss; that is no reason to drop them.
    return np.asarray(distance < max(threshold, NOISE_MULTIPLE * float(median(distance))))

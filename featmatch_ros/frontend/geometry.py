"""Two-view geometry on the undistorted plane."""

import cv2
import numpy as np

from featmatch_ros.frontend.camera import rays

MIN_POINTS = 15  # fewer cannot outvote a wrong model
PLANAR_SHARE = 0.85
NOISE_MULTIPLE = 4
PLANAR_SLACK = 4  # thresholds of parallax that a nearly planar motion may still hold


def _essential(b_from_a: np.ndarray) -> np.ndarray:
    x, y, z = b_from_a[:3, 3]
    return np.asarray(np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ b_from_a[:3, :3])


def _line_distance(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    lines = rays(a) @ matrix.T
    return np.asarray((lines * rays(b)).sum(1) / np.hypot(lines[:, 0], lines[:, 1]).clip(1e-300))


def epipolar_distance(a: np.ndarray, b: np.ndarray, b_from_a: np.ndarray) -> np.ndarray:
    """The signed distance of each b [N, 2] from the epipolar line of its a."""
    return _line_distance(_essential(b_from_a), a, b)


def inverse_depth(a: np.ndarray, b: np.ndarray, b_from_a: np.ndarray) -> np.ndarray:
    """1 / z in camera a, by least squares on b. Negative where the rays meet behind the cameras."""
    turned, shift = rays(a) @ b_from_a[:3, :3].T, b_from_a[:3, 3]
    along, gap = shift[:2] - b * shift[2], b * turned[:, 2:] - turned[:, :2]
    return np.asarray((along * gap).sum(1) / (along * along).sum(1).clip(1e-300))


def _homography_miss(before: np.ndarray, after: np.ndarray, threshold: float) -> np.ndarray:
    """Pixels by which each point misses the homography that most follow, if most do.

    Reweighted least squares: it need not survive many outliers, and OpenCV's RANSAC costs four times as much.
    """
    centre, scale = before.mean(0), before.std() + 1
    source, target = rays((before - centre) / scale), (after - centre) / scale
    design = np.zeros((2, len(source), 8))
    design[0, :, :3] = design[1, :, 3:6] = source
    design[:, :, 6:] = -target.T[:, :, None] * source[:, :2]
    moves = after - before
    miss = np.hypot(*(moves - np.sort(moves, 0)[len(moves) // 2]).T)
    for _ in range(4):
        weights = 1 / (1 + (miss / (threshold + np.sort(miss)[len(miss) // 2])) ** 2) ** 2
        weighted = (design * weights[:, None]).reshape(-1, 8).T
        entries = np.linalg.solve(
            weighted @ design.reshape(-1, 8) + 1e-9 * np.eye(8), weighted @ target.T.ravel()
        )
        miss = np.hypot(*(design @ entries - target.T)) * scale
    return miss


def moves_with_scene(
    before: np.ndarray, after: np.ndarray, threshold: float, slack: np.ndarray
) -> np.ndarray:
    """Which undistorted pixels [N, 2] follow one rigid motion. Each may miss by `slack` [N] thresholds.

    Standing still, under pure rotation and on a plane, the epipole is free and settles wherever it
    excuses the most outliers. A homography then explains nearly everything, and decides instead.
    """
    if len(before) < MIN_POINTS:
        return np.ones(len(before), bool)
    miss = _homography_miss(before, after, threshold) / slack
    if (miss < threshold).mean() >= PLANAR_SHARE:
        return np.asarray(miss < PLANAR_SLACK * threshold)
    fundamental, inliers = cv2.findFundamentalMat(before, after, cv2.FM_RANSAC, threshold, 0.99, 200)
    if fundamental is not None and (agreed := inliers.ravel() > 0).sum() >= MIN_POINTS:
        fundamental, _ = cv2.findFundamentalMat(before[agreed], after[agreed], cv2.FM_8POINT)
    if fundamental is None or fundamental.shape != (3, 3):
        return np.ones(len(before), bool)
    distance = np.abs(_line_distance(fundamental, before, after)) / slack
    # Blur and a rolling shutter make every point miss; that is no reason to drop them.
    return np.asarray(distance < max(threshold, NOISE_MULTIPLE * float(np.median(distance))))

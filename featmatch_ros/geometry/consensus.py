"""Finds the points that follow one rigid motion between two views.

Points are ideal pixels [N, 2]: those of a pinhole camera, from its principal point if that is known.
Each test fits its model to the `voters` alone, and then judges every point by it.
"""

from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.two_view import MIN_POINTS, line_distance, median

SAMPLE = 7  # points that any fundamental matrix can be made to fit
GOLDEN = (5**0.5 - 1) / 2
REFITS = 2  # a model from a noisy sample misses some of its inliers, and its first refit finds more


@dataclass(frozen=True)
class ConsensusTuning:
    """Shares are of the voters. Other figures are multiples of the threshold, unless they say otherwise."""

    min_share: float = 0.25  # beyond the sample; random pairs reach about 0.1
    noise_multiple: float = 4.0  # of the inliers' median residual, to which blur widens the limit
    blur: float = 0.1  # of the median flow: the most by which it is widened
    max_limit: float = 4.0
    still_share: float = 0.6  # that must rest for the camera to be still
    still_flow: float = 0.5  # under which a point rests
    depth_range: float = 10.0  # times nearer than the median that a point of the scene may be
    planar_share: float = 0.85  # of the inliers, for a homography to have its say
    planar_parallax: float = 4.0  # that a point may then have
    depth_limit: float = 2.0
    depth_error: float = 0.3  # of a point's parallax, for the error of its depth
    depth_share: float = 0.55  # a pose that has fewer may be an object's, and decides nothing


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.hypot(vectors[:, 0], vectors[:, 1]))


def _limit(residuals: np.ndarray, flow: np.ndarray, threshold: float, tuning: ConsensusTuning) -> float:
    """The threshold, widened where fast motion blurs or skews every point; never by much."""
    widest = min(threshold + tuning.blur * float(median(flow)), tuning.max_limit * threshold)
    near = residuals[residuals < widest]
    noise = tuning.noise_multiple * float(median(near)) if len(near) else 0.0
    return min(max(threshold, noise), widest)


def _drift_if_still(before: np.ndarray, flow: np.ndarray, limit: float, share: float) -> float | None:
    """The median flow, without its noise, if that `share` of the points moves by less than `limit`."""
    resting = _length(flow) < limit
    if np.count_nonzero(resting) < share * len(flow):
        return None
    positions = rays(before[resting])
    _, affine = cv2.solve(positions.T @ positions, positions.T @ flow[resting], flags=cv2.DECOMP_SVD)
    return float(median(_length(positions @ affine)))


def _fundamental(before: np.ndarray, after: np.ndarray, threshold: float) -> np.ndarray | None:
    """RANSAC, and least squares on its inliers. None where the points determine no such matrix."""
    matrix, inliers = cv2.findFundamentalMat(before, after, cv2.FM_RANSAC, threshold, 0.99, 200)
    if matrix is None or inliers.mean() < 0.55:  # 200 samples no longer suffice, and USAC is quicker at many
        with suppress(cv2.error):  # it fails an assertion of its own on rare inputs
            matrix, _ = cv2.findFundamentalMat(before, after, cv2.USAC_FAST, 0.7 * threshold, 0.99, 10000)
    for _ in range(REFITS):
        if matrix is None or matrix.shape != (3, 3):
            return None
        agreed = np.abs(line_distance(matrix, before, after)) < threshold
        if np.count_nonzero(agreed) >= MIN_POINTS:
            matrix, _ = cv2.findFundamentalMat(before[agreed], after[agreed], cv2.FM_8POINT)
    return matrix


def _parallax(before: np.ndarray, after: np.ndarray, voters: np.ndarray, threshold: float) -> np.ndarray:
    """Each point's distance from the homography that most voters follow; infinite if there is none."""
    rows = np.flatnonzero(voters)
    rows = rows[np.argsort(rows * GOLDEN % 1)]  # RHO trusts the first ones most, so they are mixed
    matrix, _ = cv2.findHomography(before[rows], after[rows], cv2.RHO, threshold, maxIters=12)
    if matrix is None:
        return np.full(len(before), np.inf)
    return _length(cv2.perspectiveTransform(before[None], matrix)[0] - after)


def moves_with_scene(
    before: np.ndarray,
    after: np.ndarray,
    threshold: float,
    slack: np.ndarray,
    voters: np.ndarray | None = None,
    may_be_still: bool = True,
    tuning: ConsensusTuning = ConsensusTuning(),
) -> np.ndarray:
    """Which points follow the epipolar geometry; none without a consensus. `slack` [N] scales their limits.

    Standing still, under pure rotation and on a plane, the epipole is free, and settles wherever it
    excuses the most outliers. So a still camera allows no flow, and where a homography explains nearly
    all inliers, the rest may leave it only by a little.
    """
    if len(before) < MIN_POINTS:
        return np.ones(len(before), bool)
    before, after = np.asarray(before, float), np.asarray(after, float)
    voters = np.ones(len(before), bool) if voters is None else voters
    flow = after - before
    if may_be_still:
        drift = _drift_if_still(
            before[voters], flow[voters], tuning.still_flow * threshold, tuning.still_share
        )
        if drift is not None:
            return np.asarray(_length(flow) < threshold * slack + tuning.depth_range * drift)

    matrix = _fundamental(before[voters], after[voters], threshold)
    residuals = (
        np.zeros(len(before)) if matrix is None else np.abs(line_distance(matrix, before, after)) / slack
    )
    count = int(voters.sum())
    needed = max(min(MIN_POINTS, 0.8 * count), SAMPLE + tuning.min_share * (count - SAMPLE))
    if np.count_nonzero(residuals[voters] < threshold) < needed:
        return np.zeros(len(before), bool)
    passed = residuals < _limit(residuals[voters], _length(flow[voters]), threshold, tuning)
    inliers = passed & voters
    parallax = _parallax(before, after, inliers, threshold) / slack
    if matrix is None or np.mean(parallax[inliers] < threshold) >= tuning.planar_share:
        passed &= parallax < tuning.planar_parallax * threshold
    return passed & (np.count_nonzero(passed & voters) >= needed)


def follows_rotation(
    before: np.ndarray, after: np.ndarray, rotation: np.ndarray, focal: float, limit: float
) -> np.ndarray:
    """Which points a known `rotation` and some translation explain to `limit` pixels: two-point RANSAC.

    With a = R (before, f) and b = (after, f), the translation t lies in each point's epipolar plane:
    t . (a x b) = 0. Two points give t. What is left of a point's flow must then lie along its epipolar
    line, and on the side that puts it in front of the camera.
    """
    rotated = rays(before / focal) @ rotation.T
    start = rotated[:, :2] / rotated[:, 2:].clip(1e-6)
    end = after / focal
    flow = (end - start) * focal
    normals = np.cross(rays(start), rays(end))
    first, second = np.random.default_rng(0).integers(len(before), size=(2, 48))
    translations = np.cross(normals[first], normals[second])[:, None]

    lines = translations[..., :2] - end * translations[..., 2:]  # [samples, N, 2]: the flow's direction
    lines /= np.hypot(lines[..., :1], lines[..., 1:]).clip(1e-300)
    along = (lines * flow).sum(2)
    across = np.abs(lines[..., 0] * flow[:, 1] - lines[..., 1] * flow[:, 0])
    along *= np.sign(along[np.arange(len(first)), first])[:, None]  # t's sign, from its sample
    inliers = (across < limit) & (along > -limit) & lines.any(2)
    at_infinity = _length(flow) < limit
    inliers |= at_infinity
    return np.asarray(inliers[inliers.sum(1).argmax()])


def follows_depth(
    before: np.ndarray,
    depths: np.ndarray,
    after: np.ndarray,
    focal: float,
    threshold: float,
    slack: np.ndarray,
    voters: np.ndarray,
    tuning: ConsensusTuning = ConsensusTuning(),
) -> np.ndarray:
    """Which points move as far as their `depths` say, which the epipolar line cannot tell.

    That finds a vehicle that keeps its distance. All pass unless a clear majority agrees on a pose.
    """
    undecided = np.ones(len(before), bool)
    if voters.sum() < MIN_POINTS:
        return undecided
    points = rays(before / focal) * depths[:, None]
    seen = after / focal
    solution = solve_pnp(points[voters], seen[voters], threshold / focal, iterations=50)
    if solution is None:
        return undecided
    pose = solution.camera_from_points
    rotated = points @ pose[:3, :3].T
    at_infinity, expected = (p[:, :2] / p[:, 2:].clip(1e-9) for p in (rotated, rotated + pose[:3, 3]))
    residuals = focal * _length(seen - expected) / slack
    limit = _limit(residuals[voters], _length(after - before)[voters], tuning.depth_limit * threshold, tuning)
    passed = residuals < limit + tuning.depth_error * focal * _length(expected - at_infinity) / slack
    return passed if passed[voters].mean() >= tuning.depth_share else undecided

import numpy as np
import pytest

from featmatch_ros.geometry.pnp import solve_pnp
from featmatch_ros.geometry.se3 import difference, rigid

POSE = rigid(np.array([0.1, -0.2, 0.05]), np.array([0.3, 0.1, -0.4]))
POINTS = np.random.default_rng(0).uniform((-2, -2, 3), (2, 2, 9), (60, 3))


def seen(points):
    moved = points @ POSE[:3, :3].T + POSE[:3, 3]
    return moved[:, :2] / moved[:, 2:]


def test_the_pose_and_its_inliers_are_found_among_outliers():
    spoilt = seen(POINTS) + np.random.default_rng(1).normal(0, 2e-4, (60, 2))
    spoilt[40:] = spoilt[:39:-1]
    solution = solve_pnp(POINTS, spoilt, 0.005, 100)
    assert solution.inliers.tolist() == list(range(40))
    assert np.abs(difference(solution.camera_from_points, POSE)).max() < 2e-3


@pytest.mark.parametrize(
    "points",
    [POINTS[:0], POINTS[:3], POINTS[[0] * 20], POINTS * np.nan, POINTS[:4] * np.nan],
    ids=["none", "three", "one spot", "NaN", "four NaN"],
)
def test_points_that_determine_no_pose_give_none(points):
    assert solve_pnp(points, seen(points), 0.005, 100) is None

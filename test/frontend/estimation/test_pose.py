import numpy as np

from featmatch_ros.frontend.estimation.pose import PoseTuning, solve_pose
from featmatch_ros.frontend.estimation.se3 import rigid, rotation_matrix, rotation_vector

FOCAL = 500.0
POINTS = np.random.default_rng(0).uniform([-2, -1.5, 3], [2, 1.5, 8], (150, 3))
TRUTH = rigid(np.array([0.02, 0.08, -0.03]), np.array([0.1, -0.05, 0.2]))


def observe(skew=(0, 0, 0)):
    in_camera = (POINTS - TRUTH[:3, 3]) @ TRUTH[:3, :3]
    rotated = np.array([p @ rotation_matrix(np.multiply(skew, p[1] / p[2])) for p in in_camera])
    return rotated[:, :2] / rotated[:, 2:]


def metres_off(solution):
    return np.linalg.norm(solution.pose[:3, 3] - TRUTH[:3, 3])


def test_a_third_of_outliers_are_named_and_do_not_move_the_pose():
    observed = observe()
    observed[:50] += np.random.default_rng(1).uniform(0.02, 0.2, (50, 2))
    solution = solve_pose(POINTS, observed, FOCAL, np.eye(4))
    assert metres_off(solution) < 1e-3
    assert solution.inliers.tolist() == [False] * 50 + [True] * 100


def test_random_observations_give_no_pose():
    assert solve_pose(POINTS, np.random.default_rng(1).uniform(-1, 1, (150, 2)), FOCAL, np.eye(4)) is None


def test_a_rolling_shutter_does_not_move_the_pose():
    observed = observe(skew=0.2 * rotation_vector(TRUTH[:3, :3]))
    assert metres_off(solve_pose(POINTS, observed, FOCAL, np.eye(4))) < 1e-3
    assert metres_off(solve_pose(POINTS, observed, FOCAL, np.eye(4), PoseTuning(skew_share=0))) > 1e-2

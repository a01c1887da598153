import numpy as np

from featmatch_ros.geometry.se3 import difference, inverse, rigid, rotation_matrix, rotation_vector
from featmatch_ros.odometry.visual.pose import Correspondences, linearise, polish, refine, search, state_prior

POINTS = np.random.default_rng(0).uniform([-2, -1.5, 3], [2, 1.5, 8], (150, 3))
TRUTH = rigid(np.array([0.02, 0.08, -0.03]), np.array([0.1, -0.05, 0.2]))
SIGMAS = np.array([[4e-4], [4e-4], [3e-3], [3e-3]])  # 0.2 px at a focal length of 500 and a 13 cm baseline
ALL = np.ones(150, bool)


def pairs(points=POINTS, truth=TRUTH, skew=(0, 0, 0), skew_sigma=1e-6, noise=None):
    moved = points @ inverse(truth)[:3, :3].T + inverse(truth)[:3, 3]
    moved = np.array([p @ rotation_matrix(np.multiply(skew, p[1] / p[2])) for p in moved])
    landmarks = np.vstack([points.T, np.ones(150)]) / points[:, 2]
    observed = np.vstack([moved.T, np.ones(150)]) / moved[:, 2]
    if noise:
        observed[[0, 1, 3]] += noise.normal(0, SIGMAS[:3], (3, 150))
        landmarks[3] += noise.normal(0, SIGMAS[3], 150)
    return Correspondences(landmarks, observed, np.tile(1 / SIGMAS, 150), state_prior(skew_sigma, 1e-9))


def from_afar(given):
    return refine(given, linearise(given, np.eye(4)), ALL)[0]


def metres_off(fit):
    return np.linalg.norm(fit.pose[:3, 3] - TRUTH[:3, 3])


def test_a_third_of_outliers_stand_out_and_do_not_move_the_pose():
    spoilt = pairs()
    spoilt.observed[:2, :50] += np.random.default_rng(1).uniform(0.02, 0.2, (2, 50))
    fit = from_afar(spoilt)
    assert metres_off(fit) < 1e-3
    assert (fit.chi_square > 25).tolist() == [True] * 50 + [False] * 100


def test_a_rolling_shutter_does_not_move_the_pose():
    skew = 0.2 * rotation_vector(TRUTH[:3, :3])
    assert metres_off(from_afar(pairs(skew=skew, skew_sigma=0.01))) < 1e-3
    assert metres_off(from_afar(pairs(skew=skew))) > 1e-2


def test_the_covariance_is_that_of_the_errors_even_where_most_depths_are_mere_noise():
    far = POINTS * np.where(np.arange(150) < 130, 100, 1)[:, None]
    random = np.random.default_rng(2)
    noisy = [pairs(far, noise=random) for _ in range(60)]
    fits = [polish(each, linearise(each, TRUTH), ALL, ratio=1) for each in noisy]
    errors = [difference(fit.pose, TRUTH) for fit in fits]
    assert (
        5
        < np.mean([e @ np.linalg.solve(fit.covariance, e) for e, fit in zip(errors, fits, strict=True)])
        < 8.5
    )


def test_the_search_needs_no_start():
    turned = rigid(np.array([0.1, 0.5, 2.0]), np.array([-1.0, 0, 0.5]))
    assert np.allclose(search(pairs(truth=turned), ALL, 2e-3), turned, atol=1e-4)

import numpy as np
import pytest

from featmatch_ros.geometry.se3 import rotation_matrix, rotation_vector
from featmatch_ros.geometry.two_view_rotation import relative_rotation
from support.two_views import FOCAL, MOTIONS, two_views


@pytest.mark.parametrize("motion", [name for name in MOTIONS if name != "plane"])  # a plane has two answers
def test_the_rotation_is_found_whatever_the_translation_and_its_error_is_known(motion):
    errors, sigmas = [], []
    for seed in range(10):
        before, after, _ = two_views(motion, seed)
        found = relative_rotation(before / FOCAL, after / FOCAL, 0.1 / FOCAL)
        truth = rotation_matrix(np.array(MOTIONS[motion][0], float))
        errors.append(np.linalg.norm(rotation_vector(truth @ found.matrix.T)))
        sigmas.append(np.sqrt(np.trace(found.covariance)))
    assert np.degrees(max(errors)) < 0.08
    assert 0.3 < np.mean(errors) / np.mean(sigmas) < 3

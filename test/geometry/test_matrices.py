import numpy as np
import pytest

from featmatch_ros.geometry.matrices import inverted, product


def test_a_singular_matrix_is_inverted_where_it_can_be():
    assert np.allclose(inverted(np.diag([4.0, 2.0, 1.0, 0.0])), np.diag([0.25, 0.5, 1, 0]))


@pytest.mark.parametrize("sizes", [(3, 4, 5), (1001, 128, 33), (60, 1001, 81), (44, 16, 1001)])
def test_a_product_in_pieces_is_the_product(sizes):
    random = np.random.default_rng(0)
    a, b = random.standard_normal(sizes[:2]), random.standard_normal(sizes[1:])
    assert product(a, b) == pytest.approx(a @ b)

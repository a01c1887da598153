import numpy as np
import pytest

from featmatch_ros.tracking.cpu.crowding import count_alike, count_near, first_spaced, uncrowded


@pytest.mark.parametrize("count", [0, 1, 2, 400])
@pytest.mark.parametrize("distance", [3, 17, 500])
def test_a_point_is_crowded_by_any_earlier_one_within_the_distance(count, distance):
    points = np.random.default_rng(count).uniform(-50, 250, (count, 2))
    near = np.linalg.norm(points[:, None] - points, axis=2) < distance
    assert np.array_equal(uncrowded(points, distance), ~np.tril(near, -1).any(1))


def test_companions_are_near_and_move_alike():
    points = np.array([[0, 0], [5, 0], [0, 5], [50, 0]])
    flows = np.array([[3, 0], [3.5, 0], [-3, 0], [3, 0]])
    assert count_alike(points, flows, 10, 1).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("count", [0, 1, 400])
@pytest.mark.parametrize("distance", [3, 17, 500])
def test_only_an_accepted_point_keeps_later_ones_away(count, distance):
    points = np.random.default_rng(count).uniform(0, 300, (count, 2))
    accepted = []
    for index, point in enumerate(points):
        if (np.linalg.norm(points[accepted] - point, axis=1) >= distance).all():
            accepted.append(index)
    for wanted in (5, 400):
        assert np.array_equal(first_spaced(points, wanted, distance), np.float32(points[accepted[:wanted]]))


@pytest.mark.parametrize("count", [0, 1, 60])
def test_clearance_is_exact(count):
    taken, points = np.split(np.random.default_rng(count).uniform(0, 300, (count + 500, 2)), [count])
    distances = np.linalg.norm(points[:, None] - taken, axis=2)
    assert np.array_equal(count_near(points, taken, 15), (distances < 15).sum(1))

import tracemalloc

import numpy as np
import pytest

from featmatch_ros.tracking.spacing import clear_of, spaced, uncrowded


@pytest.mark.parametrize("count", [0, 1, 2, 400])
@pytest.mark.parametrize("distance", [3, 17, 500])
def test_a_point_is_crowded_by_any_earlier_one_within_the_distance(count, distance):
    points = np.random.default_rng(count).uniform(-50, 250, (count, 2))
    near = np.linalg.norm(points[:, None] - points, axis=2) < distance
    assert np.array_equal(uncrowded(points, distance), ~np.tril(near, -1).any(1))


def test_no_array_holds_every_pair():
    points = np.random.default_rng(0).uniform(0, 1000, (4096, 2))
    tracemalloc.start()
    uncrowded(points, 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(points) ** 2


@pytest.mark.parametrize("count", [0, 1, 400])
@pytest.mark.parametrize("distance", [3, 17, 500])
def test_only_an_accepted_point_keeps_later_ones_away(count, distance):
    points = np.random.default_rng(count).uniform(0, 300, (count, 2))
    accepted = []
    for index, point in enumerate(points):
        if (np.linalg.norm(points[accepted] - point, axis=1) >= distance).all():
            accepted.append(index)
    assert np.flatnonzero(spaced(points, distance)).tolist() == accepted


@pytest.mark.parametrize("count", [0, 1, 60])
def test_clearance_is_exact(count):
    taken, points = np.split(np.random.default_rng(count).uniform(0, 300, (count + 500, 2)), [count])
    distances = np.linalg.norm(points[:, None] - taken, axis=2)
    assert np.array_equal(clear_of(taken, points, 15), (distances >= 15).all(1))

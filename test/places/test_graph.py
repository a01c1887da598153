import numpy as np
import pytest

from featmatch_ros.geometry.se3 import adjoint, exp, inverse, rigid
from featmatch_ros.odometry.waypoint import UncertainPose
from featmatch_ros.places.batches import adjoints
from featmatch_ros.places.graph import Kind, PoseGraph

COUNT = 24
STEP = exp(np.array([0, 0, 1, 0, 2 * np.pi / COUNT, 0]))
NOISE = np.diag(np.repeat([0.02, 0.01], 3) ** 2)
SENSITIVITY = np.random.default_rng(0).normal(0, 1e-3, (6, 36))


def true_pose(node):
    return np.linalg.matrix_power(STEP, node)


def circle(step=STEP):
    graph = PoseGraph()
    for node in range(COUNT):
        graph.add_node(np.linalg.matrix_power(step, node), 4.0)
        if node:
            graph.add_edge(node - 1, node, UncertainPose(step, NOISE, SENSITIVITY), Kind.ODOMETRY)
    return graph


def worst(graph):
    return max(np.linalg.norm((graph.pose(node) - true_pose(node))[:3, 3]) for node in graph.nodes.numbers)


def test_the_adjoints_of_many_are_each_ones():
    assert np.allclose(adjoints(np.array([STEP, true_pose(5)])), [adjoint(STEP), adjoint(true_pose(5))])


def test_a_loop_shares_the_drift_out_and_a_false_one_among_true_ones_bends_nothing():
    graph = circle(STEP @ rigid(np.array([0, 0.02, 0]), np.zeros(3)))
    assert worst(graph) > 1.5
    for start in range(0, COUNT, 2):
        for ahead in (5, 9):
            graph.close_loop(start, (start + ahead) % COUNT, UncertainPose(true_pose(ahead), NOISE / 4))
    graph.fit()
    assert worst(graph) < 0.1
    graph.close_loop(2, 14, UncertainPose(np.eye(4), NOISE / 4))
    assert worst(graph) < 0.1


@pytest.mark.parametrize("is_backwards", [False, True])
def test_the_errors_between_two_nodes_are_those_of_the_chain(is_backwards):
    step = UncertainPose(STEP, NOISE + SENSITIVITY @ SENSITIVITY.T, SENSITIVITY)
    chain = step.then(step).then(step)
    expected = chain.reversed() if is_backwards else chain
    found, has_guess = circle().between(*((7, 4) if is_backwards else (4, 7)))
    assert not has_guess
    for part, wanted in zip(found, expected, strict=True):
        assert np.allclose(part, wanted, atol=1e-5)


def test_a_node_that_is_removed_leaves_its_neighbours_joined():
    graph = circle()
    before = graph.between(3, 7)[0]
    heir, heir_from_node = graph.remove(5)
    assert np.allclose(heir_from_node, inverse(true_pose(heir)) @ true_pose(5))
    assert len(graph.edges) == COUNT - 2
    assert np.allclose(graph.between(3, 7)[0].total_covariance, before.total_covariance, atol=3e-4)
    graph.close_loop(COUNT - 1, 0, UncertainPose(STEP, NOISE))
    assert graph.fit()
    assert worst(graph) < 1e-6

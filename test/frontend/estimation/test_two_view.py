import numpy as np
import pytest

from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.estimation.se3 import rigid
from featmatch_ros.frontend.estimation.two_view import moves_with_scene


@pytest.mark.parametrize(
    ("turn", "shift", "relief"),
    [
        ((0, 0, 0), (0, 0, 0), 1),
        ((0.02, 0.05, 0.03), (0, 0, 0), 1),
        ((0, 0.02, 0), (0.2, 0, 0.1), 0),
        ((0, 0.02, 0), (0.3, 0, 0.1), 1),
    ],
    ids=["still", "rotation", "plane", "general"],
)
def test_outliers_go_and_inliers_stay(turn, shift, relief):
    random = np.random.default_rng(1)
    before = random.uniform(-0.6, 0.6, (200, 2))
    motion = rigid(np.array(turn, float), np.array(shift))
    points = rays(before) * (4 + relief * random.uniform(-2, 4, (200, 1))) @ motion[:3, :3].T + motion[:3, 3]
    after = 450 * points[:, :2] / points[:, 2:] + random.normal(0, 0.2, (200, 2))
    after[:16, 1] += random.uniform(6, 20, 16)  # all one way, which a free epipole would excuse
    kept = moves_with_scene(450 * before, after, 1.0, np.ones(200))
    assert not kept[:16].any()
    assert kept[16:].mean() > 0.97

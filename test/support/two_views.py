"""200 random points before and after a known motion."""

import numpy as np

from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.se3 import rotation_matrix

FOCAL = 450
MOTIONS = {  # the rotation vector, the translation, and whether the depths differ
    "still": ((0, 0, 0), (0, 0, 0), True),
    "rotation": ((0.02, 0.05, 0.03), (0, 0, 0), True),
    "roll": ((0.0, 0.01, 0.08), (0, 0, 0), True),
    "plane": ((0, 0.02, 0), (0.2, 0, 0.1), False),
    "general": ((0, 0.02, 0), (0.3, 0, 0.1), True),
    "forward": ((0, 0, 0), (0, 0, -0.4), True),
}


def two_views(motion, seed=0, noise=0.2):
    """Ideal pixels before and after, and the depths before."""
    rotation, translation, relief = MOTIONS[motion]
    random = np.random.default_rng(seed)
    before = random.uniform(-0.6, 0.6, (200, 2))
    depths = 4 + relief * random.uniform(-2, 4, 200)
    points = rays(before) * depths[:, None] @ rotation_matrix(np.array(rotation, float)).T + translation
    return FOCAL * before, FOCAL * points[:, :2] / points[:, 2:] + random.normal(0, noise, (200, 2)), depths

import numpy as np

from featmatch_ros.demo import scene
from featmatch_ros.frontend.tracking.state import HISTORY
from support.rigs import PINHOLE, image, pose
from support.tracking import corners


def paths(poses):
    """Ideal pixels [N, frames, 2] of the room's corners, newest first, with a tracker's noise."""
    points = corners(image(0))
    seen = np.stack([scene.transfer(points, PINHOLE, pose(0), each) for each in poses[::-1]], 1)
    return seen - (PINHOLE.cx, PINHOLE.cy) + np.random.default_rng(0).normal(0, 0.08, seen.shape)


def test_a_drift_too_slow_for_two_frames_shows_over_four(steps):
    seen = paths([pose(2 * n) for n in range(HISTORY + 1)])
    seen[:8, :, 1] -= 0.8 * np.arange(HISTORY + 1)
    passed = steps.reject(seen[:, 1:], seen[:, 0], PINHOLE, 1.0)
    assert passed[:8].sum() <= 1
    assert passed[8:].all()

    seen[:, 2:] = np.nan  # the same tracks, if they were new
    assert steps.reject(seen[:, 1:], seen[:, 0], PINHOLE, 1.0)[:8].sum() >= 6

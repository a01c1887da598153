import numpy as np
import pytest

from featmatch_ros import Matcher
from featmatch_ros.geometry.se3 import difference
from featmatch_ros.places.relative_pose import Depths, relative_pose, stereo_depths
from featmatch_ros.sensors.depth import sample_depth
from support.rigs import RIGS, pose, shot


@pytest.mark.parametrize("rig", ["rectified", "equidistant"])
def test_the_pose_at_a_place_from_depth_and_from_stereo(base, rig):
    left, right = RIGS[rig]
    with Matcher(share=base) as matcher:
        current = matcher.extract(shot(4, rig)[0])
        matches = matcher.match(shot(0, rig)[0], current)
        pair = matcher.match(current, shot(4, rig, 1)[0])
    expected = np.linalg.inv(pose(0)) @ pose(4)
    assert np.linalg.norm(expected[:3, 3]) > 0.1
    measured = sample_depth(shot(4, rig)[1], current.keypoints)
    for depths in (Depths(measured), stereo_depths(pair, left, right)):
        found = relative_pose(matches, depths, left)
        assert np.allclose(found.place_from_current, expected, atol=0.04)
        error = difference(found.place_from_current, expected)
        assert error @ np.linalg.solve(found.covariance, error) < 12.6
        assert np.trace(found.covariance[:3, :3]) < 0.1**2
    assert relative_pose(matches, Depths(measured * 0), left) is None
    wrong = 10 ** np.random.default_rng(0).uniform(-1, 1, len(measured))
    assert relative_pose(matches, Depths(wrong), left) is None

import numpy as np
import pytest

from featmatch_ros import Matcher
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.geometry.se3 import difference, inverse
from featmatch_ros.places.relative_pose import Points, relative_pose, triangulated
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
    place, flat = Points.of(matches.features0, left), Points.of(current, left)
    right_from_left = inverse(left_from_right(left, right))
    for place_points, points in (
        (place, flat._replace(depths=measured)),
        (place, triangulated(flat, pair.matches[:, 0], right.undistort(pair.points1), right_from_left)),
        (place._replace(depths=sample_depth(shot(0, rig)[1], matches.keypoints0)), flat),
    ):
        found = relative_pose(matches.matches, place_points, points)
        assert np.allclose(found.place_from_current, expected, atol=0.04)
        error = difference(found.place_from_current, expected)
        assert error @ np.linalg.solve(found.covariance, error) < 12.6
        assert np.trace(found.covariance[:3, :3]) < 0.1**2
    assert relative_pose(matches.matches, place, flat) is None
    wrong = 10 ** np.random.default_rng(0).uniform(-1, 1, len(measured))
    assert relative_pose(matches.matches, place, flat._replace(depths=wrong)) is None

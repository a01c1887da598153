import numpy as np

from featmatch_ros.sensors.depth import sample_depth


def test_depth_has_no_value_in_holes_and_on_edges():
    depth = np.full((10, 10), 2.0)
    depth[:, 7:], depth[2, 2], depth[5, 2] = 4.0, np.nan, np.inf
    points = np.array([[4, 4], [2, 2], [2, 5], [3, 2], [6.2, 4], [9, 9]])
    assert sample_depth(depth, points).tolist() == [2, 0, 0, 2, 0, 4]

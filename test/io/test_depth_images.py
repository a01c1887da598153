import numpy as np
import pytest

from featmatch_ros import Camera
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.depth import DepthRegistration, depth_problem


@pytest.mark.parametrize("focal_length", [100, 210])
def test_registered_depth_is_what_the_camera_itself_would_measure(focal_length):
    camera = Camera(200, 150, 200, 200, 99, 76, "plumb_bob", (-0.1, 0.02, 0, 0))
    mounting = rigid(np.array([0.01, -0.03, 0.02]), np.array([0.08, 0.01, -0.1]))
    depth_camera = Camera(260, 200, focal_length, focal_length, 128, 101, pose=mounting)
    measured = scene.render(depth_camera, np.eye(4))[1]
    measured[0, :2] = np.nan, np.inf
    truth = scene.render(camera, np.eye(4))[1]
    registered = DepthRegistration(depth_camera, camera, mounting)(measured, truth.shape)
    assert np.mean(registered > 0) > 0.95
    assert np.mean(np.abs(registered - truth) < 0.03 * truth) > 0.9
    assert np.median(np.abs(registered - truth)) < 0.01


def test_the_nearer_surface_hides_the_farther():
    camera = Camera(20, 1, 10, 10, 10, 0)
    depth = np.full((1, 20), 100, np.float32)
    depth[0, 5] = 1
    registered = DepthRegistration(camera, camera, rigid(np.eye(3), np.array([0.3, 0, 0])))(depth, (1, 20))
    assert registered[0, 4:10].tolist() == [100, 0, 100, 100, 1, 100]


@pytest.mark.parametrize(("metres", "said"), [(2289, "2289 m"), (0.002, "0.002 m"), (2.5, ""), (0, "")])
def test_depth_in_the_wrong_unit_is_named_with_its_number(metres, said):
    problem = depth_problem(np.full((8, 8), metres, np.float32))
    assert said in problem
    assert bool(problem) == bool(said)

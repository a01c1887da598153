import cv2
import numpy as np
import pytest

from featmatch_ros import Camera
from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.se3 import quaternion, rigid, rotation_of

LENSES = {
    "plumb_bob": (-0.28, 0.07, 2e-4, 2e-5, 0),
    "rational_polynomial": (0.19, -0.02, -6e-4, 5e-5, -2e-4, 0.54, -0.03, 0),
    "equidistant": (-0.02, -0.007, 0.002, -0.001),
}


@pytest.mark.parametrize("model", LENSES)
def test_each_lens_agrees_with_opencv_both_ways(model):
    camera = Camera(752, 480, 400, 410, 370, 250, model, LENSES[model])
    plane = np.random.default_rng(0).uniform(-0.8, 0.8, (200, 2))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    pixels = project(rays(plane)[:, None], np.zeros(3), np.zeros(3), camera.matrix, np.array(LENSES[model]))[
        0
    ][:, 0]
    assert np.allclose(camera.project(plane), pixels, atol=1e-6)
    assert np.allclose(camera.undistort(pixels), plane, atol=1e-4)


def test_a_quaternion_comes_back_as_its_rotation():
    for turn in ([0, 0, 0], [0.1, -2, 0.7], [np.pi, 0, 0]):
        rotation = rigid(np.array(turn), np.zeros(3))[:3, :3]
        assert np.allclose(rotation_of(*quaternion(rotation)), rotation, atol=1e-6)

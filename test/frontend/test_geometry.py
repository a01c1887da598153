import cv2
import numpy as np
import pytest

from featmatch_ros import Camera, StaleFrameError
from featmatch_ros.frontend.camera import rays
from featmatch_ros.frontend.clock import Clock
from featmatch_ros.frontend.estimation.se3 import quaternion, rigid, rotation_of
from featmatch_ros.frontend.estimation.two_view import moves_with_scene
from featmatch_ros.frontend.tracking.stereo import sample_depth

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


def test_the_clock_skips_the_odd_frame_and_sees_jumps():
    def verdict(stamp):
        try:
            return "jump" if clock.advance(stamp)[1] else "next"
        except StaleFrameError:
            return "skip"

    clock = Clock()
    assert [verdict(t) for t in (10, 10.1, 10.1, 10.05, 10.2, 3, 3.1)] == [
        "next",
        "next",
        "skip",
        "skip",
        "next",
        "jump",
        "next",
    ]
    assert [verdict(t) for t in (2.9, 2.93, 2.96, 2.99)] == ["skip", "skip", "jump", "next"]
    clock = Clock()
    assert [verdict(t) for t in (0, 0, 0, None)] == ["next"] * 4


def test_depth_has_no_value_in_holes_and_on_edges():
    depth = np.full((10, 10), 2.0)
    depth[:, 7:], depth[2, 2], depth[5, 2] = 4.0, np.nan, np.inf
    points = np.array([[4, 4], [2, 2], [2, 5], [3, 2], [6.2, 4], [9, 9]])
    assert sample_depth(depth, points).tolist() == [2, 0, 0, 2, 0, 4]

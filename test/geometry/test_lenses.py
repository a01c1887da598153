from dataclasses import replace

import cv2
import numpy as np
import pytest

from featmatch_ros import Camera, InputError, Odometry, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.camera import rays
from support.calibrations import WIDE
from support.rigs import ASKEW, pose

EVERY_PIXEL = np.mgrid[0:320:11, 0:240:11].reshape(2, -1).T.astype(float)


def at_angles(*degrees):
    return np.tan(np.radians(degrees))[:, None] * (0.6, -0.8)


@pytest.mark.parametrize("model", WIDE)
def test_every_pixel_has_the_ray_that_projects_onto_it(model):
    camera = WIDE[model]
    assert np.abs(camera.project(camera.undistort(EVERY_PIXEL)) - EVERY_PIXEL).max() < 0.01
    assert camera.undistort(np.zeros((0, 2))).shape == camera.project(np.zeros((0, 2))).shape == (0, 2)
    assert np.isnan(camera.undistort(np.array([[np.nan, 1]]))).any()


def test_rays_of_published_calibrations():
    """Basalt's two calibrations of TUM-VI's left camera, and a Kalibr omni-radtan one."""
    spheres = Camera(512, 512, 158.286, 158.2743, 254.9612, 256.8894, "double_sphere", (-0.172131, 0.593118))
    extended = Camera(
        512, 512, 191.148, 191.1315, 254.9586, 256.8815, "extended_unified", (0.629106, 1.041807)
    )
    for camera in (spheres, extended):
        assert camera.undistort(np.array([[150, 100]]))[0] == pytest.approx((-0.83697, -1.25114), abs=5e-4)
        assert camera.focal_length == pytest.approx(191.17, abs=0.05)
    coefficients = 1.776995, -0.0575274, 0.196864, -0.0017462, 0.0013557
    omni = Camera(2448, 2048, 2190.927, 2183.374, 1215.745, 1042.684, "unified", coefficients)
    assert omni.undistort(np.array([[700, 600]]))[0] == pytest.approx((-0.87999, -0.75688), abs=1e-4)


def test_a_tilted_sensor_projects_as_in_opencv():
    camera = WIDE["tilted"]
    points = at_angles(0, 20, 40)
    expected, _ = cv2.projectPoints(
        rays(points), np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion)
    )
    assert np.allclose(camera.project(points), expected[:, 0])
    assert replace(camera, distortion=(*camera.distortion[:8], *[0] * 6)).distortion == camera.distortion[:8]


@pytest.mark.parametrize("model", ["equidistant", "unified", "extended_unified", "double_sphere"])
def test_rays_are_found_up_to_87_degrees_and_no_further(model):
    camera = WIDE[model]
    found = camera.undistort(camera.project(at_angles(0, 60, 86, 88)))
    assert np.allclose(found[:3], at_angles(0, 60, 86), rtol=1e-3)
    assert np.isnan(found[3]).all()
    assert np.isnan(camera.undistort(np.array([[5000.0, 0]]))).all()


@pytest.mark.parametrize("model", ["equidistant", "unified", "extended_unified", "double_sphere"])
def test_a_pixel_is_the_magnification_over_the_focal_length(model):
    camera = WIDE[model]
    points = at_angles(0, 30, 55)
    stepped = points + np.array([0.6e-5, -0.8e-5])
    per_pixel = 1e-5 / np.hypot(*(camera.project(stepped) - camera.project(points)).T)
    assert camera.magnification(points) / camera.focal_length == pytest.approx(per_pixel, rel=0.07)


@pytest.mark.parametrize(
    ("model", "coefficients", "cause"),
    [
        ("unified", (1.0,), "5 distortion coefficients, not 1"),
        ("double_sphere", (-1, 0.5), "xi above -1"),
        ("rational_polynomial", (0.1,) * 10, "8 distortion coefficients, not 10"),
        ("omni", (0.1,) * 5, "'omni' is not one of"),
    ],
)
def test_coefficients_that_fit_no_model_are_refused(model, coefficients, cause):
    with pytest.raises(InputError, match=cause):
        Camera(320, 240, 200, 200, 160, 120, model, coefficients)


@pytest.mark.parametrize("model", ["unified", "double_sphere"])
def test_stereo_odometry_through_a_lens_whose_fx_is_not_its_focal_length(base, model):
    cameras = WIDE[model], replace(WIDE[model], pose=ASKEW)
    odometry = Odometry()
    with Tracker(*cameras, share=base) as tracker:
        for frame in range(3):
            left, right = (scene.render(camera, pose(frame))[0] for camera in cameras)
            tracks = tracker.update(left, frame / 10, right=right)
            found = odometry.update(tracks)
    assert tracks.focal_length == pytest.approx(183, abs=3)
    assert (tracks.has_depth & (tracks.ages == 2)).sum() > 60
    assert np.allclose(found.transform, np.linalg.inv(pose(0)) @ pose(2), atol=0.01)

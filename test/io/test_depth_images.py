import numpy as np
import pytest

from featmatch_ros import Camera, InputError
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.depth import DepthRegistration, DepthUnit, at_size
from featmatch_ros.io.topic_names import instead_of_depth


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


@pytest.mark.parametrize(
    ("unit", "sample", "scale"),
    [
        (DepthUnit(), np.uint16(2000), 1000),
        (DepthUnit(), np.float32(2), 1),
        (DepthUnit(), np.uint16(0), 0),
        (DepthUnit(), np.uint16(65535), 0),
        (DepthUnit(usual=5000), np.uint16(2000), 5000),
        (DepthUnit(usual=5000), np.float32(2), 1),
        (DepthUnit(stated=1000, usual=5000), np.uint16(2000), 1000),
        (DepthUnit(stated=1000), np.float32(2000), 1000),
        (DepthUnit(stated=5000), np.float32(2), 1),  # the file was written for the PNGs, and this is the bag
        (DepthUnit(stated=1), np.uint16(2000), 1000),  # and the other way round
        (DepthUnit(given=100, stated=1000), np.uint16(2000), 100),
        (DepthUnit(given=1), np.float32(300), 1),
    ],
)
def test_the_unit_is_the_users_or_the_files_or_the_usual_one(unit, sample, scale):
    assert unit.scale_of(np.full((8, 8), sample), "it") == scale


@pytest.mark.parametrize(
    ("unit", "sample", "said"),
    [
        (DepthUnit(), np.float32(2289), "2289 m"),
        (DepthUnit(), np.uint16(2), "0.002 m"),
        (DepthUnit(stated=10), np.uint16(2000), "200 m"),
        (DepthUnit(given=0.001), np.uint16(2000), "2e.06 m"),
    ],
)
def test_depth_in_the_wrong_unit_is_refused_with_its_number(unit, sample, said):
    with pytest.raises(InputError, match=f"{said}.*with the option"):
        unit.scale_of(np.full((8, 8), sample), "the option")


def test_a_simulators_sky_is_no_wrong_unit():
    depth = np.full((8, 8), 1000, np.float32)
    depth[-2:] = 5
    assert DepthUnit().scale_of(depth, "it") == 1


@pytest.mark.parametrize("size", [(64, 48), (85, 64), (512, 384)])
def test_aligned_depth_of_another_size_is_what_the_camera_would_measure(size):
    def rendered(width, height):
        camera = Camera(width, height, 0.7 * width, height / 1.07, (width - 1) / 2, (height - 1) / 2)
        return scene.render(camera, np.eye(4))[1].astype(np.float32)

    truth, measured = rendered(256, 192), rendered(*size)
    measured[0, :3] = np.nan, np.inf, -1
    found = at_size(measured, truth.shape)
    errors = np.abs(found / truth - 1)[found != 0]
    assert np.mean(found > 0) > 0.7
    assert np.median(errors) < 1e-4 and np.mean(errors < 0.02) > 0.99


def test_depth_of_other_proportions_is_not_stretched():
    assert at_size(np.ones((480, 848), np.float32), (720, 1280)).shape == (480, 848)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("/oak/disparity/image_raw/compressedDepth", "disparity"),
        ("/depth_camera/stereo/disp", "disparity"),
        ("/zed/depth/depth_confidence", "confidence"),
        ("/depth_camera/ir/image_raw", "brightness"),
        ("inverse_depth", "inverse depth"),
        ("/disparity_node/depth", ""),
        ("/disparity_to_depth/image", ""),
        ("/depth_from_disparity", ""),
        ("/camera/aligned_depth_to_infra1/image_raw", ""),
        ("/oak/stereo/image_raw/compressedDepth", ""),
    ],
)
def test_a_name_says_what_is_no_depth(name, kind):
    assert instead_of_depth(name) == kind

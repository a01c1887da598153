from types import SimpleNamespace

import numpy as np
import pytest

from featmatch_ros import InputError, read_calibration
from featmatch_ros.frontend.camera import left_from_right
from featmatch_ros.io.calibration.camera_info import from_camera_info, info_fields, is_rectified_topic
from support.calibrations import KITTI, LEFT, RIGHT, ROS_INI, ROS_YAML, euroc, kalibr

SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "OpenCV": lambda text: ("%YAML:1.0\n---\n" + text.replace(": {rows", ": !!opencv-matrix {rows")).encode(),
    "Brown Conrady": lambda text: text.replace("plumb_bob", "Brown Conrady").encode(),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "c").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_calibration(tmp_path / "c", **options)

    return write_and_read


def info(fields, binning=0, roi=(0, 0, 0, 0)):
    region = SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True)))
    return SimpleNamespace(**fields, binning_x=binning, binning_y=binning, roi=region)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "text", [ROS_YAML, ROS_INI, euroc(LEFT), kalibr()], ids=["yaml", "ini", "euroc", "kalibr"]
)
def test_each_format_however_it_was_saved(read, text, saved):
    assert read(SAVED[saved](text))[0] == LEFT


def test_stereo_files_give_the_rig(read):
    assert np.allclose(left_from_right(*read(kalibr())), RIGHT.pose)
    assert np.allclose(left_from_right(*read(euroc(LEFT)), *read(euroc(RIGHT))), RIGHT.pose)
    assert np.allclose(left_from_right(*read(KITTI))[:3, 3], (0.12, 0, 0))


def test_rectified_images_take_the_projection_matrix(read):
    (camera,) = read(ROS_YAML, rectified=True)
    assert (camera.fx, camera.cx, any(camera.distortion)) == (190, 161, False)
    assert is_rectified_topic("/cam/image_rect_raw")
    assert not is_rectified_topic("/direct/image_raw")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a calibration"),
        ("a: [", "not valid YAML"),
        (ROS_YAML.replace("image_width", "width"), "lacks 'image_width'"),
        (ROS_YAML.replace("plumb_bob", "fov"), "'fov' is not one of"),
        (ROS_YAML.replace("[200,", "[.nan,"), "NaN"),
        (ROS_YAML.replace("[200,", "["), "size 8"),
        (euroc(LEFT).replace("pinhole", "omni"), "'omni' has 5 intrinsics, not 4"),
    ],
)
def test_a_bad_file_names_its_fault(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_camera_info_carries_an_unrectified_rig_and_its_rotations_rectify_it():
    fields = info_fields([LEFT, RIGHT])
    cameras = [from_camera_info(info(each), False) for each in fields]
    assert cameras == [LEFT, RIGHT]
    assert np.allclose(left_from_right(*cameras), RIGHT.pose)
    rectified = left_from_right(*(from_camera_info(info(each), True) for each in fields))
    assert np.allclose(rectified[:3], np.c_[np.eye(3), (0.1, 0, 0)])


def test_binning_and_a_region_of_interest_move_the_intrinsics():
    camera = from_camera_info(info(info_fields([LEFT])[0], 2, (20, 40, 200, 100)), False)
    assert (camera.width, camera.height, camera.fx, camera.cx, camera.cy) == (100, 50, 100, 69.75, 39.75)


def test_an_all_zero_camera_info_is_uncalibrated():
    with pytest.raises(InputError, match="not calibrated"):
        from_camera_info(info(info_fields([LEFT])[0] | {"k": np.zeros(9), "p": np.zeros(12)}), False)


def test_real_files(data):
    found = {path.name: read_calibration(path) for path in data.glob("calibration/*/*")}
    assert len(found) >= 8
    assert found["ost.txt"][0].fx == pytest.approx(found["ost.yaml"][0].fx)
    assert found["calib8.ini"][0].model == "rational_polynomial"
    assert found["camchain-imucam-imucalib.yaml"][1].model == "equidistant"
    for name, baseline in (("euroc_camchain.yaml", 0.110), ("calib_cam_to_cam.txt", 0.537)):
        assert left_from_right(*found[name][:2])[0, 3] == pytest.approx(baseline, abs=0.002)

"""What holds for calibration files of every format."""

import numpy as np
import pytest

from featmatch_ros import InputError, read_calibration
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.io.calibration.camera_info import is_rectified_topic
from support.calibrations import KITTI, LEFT, RIGHT, ROS_INI, ROS_YAML, euroc, kalibr

SAVED = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "OpenCV": lambda text: ("%YAML:1.0\n---\n" + text.replace(": {rows", ": !!opencv-matrix {rows")).encode(),
    "Latin-1": lambda text: ("# caméra\n" + text).encode("latin-1"),
    "Brown Conrady": lambda text: text.replace("plumb_bob", "Brown Conrady").encode(),
}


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
        ("a: 1", "not a calibration in any of"),
        (ROS_YAML.partition("distortion_model")[0], "lacks 'distortion_coefficients'"),
        (ROS_INI.partition("distortion")[0], "lacks 'distortion_coefficients'"),
        (kalibr().partition("distortion_coeffs")[0], "lacks 'distortion_coeffs'"),
        (euroc(LEFT).partition("distortion_model")[0], "lacks 'distortion_coefficients'"),
        (ROS_YAML.replace("coefficients", "coefficents"), "though it has 'distortion_coefficents'"),
        (ROS_YAML.replace("-0.1, 0.01, 1e-5", "-0,1, 0, 0"), "line 5 has a decimal comma in -0,1;"),
        (ROS_YAML.replace("[200,", "[200,5,"), "line 3 has a decimal comma in 200,5;"),
        (ROS_INI.replace("-0.1 0.01", "0,1 0,2"), "line 18 has a decimal comma in 0,1;"),
        (KITTI.replace("-24", "-24,5"), "line 2 has a decimal comma in -24,5;"),
        (kalibr().replace("\n  camera_model", "\n\tcamera_model", 1), "line 2 is indented with a tab"),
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


def test_commas_between_whole_numbers_are_no_decimal_commas(read):
    tight = ROS_YAML.replace("[1, 0, 0, 0, 1, 0, 0, 0, 1]", "[1,-0,0, -0,1,0, 0,0,1]") + "# 12,05 mm\n"
    assert read(tight) == [LEFT]
    assert read(euroc(LEFT).replace("320, 240", "320,240")) == [LEFT]


def test_no_break_spaces_are_read_as_spaces_and_named(read, caplog):
    assert read(kalibr().replace(" ", "\u00a0")) == [LEFT, RIGHT]
    assert "no-break space on line 2" in caplog.text


def test_a_stated_lack_of_distortion_is_none(read):
    for text in (
        ROS_YAML.replace("-0.1, 0.01, 1e-5, 0, 0", ""),
        euroc(LEFT).partition("distortion_model")[0] + "distortion_model: none",
    ):
        assert not any(read(text)[0].distortion)


def test_a_huge_file_is_refused_unread(write):
    path = write("video.mp4", "")
    with path.open("wb") as file:
        file.truncate(1 << 25)
    with pytest.raises(InputError, match="the limit for such a file"):
        read_calibration(path)


@pytest.mark.parametrize("part", [",\n", "<a>"])
def test_a_file_of_countless_lines_or_tags_is_refused(read, part):
    with pytest.raises(InputError, match="limit of 200000 lines or XML tags"):
        read(part * 300_000)


def test_real_files(data):
    found = {path.name: read_calibration(path) for path in data.glob("calibration/*/*")}
    assert len(found) >= 8
    assert found["ost.txt"][0].fx == pytest.approx(found["ost.yaml"][0].fx)
    assert found["calib8.ini"][0].model == "rational_polynomial"
    assert found["camchain-imucam-imucalib.yaml"][1].model == "equidistant"
    for name, baseline in (("euroc_camchain.yaml", 0.110), ("calib_cam_to_cam.txt", 0.537)):
        assert left_from_right(*found[name][:2])[0, 3] == pytest.approx(baseline, abs=0.002)

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import ImuCalibration, InputError, read_calibration
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.rig import with_right_sign
from featmatch_ros.io.calibration.writer import write_calibration
from support.calibrations import KITTI, LEFT, RIGHT, ROS_INI, ROS_YAML, kalibr


@pytest.fixture
def baseline(write):
    def of_two_ros_files(left, right):
        """Each is that camera's P[3], and fx is 190."""
        texts = [ROS_YAML.replace("161, 0,", f"161, {tx},") for tx in (left, right)]
        return left_from_right(*read_rig([write(str(n), text) for n, text in enumerate(texts)], None))[0, 3]

    return of_two_ros_files


def test_a_flipped_sign_is_mended_and_reported(baseline, read, caplog):
    assert baseline(0, 19) == pytest.approx(0.1)
    assert caplog.text.count("wrong sign") == 1
    _, right = read(ROS_INI + ROS_INI.replace("161 0", "161 19"))
    assert right.pose[0, 3] == pytest.approx(0.1)


@pytest.mark.parametrize(("left", "right", "metres"), [(0, -19, 0.1), (19, 0, 0.1), (-19, 0, -0.1)])
def test_a_consistent_pair_is_left_alone(baseline, caplog, left, right, metres):
    assert baseline(left, right) == pytest.approx(metres)
    assert not caplog.text


def test_other_formats_may_have_their_second_camera_on_the_left(read, caplog):
    mirrored = kalibr().partition("T_cn_cnm1")[0] + f"T_cn_cnm1: {rigid(np.eye(3), (0.1, 0, 0)).tolist()}"
    assert left_from_right(*read(mirrored))[0, 3] == pytest.approx(-0.1)
    assert left_from_right(*read(KITTI.replace("-24", "24")))[0, 3] == pytest.approx(-0.12)
    assert not caplog.text


def test_mending_keeps_the_rest_of_the_camera():
    right = replace(RIGHT, pose=rigid(RIGHT.pose[:3, :3], (-0.1, 0, 0)), imu=ImuCalibration(np.eye(4)))
    mended = with_right_sign(LEFT, right)
    assert (mended, mended.imu) == (RIGHT, right.imu)
    assert np.allclose(mended.pose, RIGHT.pose)


CHECKED = "\n# featmatch: checked\n"


@pytest.mark.parametrize(("metres", "said"), [(60, "is 60 m"), (2.4, "is 2.4 m"), (0.001, "is only 0.001 m")])
def test_a_baseline_in_other_units_gives_no_right_camera_unless_it_was_checked(read, caplog, metres, said):
    text = kalibr([LEFT, replace(RIGHT, pose=rigid(np.eye(3), (metres, 0, 0)))])
    assert read(text) == [LEFT]
    assert f"baseline {said}" in caplog.text
    assert left_from_right(*read(text + CHECKED))[0, 3] == pytest.approx(metres)


def test_an_imu_whose_distance_is_in_millimetres_is_left_out(read, caplog):
    text = kalibr([LEFT]) + f"\n  T_cam_imu: {rigid(np.eye(3), (60, 0, 0)).tolist()}"
    assert read(text)[0].imu is None
    assert "60 m from the camera" in caplog.text
    assert read(text + CHECKED)[0].imu


@pytest.mark.parametrize("size", [(640, 480), (160, 120), (480, 360), (640, 360), (240, 320)])
def test_a_calibration_for_another_resolution_is_refused_unless_it_was_checked(read, tmp_path, size):
    camera = replace(LEFT, width=size[0], height=size[1])
    with pytest.raises(InputError, match=r"principal point \(160.0, 120.0\).*another resolution"):
        read(kalibr([camera]))
    write_calibration(tmp_path / "saved", Rig.of(read(kalibr([camera]) + CHECKED)))
    assert read_calibration(tmp_path / "saved") == [camera]


@pytest.mark.parametrize(("cx", "cy"), [(160, 20), (290, 120), (185, 140), (60, 200)])
def test_a_cropped_image_and_a_lens_that_is_off_centre_are_used(read, cx, cy):
    camera = replace(LEFT, cx=cx, cy=cy)
    assert read(kalibr([camera])) == [camera]


@pytest.mark.parametrize(
    ("focal", "coefficients", "is_refused_unnamed", "is_refused_named"),
    [
        (110, (-0.002, 0.038, -0.036, 0.006), True, True),  # like a T265's
        (120, (0.003, 0.0007, -0.002, 0.0002), True, False),  # like TUM-VI's
        (300, (0.3, 0.1, -0.05, 0.2), True, False),  # a narrow lens, calibrated as a fisheye
        (175, (0.05, 0.01, -0.005, 0.002), True, False),  # an action camera's, or a nearly straight pinhole
        (175, (-0.04, 0.002, 0, 0), True, False),  # an equisolid lens, with k3 and k4 held at 0
        (140, (-0.28, 0.07, 0.0002, 0.00002), False, False),  # a wide pinhole
        (260, (0.26, -0.95, -0.005, 0.003), False, False),
        (110, (0, 0, 0, 0), False, False),
    ],
)
def test_a_fisheyes_four_coefficients_are_not_taken_for_a_pinholes(
    read, focal, coefficients, is_refused_unnamed, is_refused_named
):
    camera = replace(LEFT, fx=focal, fy=focal, distortion=coefficients)
    named = kalibr([camera])
    unnamed = named.replace("distortion_model: radtan", "")
    for text, is_refused in ((unnamed, is_refused_unnamed), (named, is_refused_named)):
        if is_refused:
            with pytest.raises(InputError, match="distortion_model: equidistant"):
                read(text)
        else:
            assert read(text) == [camera]
    assert read(named.replace("radtan", "equidistant"))[0].model == "equidistant"


def test_a_raw_lens_is_refused_for_rectified_images_unless_it_was_made_for_them(read):
    with pytest.raises(InputError, match="only a raw lens, which bends their edge by 10 pixels"):
        read(kalibr([LEFT]), rectified=True)
    assert read(kalibr([LEFT]) + "\n  rostopic: /infra1/image_rect_raw", rectified=True) == [LEFT]
    nearly_ideal = replace(LEFT, distortion=(0.005, -0.003, 0, 0))
    assert read(kalibr([nearly_ideal]), rectified=True) == [nearly_ideal]


def test_a_mirrored_pose_is_refused(read):
    with pytest.raises(InputError, match="not a rotation"):
        read(kalibr([LEFT, LEFT]).replace("T_cn_cnm1: [[1.0", "T_cn_cnm1: [[-1.0"))

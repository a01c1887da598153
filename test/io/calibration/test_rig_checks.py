from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import ImuCalibration
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.rig import checked_pair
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
    mended = checked_pair(LEFT, right)
    assert (mended, mended.imu) == (RIGHT, right.imu)
    assert np.allclose(mended.pose, RIGHT.pose)


@pytest.mark.parametrize(
    ("tx", "said"), [(-190 * 60, "baseline is 60 m"), (-0.19, "baseline is only 0.001 m")]
)
def test_a_baseline_in_other_units_is_reported_with_its_number(baseline, caplog, tx, said):
    assert baseline(0, tx) == pytest.approx(-tx / 190)
    assert said in caplog.text


def test_a_calibration_for_another_resolution_is_reported_with_its_number(read, caplog):
    read(ROS_YAML.replace("width: 320", "width: 640").replace("height: 240", "height: 480"))
    assert "principal point (160.0, 120.0) is far from the centre of a 640x480 image" in caplog.text

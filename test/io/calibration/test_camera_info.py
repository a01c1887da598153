from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.io.calibration.camera_info import from_camera_info, info_fields
from support.calibrations import LEFT, RIGHT, WIDE


def info(fields, binning=0, roi=(0, 0, 0, 0)):
    region = SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True)))
    return SimpleNamespace(**fields, binning_x=binning, binning_y=binning, roi=region)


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


@pytest.mark.parametrize(("size", "matrix"), [(1, 1), (1, 4), (4, 1), (4, 4)])
def test_binning_is_applied_once_whatever_the_driver_has_binned_already(caplog, size, matrix):
    """`size` and `matrix` are 4 where the message has the whole sensor's, as it should."""
    sensor = replace(LEFT, fx=800, fy=804, cx=641.5, cy=481.5)
    sent = replace(sensor if matrix == 4 else LEFT, width=320 * size, height=240 * size)
    assert from_camera_info(info(info_fields([sent])[0], 4), False, (320, 240)) == LEFT
    assert ("binning 4x4" in caplog.text) == ((size, matrix) != (4, 4))


def test_a_region_may_lie_far_from_the_principal_point_but_the_sensor_may_not(caplog):
    from_camera_info(info(info_fields([LEFT])[0], roi=(200, 0, 100, 100)), False)
    assert not caplog.text
    from_camera_info(info(info_fields([replace(LEFT, width=640, height=480)])[0]), False)
    assert "principal point (160.0, 120.0)" in caplog.text


@pytest.mark.parametrize("model", WIDE)
def test_camera_info_carries_every_model_and_p_is_a_pinhole_of_the_same_scale(model):
    rig = [WIDE[model], replace(WIDE[model], pose=RIGHT.pose)]
    fields = info_fields(rig)
    cameras = [from_camera_info(info(each), False) for each in fields]
    assert cameras == rig
    assert np.allclose(left_from_right(*cameras), RIGHT.pose)
    near_the_axis = np.array([[0.01, -0.02]])
    rectified = from_camera_info(info(fields[0]), True)
    assert np.allclose(rectified.project(near_the_axis), rig[0].project(near_the_axis), atol=0.01)

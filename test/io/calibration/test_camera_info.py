from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.io.calibration.camera_info import from_camera_info, info_fields
from featmatch_ros.io.calibration.info_history import InfoHistory
from support.calibrations import LEFT, RIGHT, WIDE
from support.recordings import header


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
    with pytest.raises(InputError, match=r"\(160.0, 120.0\).*another resolution, of about 321x241"):
        from_camera_info(info(info_fields([replace(LEFT, width=640, height=480)])[0]), False)


IDEAL = replace(LEFT, distortion=())
DOUBLED = np.diag([2, 2, 1]) @ IDEAL.matrix


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("wrong", [np.zeros((3, 3)), np.eye(3), IDEAL.matrix * [[0.02, 0.02, 1]], DOUBLED])
def test_of_k_and_p_the_one_that_can_be_right_is_used(wrong, rectified):
    (fields,) = info_fields([IDEAL])
    for change in ({"k": wrong.ravel()}, {"p": np.column_stack([wrong, np.zeros(3)]).ravel()}):
        assert from_camera_info(info(fields | change), rectified) == IDEAL


def test_two_placeholders_and_a_wrong_k_with_a_lens_are_refused():
    with pytest.raises(InputError, match="not calibrated: its focal length of 1 is not in pixels"):
        from_camera_info(info(info_fields([IDEAL])[0] | {"k": np.eye(3), "p": np.eye(3, 4)}), False)
    with pytest.raises(InputError, match="another resolution"):
        from_camera_info(info(info_fields([LEFT])[0] | {"k": DOUBLED}), False)


def stamped(milliseconds, camera):
    message = info(info_fields([camera])[0])
    message.header = header("camera", milliseconds)
    return message


def test_a_frame_that_has_waited_gets_the_camera_info_of_its_own_time():
    history = InfoHistory()
    assert history.at(START_NS) is None
    sent = [stamped(100 * n, camera) for n, camera in enumerate([LEFT, LEFT, RIGHT, RIGHT, IDEAL])]
    for message in sent:
        history.add(message)
    found = [history.at(START_NS + n * 10**8) for n in range(-1, 6)]
    assert all(each is sent[n] for each, n in zip(found, (0, 0, 0, 2, 2, 4, 4), strict=True))
    assert history.at(0) is sent[-1]  # the frames are on another clock
    assert [history.is_due(START_NS + n * 10**8) for n in (4, 5, 6)] == [False, True, False]
    history.add(looped := stamped(-9000, IDEAL))
    assert history.at(START_NS) is looped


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

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.io.calibration.camera_info import info_fields
from support.calibrations import LEFT, LEFT_FROM_IMU, RIGHT, WIDE, assert_rig, opencv_matrix

HEAD = "%YAML:1.0\nViewer.PointSize:2\nCamera.width: 320\nCamera.height: 240\n"
MOUNTING = opencv_matrix(np.linalg.inv(LEFT_FROM_IMU))
NOISE = "\nIMU.NoiseGyro: 1e-4\nIMU.NoiseAcc: 2.e-03\nIMU.GyroWalk: 3e-5\nIMU.AccWalk: 0.004\n"
IMU = 0, 1e-4, 2e-3, 3e-5, 4e-3


def lens(name, camera, coefficients="k1 k2 p1 p2"):
    values = camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion
    keys = f"fx fy cx cy {coefficients}".split()
    return "".join(f"{name}.{key}: {value}\n" for key, value in zip(keys, values, strict=False))


def test_one_camera(read):
    assert read(HEAD + lens("Camera", LEFT)) == [LEFT]
    assert read(HEAD + lens("Camera1", LEFT) + "Camera1.k3: 0.5")[0].distortion[4] == 0.5
    fisheye = 'Camera.type: "KannalaBrandt8"\n' + lens("Camera1", WIDE["equidistant"], "k1 k2 k3 k4")
    assert read(HEAD + fisheye) == [WIDE["equidistant"]]


def test_a_pair_with_an_imu_in_both_layouts(read):
    older = f"{lens('Camera', LEFT)}Tlr: {opencv_matrix(RIGHT.pose[:3])}\nTbc: {MOUNTING}"
    newer = f"{lens('Camera1', LEFT)}Stereo.T_c1_c2: {opencv_matrix(RIGHT.pose)}\nIMU.T_b_c1: {MOUNTING}"
    for text in (older, newer):
        left, right = read(HEAD + lens("Camera2", RIGHT) + text + NOISE)
        assert_rig([left, right], IMU)


def test_a_rectified_pair_and_an_rgbd_camera(read):
    older = HEAD + lens("Camera", LEFT) + "Camera.bf: 24.0\n"
    newer = HEAD + 'Camera.type: "Rectified"\n' + lens("Camera1", LEFT, "") + "Stereo.b: 0.12\n"
    for text in (older, newer):
        assert np.allclose(left_from_right(*read(text))[:3, 3], (0.12, 0, 0))
    assert read(older + "DepthMapFactor: 5000.0") == [LEFT]


def test_a_pair_that_orb_slam_rectifies_is_raw_unless_asked(read):
    text = HEAD + lens("Camera", LEFT, "") + f"Tbc: {MOUNTING}{NOISE}"
    for side, fields in zip(("LEFT", "RIGHT"), info_fields([LEFT, RIGHT]), strict=True):
        text += f"{side}.width: 320\n{side}.height: 240\n"
        text += "".join(f"{side}.{key.upper()}: {opencv_matrix(fields[key])}\n" for key in "kdrp")
    assert_rig(read(text), IMU)
    left, right = read(text, rectified=True)
    assert (any(left.distortion), right.fx) == (False, LEFT.fx)
    assert np.allclose(left_from_right(left, right)[:3], np.c_[np.eye(3), (0.1, 0, 0)])


@pytest.mark.parametrize(
    ("text", "cause"),
    [(lens("Camera", LEFT, ""), "lacks 'Camera.k1'"), (lens("Camera", LEFT) + "Camera.type: Mei", "'Mei'")],
)
def test_a_missing_or_unknown_distortion_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(HEAD + text)

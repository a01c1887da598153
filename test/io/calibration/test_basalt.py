import json

import numpy as np
import pytest

from featmatch_ros import Camera, InputError
from featmatch_ros.geometry.se3 import quaternion
from support.calibrations import LEFT, LEFT_FROM_IMU, RIGHT, WIDE, assert_rig

IMU = {
    "cam_time_offset_ns": 2_000_000,
    "gyro_noise_std": [1e-4, 5e-5, 5e-5],
    "accel_noise_std": [2e-3] * 3,
    "gyro_bias_std": [3e-5] * 3,
    "accel_bias_std": [4e-3] * 3,
}


def basalt(kind, keys, cameras, imu_from_left):
    content = {"intrinsics": [], "resolution": [], "T_imu_cam": []}
    for camera in cameras:
        values = camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion, 0, 0, 0
        lens = dict(zip(f"fx fy cx cy {keys}".split(), values, strict=False))
        pose = imu_from_left @ camera.pose
        place = *pose[:3, 3], *quaternion(pose[:3, :3])
        content["intrinsics"].append({"camera_type": kind, "intrinsics": lens})
        content["resolution"].append([camera.width, camera.height])
        content["T_imu_cam"].append(dict(zip("px py pz qx qy qz qw".split(), place, strict=True)))
    return json.dumps({"value0": content | IMU}, indent="\t")


def test_the_rig_and_its_imu_unless_that_was_never_calibrated(read):
    rig = "pinhole-radtan8", "k1 k2 p1 p2 k3 k4 k5 k6", (LEFT, RIGHT)
    left, right = read(basalt(*rig, np.linalg.inv(LEFT_FROM_IMU)))
    assert_rig([left, right], (0.002, 1e-4, 2e-3, 3e-5, 4e-3))
    assert_rig(read(basalt(*rig, np.eye(4))))


@pytest.mark.parametrize(
    ("kind", "keys", "model"),
    [
        ("ds", "xi alpha", "double_sphere"),
        ("eucm", "alpha beta", "extended_unified"),
        ("kb4", "k1 k2 k3 k4", "equidistant"),
    ],
)
def test_each_model(read, kind, keys, model):
    assert read(basalt(kind, keys, [WIDE[model]], np.eye(4))) == [WIDE[model]]


def test_its_unified_model_is_meis_with_other_parameters(read):
    (camera,) = read(basalt("ucm", "alpha", [WIDE["extended_unified"]], np.eye(4)))
    mei = Camera(320, 240, 180 / 0.37, 181 / 0.37, 161, 118, "unified", (0.63 / 0.37, 0, 0, 0, 0))
    pixels = np.array([[5.0, 9.0], [200, 100]])
    assert np.allclose(camera.undistort(pixels), mei.undistort(pixels))


def test_another_model_is_refused_by_name(read):
    with pytest.raises(InputError, match="'fov' is not one of"):
        read(basalt("fov", "w", [LEFT], np.eye(4)))

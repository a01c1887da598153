"""A written calibration reads back whole."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MODELS, Camera
from featmatch_ros.geometry.imu_calibration import ImuCalibration
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import inverse, rigid
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.calibration.rig import NOISES
from featmatch_ros.io.calibration.writer import write_calibration

CAMERA = Camera(752, 480, 458.654, 457.296, 367.215, 248.375)
LENSES = [
    ("plumb_bob", ()),
    ("plumb_bob", (-0.28, 0.07, 2e-4, 1e-5)),
    ("plumb_bob", (-0.28, 0.07, 2e-4, 1e-5, 0.01)),
    ("rational_polynomial", (0.5, -2.6, 4e-4, -1e-5, 1.5, 0.4, -2.4, 1.4)),
    ("rational_polynomial", tuple(np.linspace(0.001, 0.014, 14))),
    ("equidistant", (0.003, 7e-4, -0.002, 2e-4)),
    ("unified", (1.7, -0.1, 0.2, 1e-4, -2e-4)),
    ("unified", (0.9, 0, 0, 0, 0)),
    ("extended_unified", (0.63, 1.04)),
    ("double_sphere", (-0.17, 0.59)),
]


def test_every_lens_model_reads_back(tmp_path):
    assert {model for model, _ in LENSES} == set(MODELS)
    for model, distortion in LENSES:
        camera = replace(CAMERA, model=model, distortion=distortion)
        write_calibration(tmp_path / "rig.yaml", Rig.of([camera]))
        assert read_calibration(tmp_path / "rig.yaml") == [camera]


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("has_imu", [False, True])
def test_the_poses_and_the_imu_read_back(tmp_path, caplog, count, has_imu):
    body = rigid(np.array([0.3, -1.2, 0.4]), np.array([1.0, 2.0, 3.0]))
    places = [([0, 0, 0], [0, 0, 0]), ([0.01, -0.005, 0], [0.11, 0, 0]), ([0, 3, 0], [0, 0, -0.4])]
    poses = [body @ rigid(np.array(turn, float), np.array(shift, float)) for turn, shift in places[:count]]
    imus = [ImuCalibration(inverse(pose), -0.0123, 1.7e-4, 2e-3, 1e-5, 4e-3) for pose in poses]
    rig = Rig.of(
        replace(CAMERA, pose=pose, imu=imu if has_imu else None)
        for pose, imu in zip(poses, imus, strict=True)
    )
    write_calibration(tmp_path / "rig.yaml", rig)

    cameras = read_calibration(tmp_path / "rig.yaml")
    assert Rig.of(cameras) == rig and not caplog.records
    for camera, pose, imu in zip(cameras, poses, imus, strict=True):
        assert inverse(cameras[0].pose) @ camera.pose == pytest.approx(inverse(poses[0]) @ pose, abs=1e-12)
        assert bool(camera.imu) == has_imu
        if has_imu:
            assert camera.imu.is_like(imu)
            assert [getattr(camera.imu, name) for name in NOISES] == [getattr(imu, name) for name in NOISES]


def test_a_camera_without_a_calibration_is_refused_and_the_file_stays(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text("earlier")
    with pytest.raises(InputError, match="camera 1 has no calibration"):
        write_calibration(path, Rig.of([CAMERA, None]))
    assert path.read_text() == "earlier"

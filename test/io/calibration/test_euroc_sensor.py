from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_rig
from support.calibrations import LEFT, LEFT_FROM_IMU, RIGHT, assert_rig, euroc

BODY_FROM_IMU = rigid(np.array([0.3, 0.2, 0.1]), np.array([1, 2, 3]))
IMU_FILE = f"""T_BS: {{data: {BODY_FROM_IMU.ravel().tolist()}}}
gyroscope_noise_density: 1.0e-04
gyroscope_random_walk: 3.0e-05
accelerometer_noise_density: 2.0e-3
accelerometer_random_walk: 4.0e-3
"""


@pytest.fixture
def files(write):
    body_from_left = BODY_FROM_IMU @ np.linalg.inv(LEFT_FROM_IMU)
    return [
        write(f"mav0/cam{index}/sensor.yaml", euroc(replace(camera, pose=body_from_left @ camera.pose)))
        for index, camera in enumerate((LEFT, RIGHT))
    ]


def test_the_imu_is_placed_through_the_body_frame(write, files):
    assert_rig(read_rig(files, None))
    write("mav0/imu0/sensor.yaml", IMU_FILE)
    assert_rig(read_rig(files, None), (0, 1e-4, 2e-3, 3e-5, 4e-3))


def test_an_imu_without_a_file_is_the_body_frame(write, files):
    write("mav0/imu0/data.csv", "")
    left, _ = read_rig(files, None)
    assert np.allclose(left.pose @ left.imu.camera_from_imu, np.eye(4))


def test_a_damaged_neighbour_costs_only_the_imu(write, files, caplog):
    write("mav0/imu0/sensor.yaml", IMU_FILE[:40])
    assert_rig(read_rig(files, None))
    assert "imu0/sensor.yaml is not valid YAML" in caplog.text

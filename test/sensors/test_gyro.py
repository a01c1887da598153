import numpy as np
import pytest

from featmatch_ros import ImuSamples
from featmatch_ros.geometry.se3 import angle_of
from featmatch_ros.sensors.gyro import angle_steps, attitudes, integrate
from support.synthetic import IMU


def test_a_rotation_whose_axis_swings_is_more_than_the_sum_of_its_steps():
    stamps = np.linspace(0, 0.1, 21)
    gyro = 3 * np.column_stack([np.cos(15 * stamps), np.sin(15 * stamps), 0 * stamps])
    bias = np.array([0.1, -0.2, 0.3])
    samples = ImuSamples(stamps, gyro + bias, 0 * gyro, IMU)
    fine = np.linspace(0, 0.1, 2001)[:-1] + 0.1 / 4000
    exact = attitudes(3 * np.column_stack([np.cos(15 * fine), np.sin(15 * fine), 0 * fine]) * 0.1 / 2000)[
        ::100
    ]
    mounting = IMU.camera_from_imu[:3, :3]
    exact = mounting @ exact @ mounting.T
    assert angle_of(exact[-1].T @ attitudes(angle_steps(samples).sum(0)[None])[-1]) > 5e-3
    assert max(map(angle_of, exact.swapaxes(1, 2) @ integrate(samples, bias))) < 5e-4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_readings_that_overflow_give_a_rotation_all_the_same():
    gyro = np.random.default_rng(0).uniform(-1e200, 1e200, (5, 3))
    rotation = integrate(ImuSamples(np.arange(5) / 100, gyro, 0 * gyro, IMU), np.zeros(3))[-1]
    assert np.allclose(rotation @ rotation.T, np.eye(3))

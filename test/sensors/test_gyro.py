import numpy as np
import pytest

from featmatch_ros import ImuSamples
from featmatch_ros.geometry.se3 import angle_of, attitudes
from featmatch_ros.sensors.gyro import angle_steps, integrate
from support.synthetic import IMU


def test_a_rotation_whose_axis_swings_is_more_than_the_sum_of_its_steps():
    stamps = np.linspace(0, 0.1, 21)
    gyro = 3 * np.column_stack([np.cos(15 * stamps), np.sin(15 * stamps), 0 * stamps])
    samples = ImuSamples(stamps, gyro, 0 * gyro, IMU)
    steps = angle_steps(samples)
    exact = attitudes(steps)[-1]
    assert angle_of(exact.T @ attitudes(steps.sum(0)[None])[-1]) > 5e-3
    assert angle_of(exact.T @ integrate(samples, np.zeros(3))) < 5e-4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_readings_that_overflow_give_a_rotation_all_the_same():
    gyro = np.random.default_rng(0).uniform(-1e200, 1e200, (5, 3))
    rotation = integrate(ImuSamples(np.arange(5) / 100, gyro, 0 * gyro, IMU), np.zeros(3))
    assert np.allclose(rotation @ rotation.T, np.eye(3))

import numpy as np
import pytest

from featmatch_ros.demo import scene
from featmatch_ros.frontend.estimation.se3 import rigid


def test_an_imu_on_a_turntable_reads_the_rate_gravity_and_the_centripetal_force():
    def turntable(seconds):
        return rigid(np.array([0, 2 * seconds, 0]), np.zeros(3))

    # Half a metre ahead of the axis, with x to the right, y forward and z up.
    mounting = rigid(np.array([np.pi / 2, 0, 0]), np.array([0, 0, 0.5]))
    gyro, accel = scene.imu_reading(turntable, 0.7, mounting)
    assert gyro == pytest.approx([0, 0, -2], abs=1e-4)
    assert accel == pytest.approx([0, -0.5 * 2**2, 9.81], abs=1e-4)

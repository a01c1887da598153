from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import ImuFault
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from support.synthetic import run, stream, with_imu


def swaying(seconds):
    return scene.walk(seconds) @ rigid(np.zeros(3), np.array([0.1 * np.sin(3 * seconds), 0, 0]))


@pytest.mark.parametrize(
    ("sign", "problem", "state"), [(1, "", "coasting"), (-1, ImuFault.ACCEL_SIGN.value, "lost")]
)
def test_the_pose_never_coasts_on_an_accelerometer_with_the_opposite_sign(sign, problem, state):
    made = stream(swaying, 14, dark=[12, 13], imu=True)
    result = run([with_imu(each, lambda s: replace(s, accel=sign * s.accel)) for each in made], swaying)
    assert result.odometry.imu_problem.removeprefix("the IMU is set aside: ") == problem
    assert result.states == ["tracking"] * 12 + [state] * 2

import numpy as np

from featmatch_ros import ImuSamples
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import difference, inverse, log
from featmatch_ros.odometry.fusion.inertial import inertial_motion
from support.synthetic import ACCEL_BIAS, GYRO_BIAS, IMU, walk

TIMES = np.linspace(1, 1.1, 21)


def kinematics(seconds):
    twist = log(inverse(walk(seconds - 1e-4)) @ walk(seconds + 1e-4)) / 2e-4
    mounting = IMU.camera_from_imu[:3, :3]
    gravity = walk(seconds)[:3, :3].T @ scene.GRAVITY
    return np.concatenate([twist, mounting @ GYRO_BIAS, mounting @ ACCEL_BIAS, gravity])


def motion_from(start):
    gyro, accel = np.array([scene.imu_reading(walk, t, IMU.camera_from_imu) for t in TIMES]).swapaxes(0, 1)
    return inertial_motion(start, ImuSamples(TIMES - 1, gyro + GYRO_BIAS, accel + ACCEL_BIAS, IMU), (1, 1), 0)


def test_exact_samples_from_the_end_of_a_lever_give_the_exact_motion():
    motion = motion_from(kinematics(1))
    assert np.allclose(motion.step, inverse(walk(1)) @ walk(1.1), atol=1e-6)
    assert np.allclose(motion.kinematics, kinematics(1.1), atol=1e-5)


def test_the_jacobian_is_the_derivative():
    start = kinematics(1)
    motion = motion_from(start)
    for column, change in enumerate(1e-3 * np.eye(15)):
        changed = motion_from(start + change)
        slope = (
            np.append(difference(motion.step, changed.step), changed.kinematics - motion.kinematics) / 1e-3
        )
        assert np.allclose(slope, motion.jacobian[:, column], atol=2e-3), column

"""Each Jacobian against central differences. The functions run as Python here, from the same source."""

import numpy as np
import pytest

from featmatch_ros import OdometryConfig
from featmatch_ros.demo import scene
from featmatch_ros.geometry import se3
from featmatch_ros.odometry import camera_model, lie, observations
from featmatch_ros.odometry import filter as kalman
from featmatch_ros.odometry.landmarks import LANDMARK_ROWS, OBSERVATION_ROWS, PIXELS, RIGHT_Y, Head
from featmatch_ros.odometry.motion import constant_twist
from featmatch_ros.odometry.preintegration import Inertial, inertial_motion
from featmatch_ros.odometry.propagation import move
from featmatch_ros.odometry.wheels import wheel_residual

CONFIG = OdometryConfig()
STEP = 1e-6
RIG = se3.rigid(np.array([0.02, -0.05, 0.01]), np.array([0.12, 0.01, -0.005]))
HEAD = Head(0, se3.exp(np.array([0.2, 0.1, -0.4, 0.3, 2.0, 0.1])), RIG, True, 400.0, np.ones(3), *[None] * 4)


def some_state():
    random = np.random.default_rng(0)
    state = kalman.Filter.at_origin(1)
    state.mean[:] = random.normal(0, 0.002, len(state.mean))
    state.mean[kalman.TWIST] = 0.8, -0.2, 1.5, 0.3, -0.4, 0.2
    state.mean[kalman.GRAVITY : kalman.GRAVITY + 3] = 1, 12, -2
    state.mean[kalman.SCALE] = 1.3
    state.poses[:] = [se3.exp(random.normal(0, 0.3, 6)) for _ in state.poses]
    state.lever[:] = 0.1, -0.05, 0.2
    state.anchor[0] = kalman.KEYFRAME
    return state


def differences(function, size):
    return np.stack([(function(step) - function(-step)) / (2 * STEP) for step in STEP * np.eye(size)], 1)


def by_state(function, state):
    def moved(error):
        other = state.copy()
        kalman.correct(other, error, False)
        return function(other)

    return differences(moved, len(state.mean))


def test_the_lie_group_agrees_with_the_one_in_python():
    twist = np.array([0.3, -1.0, 2.0, 0.5, -0.7, 0.2])
    transform = se3.exp(twist)
    assert np.allclose(lie.exp(twist), transform)
    assert np.allclose(lie.log(transform), twist)
    assert np.allclose(lie.adjoint(transform), se3.adjoint(transform))
    assert np.allclose(lie.difference(transform, lie.perturbed(transform, twist)), twist)


@pytest.mark.parametrize(
    "pose", [kalman.world_pose, lambda state: kalman.metric_motion(state, kalman.PREVIOUS, kalman.CURRENT)]
)
def test_the_poses_in_metres(pose):
    state = some_state()
    value, jacobian = pose(state)
    assert np.allclose(
        jacobian, by_state(lambda each: se3.difference(value, pose(each)[0]), state), atol=1e-6
    )


def motion_errors(model, state):
    motion = model(state)

    def errors(other):
        moved = model(other)
        return np.r_[se3.difference(motion.step, moved.step), moved.values[6:]]

    return motion.jacobian, by_state(errors, state)


def test_the_constant_twist_to_first_order_in_the_interval():
    stated, true = motion_errors(lambda state: constant_twist(state, 0.01, CONFIG), some_state())
    assert np.abs(stated - true)[:6, : kalman.SCALE].max() < 0.02 * 0.01
    assert np.abs(stated - true)[6:].max() < 1e-3


def inertial(path, seconds, mounting):
    times = np.arange(-40, 200 * seconds + 40) / 200
    gyro, accel = np.array([scene.imu_reading(path, time, mounting) for time in times]).transpose(1, 0, 2)
    return Inertial(times, gyro, accel, mounting[:3, :3], 1e-3, 1e-2, 0.0, 0.0)


def test_the_preintegration_by_everything_and_by_the_delay():
    imu = inertial(scene.walk, 0.1, se3.rigid(np.array([1.2, -1.2, 1.2]), np.zeros(3)))

    def model(state):
        delay = state.mean[kalman.IMU_DELAY]
        return inertial_motion(state, imu, delay, delay + 0.1, CONFIG)

    state = some_state()
    state.mean[kalman.IMU_ROTATION : kalman.SCALE] = 0.0  # its Jacobian is that of a small angle
    stated, true = motion_errors(model, state)
    stated[9:12, kalman.IMU_DELAY] = true[
        9:12, kalman.IMU_DELAY
    ]  # the rate only extrapolates; it is left out
    assert np.abs(true[:9, kalman.IMU_DELAY]).max() > 0.05
    for column in range(stated.shape[1]):
        assert np.abs(stated - true)[:, column].max() <= 0.02 * np.abs(true[:, column]).max() + 1e-7, column


def test_the_preintegration_follows_the_true_path():
    mounting = se3.rigid(np.array([1.2, -1.2, 1.2]), np.array([0.3, 0.2, -0.5]))
    state, start = kalman.Filter.at_origin(1), scene.walk(0)
    state.lever[:] = mounting[:3, 3]
    velocity = (scene.walk(1e-5) @ mounting - scene.walk(-1e-5) @ mounting)[:3, 3] / 2e-5
    state.mean[kalman.VELOCITY : kalman.RATE] = start[:3, :3].T @ velocity
    state.mean[kalman.GRAVITY : kalman.GRAVITY + 3] = start[:3, :3].T @ (0, 9.81, 0)
    move(state, inertial_motion(state, inertial(scene.walk, 0.5, mounting), 0.0, 0.5, CONFIG))
    assert np.allclose(state.poses[kalman.PREVIOUS], se3.inverse(start) @ scene.walk(0.5), atol=1e-3)


def test_the_wheels_step():
    state = some_state()
    step, _ = kalman.metric_motion(state, kalman.PREVIOUS, kalman.CURRENT)
    _, jacobian, _ = wheel_residual(state, step, 0.1, CONFIG)
    true = -by_state(lambda each: wheel_residual(each, step, 0.1, CONFIG)[0], state)
    assert np.allclose(jacobian, true, atol=1e-4)


def test_the_cameras_parameters():
    state = some_state()
    state.lever[:] = 0.0

    def parameters(other):
        prediction = camera_model.predict_pose(other, HEAD)
        twist = prediction.twist
        right = lie.perturbed(*camera_model.right_offset(other, HEAD, twist))
        return camera_model.pose_at(prediction, np.zeros(6)), camera_model.skew_of(other, HEAD, twist), right

    def errors(other):
        (pose, _, right), (new_pose, skew, new_right) = parameters(state), parameters(other)
        return np.r_[se3.difference(pose, new_pose), skew, se3.difference(right, new_right)]

    prediction = camera_model.predict_pose(state, HEAD)
    jacobian, _ = camera_model.linearise(state, HEAD, prediction, np.zeros(6), 1.0)
    error = np.abs(jacobian[: camera_model.DEPTHS] - by_state(errors, state))
    error[:6, kalman.SCALE] = 0.0  # a further head's lever does not measure the map's unit
    assert error.max() < 0.01


def exact_view(pose, depths):
    """Landmarks, and observations of them that leave no residual."""
    random = np.random.default_rng(1)
    known, seen = np.zeros((LANDMARK_ROWS, len(depths))), np.zeros((OBSERVATION_ROWS, len(depths)))
    known[:2] = random.uniform(-0.6, 0.6, (2, len(depths)))
    left = se3.inverse(pose) @ np.vstack([known[:2], np.ones(len(depths)), depths])
    right = se3.inverse(RIG) @ left
    seen[: RIGHT_Y + 1], seen[PIXELS] = np.vstack([left[:2] / left[2], right[:2] / right[2]]), 400.0
    return known, seen


def test_both_cameras_residuals():
    pose, depths = se3.exp(np.array([0.2, -0.1, 0.4, 0.05, -0.1, 0.03])), np.array([0.02, 0.2, 0.5])
    known, seen = exact_view(pose, depths)

    def rows(change):
        moved, skew, rig, rho = (
            se3.perturbed(pose, change[:6]),
            change[6:9],
            change[9:15],
            depths + change[15],
        )
        left, carried = observations.left_rows(known, seen, se3.inverse(moved), skew, rho, np.zeros(3))
        return left, observations.right_rows(seen, se3.inverse(se3.perturbed(RIG, rig)), carried)

    left, right = rows(np.zeros(16))
    of_left, of_right = (-differences(lambda change, k=k: rows(change)[k].columns[0], 16) for k in (0, 1))
    assert np.allclose(left.columns[1:].T, of_left[:, :9], atol=1e-3)
    assert np.allclose(right.columns[1:].T, of_right[:, [*range(9, 15), 2, 3, 4]], atol=1e-3)
    assert np.allclose(np.r_[left.by_depth, 0, 0, 0], of_left[:, 15], atol=1e-3)
    assert np.allclose(np.r_[right.by_depth, 0, 0, 0], of_right[:, 15], atol=1e-3)

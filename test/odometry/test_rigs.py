"""One camera with an IMU or wheels, and several heads, on exact tracks."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import InputError, Odometry, Reason
from featmatch_ros.geometry.se3 import inverse, rigid
from support.synthetic import frozen, one_camera, parked, run, stream, walk

REAR = rigid(np.array([0, np.pi, 0]), np.array([0.1, 0, -0.5]))


def lively(seconds):
    return walk(seconds) @ rigid(np.zeros(3), 0.15 * np.sin(np.array([2.1, 2.9, 1.7]) * seconds))


def halting(seconds):
    """It stands for 2 s, moves for 4, and stands again."""
    share = np.clip((seconds - 2) / 4, 0, 1)
    return walk(6 * share**3 * (10 - 15 * share + 6 * share**2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("path", [lively, halting])
def test_one_camera_and_an_imu_give_poses_once_the_scale_is_known(path, seed):
    result = run(map(one_camera, stream(path, 90, imu=True, noise=0.05, seed=seed)), path)
    first = result.states.index("tracking")
    assert (20 if path is halting else 5) < first < 50
    assert set(result.reasons[1:first]) == {Reason.NO_SCALE.value}
    assert set(result.states[first:]) == {"tracking"}
    assert np.nanmax(result.errors) < 0.1
    assert result.honest
    if path is halting:
        assert np.linalg.norm((result.poses[-1].transform - result.poses[62].transform)[:3, 3]) < 2e-3


def test_one_camera_keeps_its_scale_over_steps_of_a_few_pixels():
    def slow(seconds):
        sway = 0.08 * np.sin(np.array([2.1, 2.9, 1.7]) * seconds) * np.exp(-seconds / 3)
        return rigid(np.zeros(3), np.array([0.15, 0, 0.1]) * seconds + sway)

    streams = (stream(slow, 120, imu=True, noise=0.15, count=60, seed=seed) for seed in range(4))
    assert np.mean([np.nanmax(run(map(one_camera, made), slow).errors) for made in streams]) < 0.055


def test_one_camera_at_a_constant_velocity_gives_no_pose():
    def gliding(seconds):
        return rigid(np.zeros(3), np.array([0.3, 0, 0.3]) * seconds)

    assert not any(run(map(one_camera, stream(gliding, 60, imu=True)), gliding).poses)


def test_one_camera_finds_its_scale_again_after_a_long_darkness():
    result = run(map(one_camera, stream(lively, 140, imu=True, noise=0.05, dark=range(50, 85))), lively)
    assert [result.states[k] for k in (49, 55, 84, 139)] == ["tracking", "coasting", "lost", "tracking"]
    assert sum(pose.restarted for pose in filter(None, result.poses)) == 1
    assert result.honest


def test_one_camera_takes_its_scale_from_the_wheels():
    result = run(map(one_camera, stream(walk, 30)), walk, wheels=walk)
    assert set(result.states[3:]) == {"tracking"}
    assert result.errors[-1] < 0.05
    assert result.honest


def test_the_wheels_carry_on_without_limit_and_with_their_own_covariance():
    result = run(stream(walk, 70, dark=range(10, 60), count=40), walk, wheels=walk)
    assert set(result.states[10:60]) == {"coasting"}
    assert result.errors[-1] < 0.03 < result.sigmas[-1] < 0.4


def two_heads(frames, *, late=0.0, dark=((), ()), spoil=lambda made: made):
    """The errors and the states of a rig whose rear head exposes `late`, and is then given on its own."""
    front = spoil(stream(walk, frames, dark=dark[0], count=60))
    rear = stream(lambda seconds: walk(seconds + late) @ REAR, frames, dark=dark[1], count=60, seed=1)
    odometry = Odometry()
    odometry.mount([np.eye(4), REAR])
    poses = []
    for first, second in zip(front, rear, strict=True):
        second = replace(second, stamp_ns=second.stamp_ns + round(late * 1e9))
        poses += [
            odometry.update(each) for each in ([[first, None], [None, second]] if late else [[first, second]])
        ]
    errors = [
        np.abs(pose.transform - inverse(walk(0)) @ walk(pose.stamp)).max() for pose in poses[2:] if pose
    ]
    return max(errors), [pose and pose.state for pose in poses]


@pytest.mark.parametrize("late", [0.0, 0.03, -0.01])
def test_either_head_may_be_covered_and_the_other_carries_on(late):
    error, states = two_heads(70, late=late, dark=(range(8, 38), range(45, 70)))
    assert error < 0.02
    assert set(states[3:]) == ({"tracking", "coasting"} if late else {"tracking"})


def test_a_frozen_head_does_not_hold_the_rig_back():
    error, states = two_heads(25, spoil=lambda made: frozen(made, range(8, 20)))
    assert error < 0.01
    assert set(states) == {"tracking"}


def test_heads_must_be_mounted():
    with pytest.raises(InputError, match="mount"):
        Odometry().update(stream(walk, 2))


def test_an_imu_keeps_the_vertical_upright_after_a_start_on_a_slope():
    slope = rigid(np.array([0.2, 0, -0.1]), np.zeros(3))
    odometry = Odometry()
    odometry.vertical = np.array([0.0, -1.0, 0.0])
    pose = run(stream(lambda _: slope, 15, imu=True), parked, odometry=odometry).poses[-1]
    assert np.allclose(pose.transform[1, :3], slope[1, :3], atol=0.02)


def test_a_new_stream_of_ids_costs_no_more_than_one_frames_prediction():
    made = stream(walk, 12)
    result = run(made[:6] + [replace(t, reset_count=1) for t in made[6:]], walk)
    assert set(result.states) == {"tracking"}
    assert result.errors[-1] < 0.01
    assert result.sigmas[-1] < 0.1


def test_the_same_input_gives_the_same_poses():
    made = stream(walk, 15, imu=True)
    first, second = (run(made, walk).poses[-1] for _ in range(2))
    assert (
        first.transform.tobytes() + first.covariance.tobytes()
        == second.transform.tobytes() + second.covariance.tobytes()
    )

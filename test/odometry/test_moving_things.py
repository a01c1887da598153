"""The odometry among things that move, on exact tracks. Each thing has more tracks than the scene."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Reason
from featmatch_ros.geometry.se3 import rigid
from support.synthetic import STREET, Thing, drive, parked, run, stream, walk

BONNET = (-0.7, 0.25, 0.7, 0.5)
WALL = (-1.5, -0.6, 0.8, 0.6)


def shifted(x=0.0, z=0.0):
    return rigid(np.eye(3), np.array([x, 0, z]))


def leaving_train(seconds):
    return shifted(x=0.5 * max(0, seconds - 1))


def test_the_robots_own_body_is_not_the_scene_even_in_the_first_frame():
    result = run(stream(drive, 10, **STREET, things=[Thing(drive, BONNET, 3, 150)]), drive)
    assert result.errors.max() < 0.03
    assert not any(result.reasons)


def test_a_body_without_depths_does_not_pass_for_the_horizon():
    def straight(seconds):
        return rigid(np.array([0, 0.004 * seconds, 0]), np.array([0, 0, 10 * seconds]))

    made = stream(straight, 10, **STREET, things=[Thing(straight, BONNET, 3, 150)])
    made = [replace(t, has_depth=t.has_depth & (t.ids >= 150), has_right=t.ids >= 150) for t in made]
    assert run(made, straight).poses[-1].transform[0, 2] == pytest.approx(0.0036, rel=0.1)


def test_a_body_that_has_proved_still_does_not_hold_back_a_gentle_start():
    def gentle(seconds):
        return walk(0.1 * max(0, seconds - 0.5) ** 2)

    result = run(stream(gentle, 25, things=[Thing(gentle, BONNET, 0.7, 100)]), gentle)
    assert result.errors.max() < 0.01
    assert result.honest


def test_landmarks_that_have_proved_still_outvote_a_lorry_that_fills_most_of_the_view():
    lorry = Thing(lambda t: drive(t) @ shifted(x=max(0, 10 - 8 * t)), (-0.5, -0.45, 0.5, 0.45), 7, 200)
    result = run(stream(drive, 25, **STREET, things=[lorry]), drive)
    assert result.errors.max() < 0.05
    assert set(result.states) == {"tracking"}


@pytest.mark.parametrize("acceleration", [0.1, 2])
def test_a_lorry_that_pulls_away_from_a_queue_does_not_push_the_robot_back(acceleration):
    lorry = Thing(
        lambda t: shifted(z=acceleration / 2 * max(0, t - 0.5) ** 2), (-0.25, -0.45, 0.25, 0.45), 6, 100
    )
    assert run(stream(parked, 30, **STREET, things=[lorry]), parked).errors.max() < 0.02


@pytest.mark.parametrize("imu", [False, True])
def test_a_wall_that_passes_and_hides_everything_is_never_followed(imu):
    wall = Thing(lambda t: shifted(x=1.6 * t - 3), (-1, -0.52, 1, 0.52), 1.5, 200)
    result = run(stream(parked, 32, things=[wall], imu=imu), parked)
    assert set(result.states) == {"tracking", "coasting" if imu else "lost"}
    assert result.errors[-1] < 0.03
    assert result.honest


@pytest.mark.parametrize(
    ("imu", "wheels", "reason"), [(True, None, Reason.AGAINST_IMU), (False, parked, Reason.AGAINST_WHEELS)]
)
def test_when_the_whole_scene_moves_against_the_prior_it_says_so_and_widens(imu, wheels, reason):
    result = run(stream(parked, 25, things=[Thing(leaving_train, WALL, 3, 150)], imu=imu), parked, wheels)
    assert result.reasons[10:12] == ["", reason.value]
    assert result.errors[-1] > 0.5
    assert result.honest


def test_when_the_view_splits_in_two_alike_it_says_so_and_widens():
    halves = [
        Thing(parked, (-0.7, -0.5, -0.05, 0.5), 3, 80),
        Thing(leaving_train, (0, -0.5, 0.6, 0.5), 3, 80),
    ]
    result = run(stream(parked, 14, things=halves, count=0), parked)
    assert result.reasons[10:12] == ["", Reason.SPLIT.value]
    assert result.sigmas[-1] > 0.1


def test_a_wrong_first_choice_is_undone_when_the_supposed_movers_turn_out_to_lie_behind():
    results = []
    for seed in range(6):
        made = stream(walk, 20, things=[Thing(walk, BONNET, 0.7, 60)], seed=seed)
        only_body = [replace(t, has_depth=t.ids < 60, has_right=t.ids < 60) for t in made[:4]]
        results.append(run(only_body + made[4:], walk))
    assert np.linalg.norm(results[0].poses[3].twist) < 0.02
    assert all(np.linalg.norm(each.poses[-1].twist) > 0.3 for each in results)
    assert all(each.errors[-1] < 3 * each.sigmas[-1] for each in results)
    assert sum(Reason.SPLIT.value in each.reasons for each in results) >= 5  # the others restart


def test_a_small_object_gains_no_votes_by_its_texture():
    poster = Thing(shifted, (0, 0, 0.2, 0.15), 6, 300)
    result = run(stream(parked, 3, depths=(3, 6), things=[poster]), parked)
    assert result.errors.max() < 5e-3
    assert not any(result.reasons)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("imu", "wheels"), [(True, None), (False, parked)])
def test_a_view_that_starts_to_slide_gently_is_covered(imu, wheels, seed):
    def sliding(seconds):
        return shifted(x=0.15 * max(0, seconds - 1.5) ** 2)

    made = stream(parked, 35, things=[Thing(sliding, WALL, 2, 200)], count=0, imu=imu, noise=0.05, seed=seed)
    result = run(made, parked, wheels)
    assert result.errors[-1] > 0.4
    assert np.mean(result.errors < 3 * result.sigmas + 0.005) > 0.9
    assert "disagrees" in result.reasons[-1]


@pytest.mark.parametrize("seed", range(3))
def test_a_near_object_that_creeps_off_beside_a_parked_robot_is_covered(seed):
    box = Thing(lambda t: shifted(x=0.004 * max(0, t - 0.5)), (-0.7, -0.5, -0.1, 0.5), 0.8, 100)
    result = run(stream(parked, 60, things=[box], seed=seed), parked)
    assert result.honest


@pytest.mark.parametrize("speed", [0.005, 0.01])
def test_a_large_object_that_creeps_from_the_start_does_not_move_a_parked_robot(speed):
    box = Thing(lambda t: shifted(x=speed * t), (-0.4, -0.3, 0.35, 0.3), 1.2, 40)
    result = run(stream(parked, 30, (3, 5), things=[box], noise=0.04), parked)
    assert set(result.states) == {"tracking"}
    assert result.errors[-1] < 0.01
    assert result.honest

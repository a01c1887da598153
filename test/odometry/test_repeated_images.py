"""Frozen cameras, and simulated ones that stand still."""

import numpy as np
import pytest

from featmatch_ros import Reason
from support.synthetic import STREET, drive, frozen, parked, run, stream, walk, without_right


@pytest.mark.parametrize(("imu", "state"), [(False, "lost"), (True, "coasting")])
def test_cameras_that_freeze_in_motion_are_named(imu, state):
    result = run(frozen(stream(walk, 20, imu=imu), range(12, 17)), walk)
    assert result.states[11:18] == ["tracking", *[state] * 5, "tracking"]
    assert result.reasons[12:17] == [Reason.FROZEN.value] * 5
    assert np.nanmax(result.errors) < 0.03


def test_cameras_that_have_shown_noise_are_frozen_even_when_they_stand():
    assert run(frozen(stream(parked, 12), range(9, 12)), parked).reasons[8:] == [
        "",
        *[Reason.FROZEN.value] * 3,
    ]


@pytest.mark.parametrize("imu", [False, True])
def test_a_simulator_without_noise_may_stand_move_and_stop(imu):
    def path(seconds):
        share = np.clip(seconds - 0.8, 0, 1)
        return walk(0.3 * share**3 * (10 - 15 * share + 6 * share**2))

    result = run(stream(path, 25, noise=0, imu=imu), path)
    assert set(result.states) == {"tracking"}
    assert not any(result.reasons)
    assert result.errors.max() < 2e-3


def test_a_simulator_that_stops_dead_is_believed_with_a_warning_unless_its_wheels_confirm_it():
    def path(seconds):
        return walk(0.4 * np.clip(seconds - 0.3, 0, 0.5))

    made = stream(path, 12, noise=0)
    unaided = run(made, path)
    assert (unaided.states[-1], unaided.reasons[-1]) == ("tracking", Reason.UNSURE.value)
    assert unaided.sigmas[-1] > 0.1
    assert not any(run(made, path, wheels=path).reasons)


def test_without_the_right_camera_the_left_carries_on_for_a_while_and_says_so():
    made = stream(drive, 45, **STREET)
    result = run(made[:10] + [without_right(tracks) for tracks in made[10:]], drive)
    assert (result.states[30], result.reasons[30]) == ("tracking", Reason.NO_STEREO.value)
    assert result.errors[30] < 0.1
    assert result.sigmas[30] > 2 * run(made[:31], drive).sigmas[30]
    assert (result.states[-1], result.reasons[-1]) == ("lost", Reason.NO_STEREO.value)

"""The odometry while the view fails, and with an IMU or wheels that are wrong."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Odometry, Reason
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.sensors.imu_health import ImuFault, ImuHealth
from support import synthetic
from support.synthetic import STREET, drive, run, stream, walk, with_imu, without_right

DARK = range(15, 27)


def slipping(seconds):
    return drive(1.03 * seconds)


@pytest.mark.parametrize(("imu", "wheels", "metres"), [(True, None, 0.15), (False, slipping, 0.6)])
def test_it_coasts_through_the_dark_on_a_biased_imu_or_on_wheels(imu, wheels, metres):
    result = run(stream(drive, 30, **STREET, dark=DARK, imu=imu), drive, wheels)
    assert [pose.state for pose in result.poses] == ["tracking"] * 15 + ["coasting"] * 13 + ["tracking"] * 2
    assert result.reasons[20] == Reason.FEW_TRACKS.value
    assert result.errors.max() < metres
    assert (np.diff(result.sigmas[14:28]) > 0).all()
    assert result.honest
    assert not any(pose.restarted for pose in result.poses)


def test_coasting_ends_at_max_coast():
    result = run(stream(walk, 30, dark=DARK, imu=True), walk, odometry=Odometry(max_coast=0.5))
    assert result.states[14:] == ["tracking"] + ["coasting"] * 5 + ["lost"] * 8 + ["tracking"] * 2
    assert result.poses[28].restarted


def test_with_nothing_to_coast_on_it_is_silent_and_the_covariance_grows_with_the_time_lost():
    sigmas = []
    for frames in (3, 12, 40):
        result = run(stream(drive, frames + 8, **STREET, dark=range(5, 5 + frames)), drive)
        assert result.poses[5 : 6 + frames] == [None] * (frames + 1)
        assert result.poses[6 + frames].restarted
        assert result.honest
        assert frames > 20 or result.errors[-1] < 0.2
        sigmas.append(result.sigmas[-1])
    assert 3 * sigmas[0] < sigmas[1] < sigmas[2] / 3


def test_predict_coasts_while_no_tracks_come_and_changes_nothing():
    made = stream(walk, 16, imu=True)
    odometry = run(made[:15], walk).odometry
    late = made[15]
    predicted = odometry.predict(late.stamp, late.imu)
    assert odometry.predict(late.stamp) is None
    assert odometry.predict(late.stamp + 3, guess=np.eye(4)) is None
    updated = odometry.update(late)
    assert predicted.state == "coasting"
    assert np.allclose(predicted.transform, updated.transform, atol=3e-3)
    assert np.allclose(predicted.twist, updated.twist, atol=0.06)
    assert np.array_equal(updated.transform, run(made, walk).poses[-1].transform)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda s: replace(s, gyro=np.degrees(s.gyro)), ImuFault.GYRO_DISAGREES.value),
        (lambda s: replace(s, gyro=s.gyro[:, [1, 2, 0]]), ImuFault.GYRO_DISAGREES.value),
        (
            lambda s: replace(s, accel=s.accel + 4 * np.sin(9 * (s.start_ns / 1e9 + s.times[:, None]))),
            ImuFault.ACCEL_DISAGREES.value,
        ),
        (lambda s: replace(s, accel=s.accel / 9.81), "reads 1.0: it must give m/s^2"),
        (lambda s: replace(s, gyro=s.gyro * 1e30), ImuFault.GYRO_UNITS.value),
    ],
)
def test_a_wrong_imu_is_named_and_set_aside(spoil, problem):
    made = [with_imu(t, spoil) for t in stream(walk, 28, dark=[27], imu=True)]
    result = run(made, walk)
    assert problem in result.odometry.imu_problem
    assert result.states == ["tracking"] * 27 + ["lost"]
    assert result.errors[:27].max() < 5e-3


@pytest.mark.parametrize(
    "health", [ImuHealth(ImuFault.TIME_OFFSET, -0.2), ImuHealth(ImuFault.ACCEL_UNITS, 1)]
)
def test_the_verdict_that_the_tracks_carry_is_obeyed_for_as_long_as_they_do(health):
    made = stream(walk, 24, dark=[11, 23], imu=True, count=40)
    made[10:13] = [replace(t, imu_health=health) for t in made[10:13]]
    result = run(made[:12], walk)
    assert (result.odometry.imu_problem, result.states[-1]) == (health.text, "lost")
    result = run(made[12:], walk, odometry=result.odometry)
    assert (result.odometry.imu_problem, result.states[-1]) == ("", "coasting")


def test_an_imu_that_is_right_again_is_taken_back():
    made = stream(walk, 95, dark=[94], imu=True, count=40)
    made[1:8] = [with_imu(t, lambda s: replace(s, gyro=np.degrees(s.gyro))) for t in made[1:8]]
    result = run(made, walk)
    assert (result.odometry.imu_problem, result.states[-1]) == ("", "coasting")


def test_an_imu_that_is_noisier_than_stated_is_weighed_less_and_kept():
    random = np.random.default_rng(0)
    made = stream(walk, 40, dark=range(35, 40), imu=True)
    made[1:] = [with_imu(t, lambda s: replace(s, gyro=s.gyro + random.normal(0, 0.012, 3))) for t in made[1:]]
    result = run(made, walk)
    assert (result.odometry.imu_problem, result.states[-1]) == ("", "coasting")
    assert result.honest


def test_wheels_that_spin_do_not_move_the_pose():
    result = run(stream(walk, 10), walk, wheels=lambda seconds: walk(3 * seconds))
    assert result.errors.max() < 3e-3
    assert result.reasons[-1] == Reason.AGAINST_WHEELS.value


def test_the_noise_of_a_dark_image_is_neither_followed_nor_blamed_on_the_right_camera():
    made = stream(walk, 5, count=200)
    last = without_right(made[-1])
    survivors = np.arange(len(last)) < 20
    noise = replace(last, ids=last.ids + ~survivors * 1000, ages=survivors, stamp_ns=500_000_000)
    result = run([*made, noise], walk)
    assert (result.states[5], result.reasons[5]) == ("lost", Reason.FEW_TRACKS.value)


def test_the_old_landmarks_outlast_frames_of_something_else():
    made = stream(walk, 9)
    other = [
        replace(t, ids=t.ids + 1000 * k, ages=0 * t.ages) if k in (4, 5) else t for k, t in enumerate(made)
    ]
    result = run(other, walk)
    assert result.states[3:7] == ["tracking", "lost", "lost", "tracking"]
    assert not result.poses[6].restarted
    assert result.errors[-1] < 5e-3 < result.sigmas[-1] < 0.05


def test_a_gyro_whose_unit_has_been_found_is_taken_in_again_at_once():
    made = stream(walk, 20, dark=[19], imu=True)
    wrong = [with_imu(each, lambda s: replace(s, gyro=20 * s.gyro)) for each in made[:10]]
    right = [with_imu(each, lambda s: replace(s, gyro_unit=1 / 20)) for each in made[10:]]
    result = run(wrong + right, walk)
    assert (result.odometry.imu_problem, result.states[-1]) == ("", "coasting")


def test_a_small_lasting_force_after_a_tilt_is_no_disagreement(monkeypatch):
    def set_down(seconds):
        share = np.clip(seconds - 4, 0, 1)
        return rigid(np.array([0.5 * share**3 * (10 - 15 * share + 6 * share**2), 0, 0]), np.zeros(3))

    quiet = replace(synthetic.IMU, accel_noise=2e-3, gyro_noise=2e-4, accel_walk=1e-3)
    monkeypatch.setattr(synthetic, "IMU", quiet)
    made = stream(set_down, 100, depths=(1, 3), imu=True, noise=0.03, count=50)
    made[66:] = [with_imu(t, lambda s: replace(s, accel=np.add(s.accel, (0.03, 0, 0)))) for t in made[66:]]
    assert not any(run(made, set_down).reasons)

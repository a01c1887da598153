"""The judge on samples alone. test/tracking/test_inertial.py holds it against tracks."""

import numpy as np

from featmatch_ros import ImuSamples
from featmatch_ros.sensors.imu_health import SOUND, ImuFault, ImuHealth, ImuJudge
from support.synthetic import IMU


def verdict(judge, rate=0.1, force=9.8):
    gyro, accel = np.tile([[rate], [force]], 2)[:, :, None] * (0, 0, 1)
    judge.note_samples(ImuSamples(np.array([0, 0.05]), gyro, accel, IMU))
    return judge.health


def test_an_accelerometer_without_gravity_is_named_and_leaves_the_gyro_in_use():
    health = verdict(ImuJudge(), force=1.0)
    assert health == (ImuFault.ACCEL_UNITS, 1.0)
    assert health.gyro_is_sound


def test_once_gravity_was_seen_a_jump_is_no_fault_but_an_impossible_reading_is():
    judge = ImuJudge()
    faults = [verdict(judge, force=force).fault for force in (9.8, 0.01, 40, 9800, 9.8)]
    assert faults == [None, None, None, ImuFault.ACCEL_UNITS, None]
    assert not verdict(judge, rate=1e30).gyro_is_sound


def test_an_absence_is_a_fault_only_while_it_lasts_and_not_at_once():
    judge, late = ImuJudge(), ImuHealth(ImuFault.OTHER_CLOCK, -3.0)
    judge.note_absence(0.3, late)
    assert judge.health == SOUND
    judge.note_absence(0.3, late)
    assert "3.00 s behind" in judge.health.text
    assert verdict(judge).text == ""


def test_accelerations_that_are_exactly_zero_are_no_readings():
    judge = ImuJudge()
    assert [verdict(judge, force=force).fault for force in (9.8, 0)] == [None, ImuFault.ACCEL_MISSING]
    assert judge.health.gyro_is_sound

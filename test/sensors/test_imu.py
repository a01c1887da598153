import numpy as np
import pytest

from featmatch_ros import ImuCalibration, InputError
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuBuffer, ImuSample
from featmatch_ros.sensors.imu_units import AccelUnit

MOUNTED = ImuCalibration(np.eye(4))


def ramp(stamps):
    """Each reading is its own stamp."""
    buffer = ImuBuffer()
    for stamp in stamps:
        buffer.add(ImuSample.of(stamp, (stamp, 0, 0), (0, 0, stamp)))
    return buffer


def between(buffer, start, end, calibration=MOUNTED):
    return buffer.between(nanoseconds(start), nanoseconds(end), calibration)


def test_samples_are_cut_at_the_frames_on_the_cameras_clock():
    samples = between(ramp(np.arange(100) / 100), 0.105, 0.135, ImuCalibration(np.eye(4), time_offset=0.5))
    assert samples.start_ns == 105_000_000
    assert np.allclose(samples.times, [0, 0.005, 0.015, 0.025, 0.03])
    assert np.allclose(samples.gyro[:, 0], samples.times + 0.605)
    assert np.allclose(samples.accel[:, 2], samples.times + 0.605)


@pytest.mark.parametrize(
    "span", [(-1, -0.5), (0.1, 1.1), (1.1, 1.6), (9, 10)], ids=["early", "gap", "late", "later"]
)
def test_a_time_that_the_samples_do_not_cover_has_none(span):
    buffer = ramp([0, 0.1, 0.2, 1.0, 1.1, 1.2])
    assert between(buffer, 1.05, 1.21) is not None
    assert between(buffer, *span) is None


def test_a_late_sample_is_ignored_and_a_jump_starts_anew():
    assert between(ramp([5, 5.1, 5.05, 5.1]), 5, 5.1).times.tolist() == [0, 0.1]
    assert ramp([5, 5.1, 1, 1.1]).latest_ns == 1_100_000_000


@pytest.mark.parametrize("gyro", [(0, 0), (0, np.nan, 0), None, "abc"])
def test_a_bad_sample_is_refused(gyro):
    with pytest.raises(InputError, match="IMU sample"):
        ImuBuffer().add(ImuSample.of(1.0, gyro, (0, 0, 9.8)))


def read_back(forces):
    buffer = ImuBuffer()
    for index, force in enumerate(forces):
        buffer.add(ImuSample.of(index / 200, (0, 0, 0), force))
    return between(buffer, 0, (len(forces) - 1) / 200).accel


@pytest.mark.parametrize("vibration", [0.01, 0.6])
def test_an_accelerometer_in_g_gives_metres_from_its_first_sample_on(vibration, caplog):
    forces = np.random.default_rng(0).normal((0, -1, 0), vibration, (400, 3))
    assert np.allclose(read_back(forces), 9.80665 * forces)
    assert caplog.text.count("in g") == 1


def test_a_filters_output_that_starts_near_one_is_not_taken_for_g():
    forces = np.repeat([(1.0, 0, 0), (0.1, 0, 0)], 100, axis=0)
    assert np.allclose(read_back(forces), forces)


def test_the_accelerometers_unit_is_judged_anew_after_a_long_silence():
    unit = AccelUnit()
    for reading, interval in [(9.81, 0.005)] * 100 + [(1.0, 60.0)] + [(1.0, 0.005)] * 5:
        unit.add((0.0, 0.0, reading), interval)
    assert unit.factor == pytest.approx(9.81, abs=0.01)

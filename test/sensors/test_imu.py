import numpy as np
import pytest

from featmatch_ros import ImuCalibration, InputError
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.imu import ImuBuffer, ImuSample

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

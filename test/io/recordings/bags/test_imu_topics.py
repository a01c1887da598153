"""IMUs as drivers publish them: twice, in halves, without readings, or on a clock of their own."""

import math
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Camera, InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import camera_info, flat, image, imu, tf, write_bag

CAMERA = Camera(32, 24, 30, 30, 15.5, 11.5)
NOT_MEASURED = np.array([-1.0, *[0] * 8])
TIMES = range(0, 300, 10)  # milliseconds
RATES = 0.1, 0.2, 0.3


def bag_with(folder, samples, image_clock=lambda ms: ms, image_times=(0, 100, 200)):
    """Each sample is its time of recording, a topic and a message."""
    entries = [
        (0, "/tf_static", tf(("camera", "imu", np.eye(4)))),
        (0, "/cam/camera_info", camera_info(CAMERA)),
        *((ms, "/cam/image", image(flat(1), milliseconds=image_clock(ms))) for ms in image_times),
        *samples,
    ]
    entries.sort(key=lambda entry: entry[0])
    return write_bag(folder / "bag", [entry[1:] for entry in entries], times=[entry[0] for entry in entries])


def first_stamp(recording):
    return (next(recording.imu.samples()).stamp_ns - START_NS) / 10**6


@pytest.mark.parametrize("fused", ["/bno/imu", "/imu/z", "/cam/imu"])
@pytest.mark.parametrize("gravity", [9.8, 1])
def test_the_raw_topic_is_preferred_to_its_twin_without_gravity(tmp_path, fused, gravity):
    samples = [(ms, fused, imu(ms, RATES, (ms / 170, 0, 0))) for ms in TIMES]
    samples += [(ms, "/imu/raw", imu(ms, RATES, (0, 0, gravity))) for ms in TIMES[::2]]
    assert open_recording(bag_with(tmp_path, samples)).imu.name == "/imu/raw"


def test_an_imu_of_nothing_but_nan_is_named(tmp_path, caplog):
    nans = (math.nan,) * 3
    bag = bag_with(tmp_path, [(ms, "/imu", imu(ms, nans, nans)) for ms in TIMES])
    assert open_recording(bag).imu is None
    assert "NaN" in caplog.text


def test_a_vector_that_is_marked_as_not_measured_is_no_reading(tmp_path):
    def half(ms):
        if ms % 20 or ms > 100:
            return replace(imu(ms, RATES, (0, 0, 0)), linear_acceleration_covariance=NOT_MEASURED)
        return replace(imu(ms), angular_velocity_covariance=NOT_MEASURED)

    recording = open_recording(bag_with(tmp_path, [(ms, "/imu", half(ms)) for ms in TIMES]))
    samples = {(each.stamp_ns - START_NS) // 10**6: each[1:] for each in recording.imu.samples()}
    assert 20 not in samples
    assert samples[30] == samples[200] == (RATES, (0, 0, 9.8))
    assert samples[210] == (RATES, (0, 0, 0))


@pytest.mark.parametrize("ahead", [-1_699_999_950_000, 37_000, -18_000, 1_500])
def test_another_clock_is_found_from_the_times_of_recording(tmp_path, ahead, caplog):
    bag = bag_with(tmp_path, [(ms, "/imu", imu(ms + ahead)) for ms in TIMES])
    assert first_stamp(open_recording(bag)) == pytest.approx(0, abs=1)
    assert "another clock" in caplog.text


def test_the_camera_may_be_the_one_on_its_own_clock(tmp_path):
    bag = bag_with(tmp_path, [(ms, "/imu", imu(ms)) for ms in TIMES], lambda ms: ms - 10**9)
    assert first_stamp(open_recording(bag)) == -(10**9)


def test_images_that_arrive_late_move_no_stamp(tmp_path):
    samples = [(ms, "/imu", imu(ms)) for ms in range(0, 2500, 50)]
    bag = bag_with(tmp_path, samples, lambda ms: ms - 2000, (2000, 2100))
    assert first_stamp(open_recording(bag)) == 0


def test_a_slow_simulators_clock_moves_no_stamp(tmp_path):
    samples = [(ms, "/imu", imu(ms / 4)) for ms in range(0, 41_000, 200)]
    bag = bag_with(tmp_path, samples, lambda ms: ms / 4, (40_000, 40_400))
    assert first_stamp(open_recording(bag)) == 0


def test_a_clock_that_nothing_relates_to_the_images_needs_the_offset(tmp_path):
    """A bag that a script wrote has the stamps for its times of recording, which then tell nothing."""
    bag = bag_with(tmp_path, [(ms + 60_000, "/imu", imu(ms + 60_000)) for ms in TIMES])
    with pytest.raises(InputError, match=r"another clock.*--imu-offset"):
        open_recording(bag, imu="/imu")
    recording = open_recording(bag, imu="/imu", imu_offset=60, accel_scale=-1)
    assert next(recording.imu.samples()) == (START_NS, (0, 0, 0), (0, 0, -9.8))

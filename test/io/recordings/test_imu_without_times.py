"""An IMU beside images that have no times of their own."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import CAMERA_FROM_IMU
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import euroc


@pytest.fixture
def opened(tmp_path):
    """Opens three images with an IMU whose samples start at the given second."""
    for folder in ("images", "cam0", "imu0"):
        (tmp_path / folder).mkdir()
    for index in range(3):
        cv2.imwrite(str(tmp_path / f"images/{index}.png"), np.zeros((24, 32), np.uint8))
    calibration = tmp_path / "cam0/sensor.yaml"
    calibration.write_text(euroc(replace(scene.stereo_rig(32, 24)[0], pose=np.linalg.inv(CAMERA_FROM_IMU))))

    def open_with(start, rate):
        table = tmp_path / "imu.txt"
        table.write_text("".join(f"{start + n / 100:.2f} 0 0 0 0 0 9.81\n" for n in range(30)))
        return open_recording(tmp_path / "images", calibration=[calibration], imu=str(table), rate=rate)

    return open_with


@pytest.mark.parametrize(
    ("start", "rate", "cause"), [(0, None, "no times.*--fps"), (1_700_000_000, 10, "--fps stamps .* from 0")]
)
def test_it_is_refused_unless_the_rate_is_given_and_both_start_at_zero(opened, start, rate, cause):
    with pytest.raises(InputError, match=cause):
        opened(start, rate)


def test_with_a_rate_each_frame_gets_its_samples(opened):
    assert [len(frame.imu) for frame in opened(0, 10).frames()] == [1, 10, 10]


def test_a_rate_that_replaces_real_times_leaves_no_clock_for_the_imu(room_bag):
    with pytest.raises(InputError, match="--fps replaces"):
        open_recording(room_bag, stereo=True, imu="/imu", rate=10)

import shutil
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import PERIOD_NS, START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import LEFT, RIGHT, euroc, kalibr
from support.recordings import save, values


@pytest.mark.parametrize("inside", ["", "mav0", "mav0/cam0", "mav0/cam0/data"])
def test_euroc_pairs_by_stamp_and_survives_a_missing_right_image(tmp_path, inside):
    for name, camera, stamps in (("cam0", LEFT, (1, 2, 3)), ("cam1", RIGHT, (1, 3))):
        folder = tmp_path / "mav0" / name
        for n in stamps:
            save(folder / f"data/{n}.png", n + 10 * (name == "cam1"))
        rows = "".join(f"{START_NS + n * 10**8 + 1},{n}.png\r\n" for n in stamps)
        (folder / "data.csv").write_text(f"#timestamp [ns],filename\r\n{rows}")
        (folder / "sensor.yaml").write_text(euroc(camera))
    recording = open_recording(tmp_path / inside, stereo=True)
    assert recording.cameras == [LEFT, RIGHT]
    assert values(recording) == [
        (START_NS + 10**8 + 1, 1, 11),
        (START_NS + 2 * 10**8 + 1, 2),
        (START_NS + 3 * 10**8 + 1, 3, 13),
    ]


@pytest.fixture
def sequence(tmp_path):
    """Without listings: ten frames at 20 Hz, and an IMU at 200 Hz whose gyro counts its samples."""
    for name, camera in (("cam0", LEFT), ("cam1", RIGHT)):
        for n in range(10):
            save(tmp_path / f"mav0/{name}/data/{START_NS + n * PERIOD_NS}.png", n)
        (tmp_path / "mav0" / name / "sensor.yaml").write_text(euroc(camera))
    (tmp_path / "mav0/imu0").mkdir()
    rows = (f"{START_NS + n * 5_000_000 - 1},{n},0,0,0,0,9.8\n" for n in range(100))
    (tmp_path / "mav0/imu0/data.csv").write_text("".join(rows))
    return tmp_path


def test_without_its_listings_the_names_give_the_times(sequence):
    recording = open_recording(sequence, stereo=True)
    assert values(recording) == [(START_NS + n * PERIOD_NS, n, n) for n in range(10)]
    assert recording.cameras == [LEFT, RIGHT]


@pytest.mark.parametrize("stride", [1, 3])
def test_each_imu_sample_comes_once_and_in_time_whatever_is_skipped(sequence, stride):
    (sequence / f"mav0/cam0/data/{START_NS + 3 * PERIOD_NS}.png").write_text("damaged")
    recording = open_recording(sequence)
    frames = list(recording.frames(stride))
    assert recording.cameras[0].imu.camera_from_imu == pytest.approx(np.linalg.inv(recording.cameras[0].pose))
    assert [sample.gyro[0] for frame in frames for sample in frame.imu] == list(range(92))
    assert all(frame.imu[-2].stamp_ns < frame.stamp_ns <= frame.imu[-1].stamp_ns for frame in frames)


def test_the_imu_can_be_left_out_or_named(sequence):
    without = open_recording(sequence, imu=False)
    assert without.cameras[0].imu is None
    assert not any(frame.imu for frame in without.frames())
    (sequence / "other.txt").write_text("1700000000.0 7 0 0 0 0 9.8")
    assert next(open_recording(sequence, imu="other.txt").frames()).imu == (
        (START_NS, (7, 0, 0), (0, 0, 9.8)),
    )


def test_a_damaged_imu_table_stops_only_those_who_ask_for_it(sequence, caplog):
    (sequence / "mav0/imu0/data.csv").write_text("1,2,3\n4,5,6")
    assert open_recording(sequence).imu is None
    assert "line 1" in caplog.text
    with pytest.raises(InputError, match="line 1"):
        open_recording(sequence, imu="mav0/imu0")


REAR = [replace(camera, pose=np.diag([-1, 1, -1, 1]) @ camera.pose) for camera in (LEFT, RIGHT)]


@pytest.fixture
def front_and_rear(sequence):
    for name, camera in zip(("cam2", "cam3"), REAR, strict=True):
        shutil.copytree(sequence / "mav0/cam0", sequence / "mav0" / name)
        (sequence / "mav0" / name / "sensor.yaml").write_text(euroc(camera))
    return sequence


def test_every_calibrated_camera_is_read_and_their_poses_make_the_heads(front_and_rear, caplog):
    rig = open_recording(front_and_rear, every_camera=True).rig
    assert rig.heads == ((0, 1), (2, 3))
    assert all(each.pose @ each.imu.camera_from_imu == pytest.approx(np.eye(4)) for each in rig.cameras)
    assert open_recording(front_and_rear, every_camera=True, stereo=True).rig.heads == ((0, 1),)
    assert open_recording(front_and_rear, every_camera=True, right="mav0/cam2").rig.heads == ((0, 1),)
    (front_and_rear / "mav0/cam3/sensor.yaml").unlink()
    assert open_recording(front_and_rear, every_camera=True).rig.heads == ((0, 1), (2, None))
    assert "cam3/data, so it is left out" in caplog.text


def test_a_chain_calibrates_as_many_cameras_as_it_has(front_and_rear):
    chain = front_and_rear / "camchain.yaml"
    for cameras in ([LEFT, RIGHT, *REAR], [LEFT, RIGHT]):
        chain.write_text(kalibr(cameras))
        found = open_recording(front_and_rear, every_camera=True, calibration=[chain]).cameras
        poses = [np.linalg.inv(LEFT.pose) @ camera.pose for camera in cameras]
        assert np.allclose([camera.pose for camera in found], poses)


@pytest.mark.parametrize("camera", range(4))
def test_a_frame_goes_on_without_any_one_cameras_image(front_and_rear, camera):
    files = sorted((front_and_rear / f"mav0/cam{camera}/data").iterdir())
    files[2].write_text("damaged")
    for n in (5, 6, 9):
        files[n].unlink()
    frames = list(open_recording(front_and_rear, every_camera=True).frames())
    assert [frame.stamp_ns for frame in frames] == [START_NS + n * PERIOD_NS for n in range(10)]
    for n, frame in enumerate(frames):
        lacking = {camera, camera | 1} if n in (2, 5, 6, 9) else ()  # a right image is of no use alone
        found = [None if image is None else image[0, 0] for image in frame.images]
        assert found == [None if index in lacking else n for index in range(4)]

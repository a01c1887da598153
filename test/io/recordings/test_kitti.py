import pytest

from featmatch_ros import InputError
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import KITTI
from support.recordings import save, values

SMALL = "P0: 20 0 16 0 0 20 12 0 0 0 1 0\nP1: 20 0 16 -2.4 0 20 12 0 0 0 1 0\n"


@pytest.mark.parametrize("inside", ["", "sequences/00", "sequences/00/image_0"])
def test_kitti_with_a_stride(tmp_path, inside):
    folder = tmp_path / "sequences/00"
    for n in range(3):
        save(folder / f"image_0/00000{n}.png", n)
        save(folder / f"image_1/00000{n}.png", n + 10)
    (folder / "times.txt").write_text("0.000000e+00\n1.0e-01\n2.5e-01\n")
    (folder / "calib.txt").write_text(SMALL)
    recording = open_recording(tmp_path / inside, stereo=True)
    assert values(recording, stride=2) == [(0, 0, 10), (250_000_000, 2, 12)]
    assert recording.cameras[1].pose[0, 3] == pytest.approx(0.12)


def test_images_that_were_resized_after_a_calibration_without_a_size_are_refused(tmp_path):
    save(tmp_path / "image_0/000000.png", 1)
    (tmp_path / "calib.txt").write_text(KITTI)
    with pytest.raises(InputError, match="32x24 image: the calibration is for another resolution"):
        values(open_recording(tmp_path))


DRIVE = "data_2d_raw/2013_05_28_drive_0000_sync"


@pytest.mark.parametrize("inside", ["", "data_2d_raw", DRIVE, f"{DRIVE}/image_00/data_rect"])
def test_kitti_360(tmp_path, inside):
    for side in range(2):
        save(tmp_path / DRIVE / f"image_0{side}/data_rect/0000000000.png", side)
        (tmp_path / DRIVE / f"image_0{side}/timestamps.txt").write_text("1970-01-02 00:00:00.000000000")
    (tmp_path / "calibration").mkdir()
    (tmp_path / "calibration/perspective.txt").write_text(SMALL.replace("P", "P_rect_0"))
    recording = open_recording(tmp_path / inside, stereo=True)
    assert values(recording) == [(86400 * 10**9, 0, 1)]
    assert recording.cameras[1].pose[0, 3] == pytest.approx(0.12)

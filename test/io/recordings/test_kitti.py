import pytest

from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import KITTI
from support.recordings import save, values


@pytest.mark.parametrize("inside", ["", "sequences/00", "sequences/00/image_0"])
def test_kitti_with_a_stride(tmp_path, inside):
    folder = tmp_path / "sequences/00"
    for n in range(3):
        save(folder / f"image_0/00000{n}.png", n)
        save(folder / f"image_1/00000{n}.png", n + 10)
    (folder / "times.txt").write_text("0.000000e+00\n1.0e-01\n2.5e-01\n")
    (folder / "calib.txt").write_text(KITTI)
    recording = open_recording(tmp_path / inside, stereo=True)
    assert values(recording, stride=2) == [(0, 0, 10), (250_000_000, 2, 12)]
    assert recording.cameras[1].pose[0, 3] == pytest.approx(0.12)

import shutil

import cv2
import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import LEFT, RIGHT, euroc
from support.recordings import save, values


def test_what_is_no_recording(tmp_path, room_bag):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.mcap").touch()
    (tmp_path / "a.txt").write_text("hello")
    shutil.copy(next(room_bag.glob("*.db3")), tmp_path / "a.db3")
    (tmp_path / "a.db3").write_bytes((tmp_path / "a.db3").read_bytes()[:200])
    causes = {
        "nope": "does not exist",
        "empty": "holds no images",
        "a.mcap": "empty",
        "a.txt": "not a bag",
        "a.db3": "damaged|no images",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_recording(tmp_path / name)


def test_side_by_side_frames_are_split_and_hinted_at(tmp_path, caplog):
    (tmp_path / "frames").mkdir()
    pair = np.hstack([np.full((240, 320), value, np.uint8) for value in (1, 2)])
    cv2.imwrite(str(tmp_path / "frames/a.png"), pair)
    files = [tmp_path / "left.yaml", tmp_path / "right.yaml"]
    for file, camera in zip(files, (LEFT, RIGHT), strict=True):
        file.write_text(euroc(camera))
    recording = open_recording(tmp_path / "frames", side_by_side=True, calibration=files)
    (frame,) = recording.frames()
    assert np.array_equal([frame.images[0], frame.images[1]], np.hsplit(pair, 2))
    assert recording.cameras == [LEFT, RIGHT]
    assert not caplog.text
    next(open_recording(tmp_path / "frames", calibration=files[:1]).frames())
    assert "--side-by-side" in caplog.text


def test_deep_images_keep_their_samples(tmp_path):
    save(tmp_path / "a.png", 29100, np.uint16)
    assert values(open_recording(tmp_path)) == [(0, 29100)]

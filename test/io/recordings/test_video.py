import os

import numpy as np
import pytest

from featmatch_ros.io.output.video_writer import VideoWriter
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import values


@pytest.mark.parametrize("name", ["a b;c.AVI", os.fsdecode(b"caf\xe9.mp4")], ids=["punctuation", "latin-1"])
def test_video(tmp_path, name):
    writer = VideoWriter(tmp_path / name, 10)
    for value in (50, 100, 150):
        writer.write(np.full((48, 64, 3), value, np.uint8))
    writer.close()
    assert np.allclose(values(open_recording(tmp_path / name)), [(0, 50), (1e8, 100), (2e8, 150)], atol=5)

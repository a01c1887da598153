import numpy as np

from featmatch_ros.io.output.video_writer import VideoWriter
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import values


def test_video(tmp_path):
    writer = VideoWriter(tmp_path / "a b;c.AVI", 10)
    for value in (50, 100, 150):
        writer.write(np.full((48, 64, 3), value, np.uint8))
    writer.close()
    assert np.allclose(
        values(open_recording(tmp_path / "a b;c.AVI")), [(0, 50), (1e8, 100), (2e8, 150)], atol=3
    )

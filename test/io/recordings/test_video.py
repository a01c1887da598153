import os
from contextlib import closing

import cv2
import numpy as np
import pytest

from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.output.video_writer import VideoWriter
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import flat, values


@pytest.mark.parametrize("name", ["a b;c.AVI", os.fsdecode(b"caf\xe9.mp4")], ids=["punctuation", "latin-1"])
def test_video(tmp_path, name):
    writer = VideoWriter(tmp_path / name, 10)
    for value in (50, 100, 150):
        writer.write(np.full((48, 64, 3), value, np.uint8))
    writer.close()
    assert np.allclose(values(open_recording(tmp_path / name)), [(0, 50), (1e8, 100), (2e8, 150)], atol=5)


def three_frames(path):
    with closing(VideoWriter(path, 30)) as writer:
        for value in (50, 100, 150):
            writer.write(np.full((48, 64, 3), value, np.uint8))
    return path


@pytest.mark.parametrize(
    ("name", "text", "start"),
    [
        ("frame_timestamps.txt", "Frame timestamp[nanosec]\n7000000000\n7100000000\n7300000000", 7 * 10**9),
        ("movie_timestamps.csv", "frame,time\n0,1700000000.0\n1,1700000000.1\n2,1700000000.3", START_NS),
        ("movie.pts", "# timecode format v2\n0.000\n100.000\n300.000", 0),
    ],
)
def test_a_loggers_times_beside_the_video_are_its_stamps(tmp_path, name, text, start):
    (tmp_path / name).write_text(text)
    stamps, greys = zip(*values(open_recording(three_frames(tmp_path / "movie.mp4"))), strict=True)
    assert stamps == (start, start + 10**8, start + 3 * 10**8)
    assert greys == pytest.approx((50, 100, 150), abs=5)


def test_times_for_another_number_of_frames_are_not_used(tmp_path, caplog):
    (tmp_path / "times.txt").write_text("7.0\n7.1")
    assert values(open_recording(three_frames(tmp_path / "movie.mkv")))[0][0] == 0
    assert "2 times for 3 frames" in caplog.text


def test_a_bare_stream_has_no_rate_until_its_times_are_given(tmp_path, caplog):
    path = tmp_path / "movie.mjpeg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", flat(value))[1].tobytes() for value in (50, 100, 150)))
    assert not open_recording(path).left.has_rate
    assert "Give --fps" in caplog.text
    (tmp_path / "movie.txt").write_text("0.0\n0.1\n0.3")
    assert np.allclose(values(open_recording(path)), [(0, 50), (1e8, 100), (3e8, 150)], atol=5)

import resource
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.io.output.video_writer import VideoWriter
from featmatch_ros.io.recordings.recording import open_recording

NOISE = np.random.default_rng(0).integers(0, 256, (80, 120, 160, 3), np.uint8)


@pytest.fixture
def limit_file_size():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", b"avc1"), ("v.webm", b"V_VP8")])
def test_these_videos_have_a_codec_that_browsers_play(tmp_path, name, codec):
    pictures = [np.full((120, 160, 3), value, np.uint8) for value in (30, 120, 210)]
    with closing(VideoWriter(tmp_path / name, 10)) as writer:
        for picture in pictures:
            writer.write(picture)
    assert codec in (tmp_path / name).read_bytes()
    read = [frame.images[0].mean() for frame in open_recording(tmp_path / name).frames()]
    assert read == pytest.approx([30, 120, 210], abs=4)


@pytest.mark.parametrize("name", ["v.mov", "v.mp4"])
def test_it_stops_while_there_is_room_to_finish_the_file(tmp_path, limit_file_size, name):
    written = 0
    limit_file_size(700_000)
    with pytest.raises(InputError, match="no space"), closing(VideoWriter(tmp_path / name, 10)) as writer:
        for picture in NOISE:
            writer.write(picture)
            written += 1
    limit_file_size(None)
    assert len(list(open_recording(tmp_path / name).frames())) == written > 5


def test_a_failure_that_it_could_not_foresee_is_reported(tmp_path, limit_file_size):
    writer = VideoWriter(tmp_path / "v.mp4", 10)
    for picture in NOISE[:5]:
        writer.write(picture)
    limit_file_size(1000)
    with pytest.raises(InputError, match=r"cannot write.*(too large|disk full)"):
        try:
            writer.close()
        finally:
            limit_file_size(None)


KILLED_WRITER = """
import os, sys
from pathlib import Path
import numpy as np
from featmatch_ros.io.output.video_writer import VideoWriter
writers = [VideoWriter(Path(name), 10) for name in sys.argv[1:]]
for writer, name in zip(writers, sys.argv[1:]):
    random = np.random.default_rng(0)
    for _ in range(12):
        writer.write(random.integers(0, 256, (120, 160, 3), np.uint8))
os.kill(os.getpid(), 9)
"""


def test_every_video_can_be_read_after_a_kill(tmp_path):
    paths = [tmp_path / name for name in ("v.mp4", "v.mov", "v.mkv", "v.webm", "v.avi")]
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, *paths], check=False).returncode == -9
    assert [len(list(open_recording(path).frames())) >= 9 for path in paths] == [True] * 5

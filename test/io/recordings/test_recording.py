import shutil

import pytest

from featmatch_ros import InputError
from featmatch_ros.io.recordings.recording import open_recording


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

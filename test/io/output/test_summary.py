import pytest

from featmatch_ros import InputError
from featmatch_ros.io.output import summary as module
from featmatch_ros.io.output.summary import Summary, read_summary


def test_without_room_for_a_new_file_the_summary_is_rewritten_in_its_own_blocks(tmp_path, monkeypatch):
    def no_room(*_):
        raise InputError("no space")

    path = tmp_path / "summary.json"
    Summary(frames=1, warnings=["a warning that makes the file longer"]).write(path)
    monkeypatch.setattr(module, "write_bytes", no_room)
    Summary(frames=2).write(path)
    with pytest.raises(InputError, match="no space"):
        Summary(frames=3, warnings=["long" * 1_000_000]).write(path)
    assert read_summary(path)["frames"] == 2

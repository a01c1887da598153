import logging
import os
import threading

import pytest

from featmatch_ros import InputError
from featmatch_ros.files import cache_home, locked


def test_where_the_cache_is(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FEATMATCH_HOME", "~/own")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_home() == tmp_path / "own"
    monkeypatch.delenv("FEATMATCH_HOME")
    assert cache_home() == tmp_path / "xdg/featmatch"
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache_home() == tmp_path / ".cache/featmatch"


def test_a_second_writer_says_that_it_waits_and_clears_what_the_first_left(tmp_path, caplog):
    folder = tmp_path / "engines"
    seen = []

    def second_writer():
        with locked(folder):
            seen.extend(path.name for path in folder.iterdir())

    second = threading.Thread(target=second_writer)
    with caplog.at_level(logging.INFO), locked(folder):
        second.start()
        while second.is_alive() and "waiting for another process" not in caplog.text:
            second.join(0.01)
        (folder / "a.engine").touch()
        (folder / ".b.engine.1.partial").touch()
    second.join()
    assert seen == ["a.engine"]


def test_a_read_only_cache_is_used_without_writing_to_it(tmp_path, monkeypatch):
    (tmp_path / "engines").mkdir()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    with locked(tmp_path / "engines"):
        assert [path.name for path in tmp_path.rglob("*")] == ["engines"]


def test_a_cache_that_cannot_be_made_names_the_remedy(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="FEATMATCH_HOME"), locked(tmp_path / "file/engines"):
        pass

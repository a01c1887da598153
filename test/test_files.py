import logging
import os
import subprocess
import sys
import threading

import pytest

from featmatch_ros import InputError
from featmatch_ros.files import atomic_write, cache_home, locked, write_bytes, write_together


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


SLOW_WRITER = """
import sys
from pathlib import Path
from featmatch_ros.files import atomic_write
with atomic_write(Path(sys.argv[1])) as file:
    print(flush=True)
    input()
"""


def test_the_next_save_removes_a_killed_writers_file_but_not_a_live_ones(tmp_path):
    path = tmp_path / "map[1].npz"
    others = {tmp_path / ".other.1.partial", tmp_path / f".{path.name}.notes.partial"}
    for other in others:
        other.touch()
    command = [sys.executable, "-c", SLOW_WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        (partial,) = set(tmp_path.iterdir()) - others
        write_bytes(path, b"first")
        assert partial.exists()
        writer.kill()
    assert partial.exists()
    write_bytes(path, b"second")
    assert set(tmp_path.iterdir()) == {path, *others}


def test_two_writers_in_one_process_do_not_mix(tmp_path):
    path = tmp_path / "map"
    with atomic_write(path) as file:
        file.write(b"outer")
        write_bytes(path, b"the inner one")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"outer"]


def test_files_written_together_all_stay_if_one_fails(tmp_path):
    write_bytes(tmp_path / "a", b"old")
    with pytest.raises(InputError, match=r"cannot write .*a/b"):
        write_together({tmp_path / "a": [b"new"], tmp_path / "a/b": [b"new"]})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]

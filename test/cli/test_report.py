"""`featmatch doctor --report` leaves one file, however the steps end."""

import re
import sys

from featmatch_ros.cli.main import main
from featmatch_ros.runtime.host.library import probe_onnx_runtime


def test_a_sound_installation_passes_every_step(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["doctor", "--report", "--model", "builtin", "--backend", backend, "--preset", "auto"]) == 0
    (path,) = tmp_path.iterdir()
    report = path.read_text()
    for finding in ("onnxruntime", "matches follow the shift", "tracks follow the room", "Every step passed"):
        assert finding in report
    assert re.search(rf"on {backend}.* p50 \d", report)
    for finding in ("ok       kernel stem", "ok       the kernels of reject"):
        assert (finding in report) == (backend == "tensorrt")


def test_a_step_that_kills_its_process_is_in_the_report_and_the_rest_still_run(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    probe_onnx_runtime.cache_clear()
    assert main(["doctor", "--report", "out/report.txt", "--model", "builtin", "--backend", "cpu"]) == 1
    report = (tmp_path / "out/report.txt").read_text()
    assert "missing  ONNX Runtime: importing ONNX Runtime kills the process (SIGABRT" in report
    assert "~/onnxruntime.py" in report or "all CPU cores" in report.partition("== build")[2]
    assert str(tmp_path) + "/" not in report
    assert report.endswith("FAILED: installation, build, tracking\n")


def test_a_file_that_cannot_be_written_is_refused_before_any_work(tmp_path, capsys):
    assert main(["doctor", "--report", str(tmp_path)]) == 2
    assert capsys.readouterr().out == ""

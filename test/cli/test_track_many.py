import json
from pathlib import Path

import cv2
import pytest

from featmatch_ros.cli.main import main
from featmatch_ros.cli.track_many import folder_names
from featmatch_ros.matching import networks
from support.images import shifted

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast", "--fps", "10"]


@pytest.fixture(autouse=True)
def _recordings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shift in (("a", 3), ("b", 6)):
        Path(name).mkdir()
        for index, image in enumerate(shifted(160, 120, shift, 2)):
            cv2.imwrite(f"{name}/{index}.png", image)
    Path("bad.mp4").write_text("no video")


def test_one_load_serves_all_past_a_bad_one_with_the_results_of_single_runs(monkeypatch, capsys):
    loads = []
    load = networks.open_pipeline
    monkeypatch.setattr(networks, "open_pipeline", lambda *a, **k: loads.append(1) or load(*a, **k))
    assert main(["track", "a", "bad.mp4", "b", "--out", "out", "--plot", "last.png", *FAST]) == 2
    printed = capsys.readouterr()
    assert "2 tracked, 0 already done, 1 failed" in printed.out
    assert "could not track bad.mp4" in printed.err
    assert len(loads) == 1
    assert Path("out/a/last.png").exists()
    assert main(["track", "b", "--out", "single", *FAST]) == 0
    assert Path("out/b/tracks.csv").read_bytes() == Path("single/tracks.csv").read_bytes()


def test_only_what_is_complete_and_the_same_is_skipped(capsys):
    words = ["track", "a", "b", "--out", "out", *FAST]
    assert main(words) == 0
    summary = Path("out/b/summary.json")
    summary.write_text(json.dumps({**json.loads(summary.read_text()), "complete": False}))
    for name in "ab":
        Path(f"out/{name}/tracks.csv").write_text("earlier")
    assert main(words) == 0
    assert "1 tracked, 1 already done, 0 failed" in capsys.readouterr().out
    assert Path("out/b/tracks.csv").read_text() != "earlier"

    summary.unlink()
    assert main([*words, "--stride", "2"]) == 2
    errors = capsys.readouterr().err
    assert "out/a holds results of another input or other options" in errors
    assert "out/b/tracks.csv exists" in errors
    assert Path("out/a/tracks.csv").read_text() == "earlier"
    assert main([*words, "--overwrite"]) == 0
    assert Path("out/a/tracks.csv").read_text() != "earlier"


def test_results_of_other_weights_or_another_version_or_without_a_pose_are_not_done(capsys):
    words = ["track", "a", "b", "--out", "out", *FAST]
    assert main(words) == 0
    path = Path("out/b/summary.json")
    summary = json.loads(path.read_text())
    for change, cause in (
        ({"weights": {**summary["weights"], "matcher": "builtin:0"}}, "differ from this run in weights;"),
        ({"version": "0.1.9"}, "differ from this run in version;"),
        ({"error": "no frame got a pose"}, "error in b: no frame got a pose"),
    ):
        path.write_text(json.dumps(summary | change))
        assert main(words) == 2
        printed = capsys.readouterr()
        assert "0 tracked, 1 already done, 1 failed" in printed.out
        assert cause in printed.err


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--video", "x/v.mp4"], "file name"), (["--right", "b"], "inside")]
)
def test_one_path_cannot_serve_several_recordings(capsys, flags, cause):
    assert main(["track", "a", "b", "--out", "out", *flags, *FAST]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("inputs", "names"),
    [(["a", "bad.mp4", "b/../a"], ["a", "bad"]), (["d/mon/run", "d/tue/run"], ["mon/run", "tue/run"])],
)
def test_each_recording_gets_a_folder_of_its_own(inputs, names):
    assert list(map(str, folder_names(list(map(Path, inputs))).values())) == names

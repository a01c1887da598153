import json
import resource
import subprocess
import sys

import cv2
import numpy as np
import pytest
import safetensors.numpy

from featmatch_ros import Settings
from featmatch_ros.cli.main import main
from featmatch_ros.models.zoo import BUILTIN
from featmatch_ros.runtime.loader import choose_backend
from support.images import shifted

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast"]


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in zip(("a.png", "b $(x).png"), shifted(320, 200, 9, 5), strict=True):
        cv2.imwrite(name, image)


def test_match_writes_json_and_a_picture(tmp_path):
    assert main(["match", "a.png", "b $(x).png", "--json", "out/m.json", "--plot", "m.png", *FAST]) == 0
    found = {key: np.array(value) for key, value in json.loads((tmp_path / "out/m.json").read_text()).items()}
    moves = found["keypoints0"][found["matches"][:, 0]] - found["keypoints1"][found["matches"][:, 1]]
    assert len(moves) == len(found["scores"]) > 150
    assert np.allclose(np.median(moves, 0), (9, 5), atol=0.2)
    assert np.median(np.hypot(*(found["points0"] - found["points1"] - (9, 5)).T)) < 0.03
    picture = cv2.imread("m.png").astype(int)
    assert picture.shape == (200, 640, 3)
    assert (np.ptp(picture, axis=2) > 100).sum() > 5000


def test_build_writes_the_graphs_and_checks_them(home, capsys):
    assert main(["build", *FAST]) == 0
    assert "matches follow the shift" in capsys.readouterr().err
    assert len(list(home.glob("engines/*.onnx"))) >= 4


def test_build_refuses_a_file_that_is_no_matcher(weights, capsys):
    assert main(["build", *FAST, "--matcher-weights", str(weights / "aliked-n16.pth")]) == 2
    assert "is not a matcher" in capsys.readouterr().err


def test_build_refuses_networks_that_do_not_belong_together(tmp_path, capsys):
    tensors = safetensors.numpy.load_file(BUILTIN / "extractor.safetensors")
    safetensors.numpy.save_file(tensors | {"convDb.weight": tensors["convDb.weight"] * 0}, "e.safetensors")
    assert main(["build", *FAST, "--extractor-weights", "e.safetensors"]) == 1
    assert "the self-check failed" in capsys.readouterr().err


def test_a_full_disk_leaves_no_part_of_a_file(home):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    command = [sys.executable, "-m", "featmatch_ros.cli", "build", *FAST]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, "cannot write" in done.stderr) == (2, True)
    assert not list((home / "engines").iterdir())


def test_bench_writes_its_figures(tmp_path):
    assert main(["bench", ".", "--frames", "3", "--json", "b.json", *FAST]) == 0
    found = json.loads((tmp_path / "b.json").read_text())
    assert 0 < found["p50_ms"] <= found["p99_ms"] <= found["max_ms"]
    assert found["matches"] > 150


def test_doctor_names_each_lack_with_its_cure(home, capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert "featmatch build --model aliked" in report
    assert "model: builtin" in report
    assert main(["doctor", "--model", "aliked"]) == 1


def test_tensorrt_never_falls_back_silently(capsys):
    if choose_backend(Settings())[0] == "tensorrt":
        pytest.skip("this machine has a GPU")
    assert main(["match", "a.png", "a.png", "--backend", "tensorrt"]) == 1
    assert "backend tensorrt cannot run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("match a.png nope.png", "nope.png: No such file"),
        ("match a.png a.png --plot a.xyz", "end it in .png"),
        ("match a.png a.png --max-keypoints 5000", "between 0 and 4096"),
        ("match a.png a.png --model aliked", "featmatch build --model aliked"),
        ("match a.png a.png --weights nope", "does not exist"),
        ("match a.png a.png --extractor-weights a.png --model builtin", "not a usable checkpoint"),
        ("match a.png a.png --preset fast --json a.png/m.json", "cannot write"),
        ("track nope --out o", "does not exist"),
        ("track . --out o --stereo", "--right"),
        ("track . --out o --odometry", "one camera cannot"),
        ("track . --out o --calibration a.png", "a.png"),
        ("track . --out o --preset fast --video v.xyz", "must end in"),
    ],
)
def test_bad_input_is_status_2_and_one_line(words, cause, home, capsys, tmp_path):
    assert main(words.split()) == 2
    *_, last = capsys.readouterr().err.strip().splitlines()
    assert last.startswith("featmatch: error: ")
    assert cause in last
    assert not (tmp_path / "o").exists()

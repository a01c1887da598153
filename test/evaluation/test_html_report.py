import base64
import json
import sys

import cv2
import numpy as np
import pytest
from bs4 import BeautifulSoup

from featmatch_ros.evaluation.figures import evaluate
from featmatch_ros.evaluation.sample_frames import sample_frames
from featmatch_ros.io.output.result_files import TRAJECTORY_HEADER, trajectory_row
from featmatch_ros.io.recordings.recording import open_recording
from support.results import copy_of, edit_table, write_tum
from support.synthetic import drive

pytest.importorskip("matplotlib")

MARKUP = '<img src=x onerror="f()"> $\\frac{$ =1+1 &amp; 廊下'


@pytest.fixture
def page(figures, tmp_path):
    def write(*words):
        figures(*words, "--report", tmp_path / "report.html")
        return BeautifulSoup((tmp_path / "report.html").read_bytes(), "html.parser")

    return write


def pictures(page):
    """Every picture, decoded. One that is not inside the page fails."""
    files = [base64.b64decode(image["src"].split(";base64,")[1]) for image in page("img")]
    return [cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR) for file in files]


def test_the_page_has_plots_and_frames_and_needs_no_other_file(tracked, room_bag, page):
    found = page(tracked)
    assert [picture.std() > 5 for picture in pictures(found)] == [True] * 6  # three plots and three frames
    assert not found(["script", "link", "a", "iframe", "object"])
    assert str(room_bag.parent) not in str(found)
    assert "Frame 3: " in found.text


def test_the_frames_are_the_ones_that_were_tracked(tracked, room_bag):
    images = [frame.images[0] for frame in open_recording(room_bag, stereo=True).frames(stride=3)]
    samples = sample_frames(evaluate(tracked, "tracked"))
    assert [np.array_equal(sample.grey, images[sample.frame]) for sample in samples] == [True] * 3


def test_names_and_reasons_stay_text_and_paths_stay_here(lost, tmp_path, page):
    gone = tmp_path / "my bags" / "drive"
    warnings = [MARKUP, f"cannot read {gone}/1.png, /home/ann/camera.yaml or /cam/left/image_raw"]
    folder = copy_of(lost, tmp_path / f"{MARKUP}\udcff", warnings=warnings, input=str(gone))
    edit_table(folder / "odometry.csv", lambda rows: [row | {"reason": f"{MARKUP}!"} for row in rows])
    found = page(folder, lost, "--truth", write_tum(tmp_path / "<b>truth", drive))
    assert len(pictures(found)) == 3
    assert not found("b")
    assert found.h1.text == f"featmatch report: {MARKUP}\\udcff, lost"
    assert f"{MARKUP}!" in [cell.text for cell in found("td")]
    assert [item.text for item in found("li")][-2:] == [
        MARKUP,
        "cannot read drive/1.png, camera.yaml or /cam/left/image_raw",
    ]
    assert "No frames can be shown: the recording drive is no longer where it was." in found.text
    assert str(tmp_path) not in str(found)


def test_without_matplotlib_only_the_report_is_refused(lost, tmp_path, monkeypatch, figures, refusal):
    for name in ("report", "plots"):
        monkeypatch.delitem(sys.modules, f"featmatch_ros.evaluation.{name}", raising=False)
        monkeypatch.delattr(f"featmatch_ros.evaluation.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert figures(lost)["frames"] == 30
    assert "needs matplotlib" in refusal("evaluate", lost, "--report", tmp_path / "report.html", status=1)


def test_a_map_has_its_own_error_and_a_picture_with_its_loops(lost, page, refusal, tmp_path):
    run, truth = copy_of(lost, tmp_path / "mapped"), tmp_path / "truth.txt"
    write_tum(truth, drive)
    lines = (run / "trajectory.txt").read_text().splitlines()[1:]
    stamps_ns = [int(line.split()[0].replace(".", "")) for line in lines]
    rows = (trajectory_row(stamp, drive((stamp - stamps_ns[0]) / 1e9)) for stamp in stamps_ns)
    (run / "map_trajectory.txt").write_text(TRAJECTORY_HEADER + "".join(rows))
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps({**summary, "map": {"loop_ends": [[[0, 0, 0], [2, 0, 9]]]}}))
    (picture,) = pictures(
        page(run, "--truth", truth).find("h2", string="Path in the map").find_next("figure")
    )
    assert np.isclose(picture, (204, 0, 204), atol=40).all(2).sum() > 100
    found = json.loads((tmp_path / "figures.json").read_text())
    assert found["map_ate_m"] < 1e-6 < found["ate_m"]
    assert found["map_loops"] == 1
    (run / "summary.json").write_text(json.dumps({**summary, "map": {"loop_ends": [[1, 2]]}}))
    assert "is damaged in its map" in refusal("evaluate", run)

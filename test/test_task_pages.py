"""The `featmatch` commands of the README, the tutorial and the task pages, run in their order.

test/ros/test_task_launches.py runs what needs ROS, and tools/check_install.py resolves the install lines.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from featmatch_ros import read_calibration
from featmatch_ros.cli.main import main
from featmatch_ros.demo.scene_bag import PERIOD_NS, START_NS, true_pose
from support import manual

ELSEWHERE = "render", "play", "superpoint"  # the fixture's; the ROS tests'; a download


@pytest.fixture
def follow(tutorial_room, tmp_path, monkeypatch, capsys):
    """A function that runs a page's commands, each of which must succeed, and gives what they print."""
    monkeypatch.chdir(tmp_path)
    manual.link_own_files(tmp_path, tutorial_room)

    def run(page):
        for words in manual.commands([page]):
            if words[0] == "featmatch" and not set(words).intersection(ELSEWHERE):
                manual.run_featmatch(words)
        return capsys.readouterr().out

    return run


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_the_readme_gives_poses(follow):
    follow(manual.README)
    assert summary("results")["states"]["tracking"] == manual.FRAMES


def test_the_tutorial_gives_matches_a_video_and_the_true_path(follow):
    printed = follow(manual.TUTORIAL)
    assert int(re.search(r"(\d+) matches", printed)[1]) > 100
    assert float(re.search(r"ATE +([\d.]+) m", printed)[1]) < 0.005
    assert min(Path(name).stat().st_size for name in ("matches.png", "tracks.mp4")) > 10_000


def test_the_tutorials_program_ends_at_the_true_position(tutorial_room, monkeypatch, capsys):
    monkeypatch.chdir(tutorial_room.parent)
    (code,) = manual.programs([manual.TUTORIAL])
    exec(code, {})
    positions = np.loadtxt(re.findall(r"tracks, at (.*)", capsys.readouterr().out))
    assert len(positions) == manual.FRAMES
    end = true_pose(START_NS + (manual.FRAMES - 1) * PERIOD_NS)
    assert positions[-1] == pytest.approx(end[:3, 3], abs=0.02)


def test_a_drones_check_gives_no_warning_and_a_calibration_with_the_imu(follow):
    assert "imu: pitch" in follow(manual.DRONE)
    assert summary("walk")["warnings"] == []
    assert read_calibration("walk/measured_calibration.yaml")[0].imu


def test_judging_gives_a_report_and_the_figures_of_two_runs(follow):
    follow(manual.JUDGING)
    assert "<html" in Path("report.html").read_text()
    assert [run["ate_m"] < 0.005 for run in json.loads(Path("figures.json").read_text())["runs"]] == [
        True
    ] * 2


def test_a_deployment_gives_the_references_results_and_records_its_versions(follow):
    follow(manual.DEPLOYING)
    assert all(summary("found")[key] for key in ("version", "backend", "weights"))


def test_render_touches_no_folder_that_holds_anything(tmp_path, capsys):
    (tmp_path / "truth.txt").write_text("mine")
    assert main(["render", str(tmp_path)]) == 2
    assert "not empty" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

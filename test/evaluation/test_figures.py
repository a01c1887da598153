"""What `featmatch evaluate` says without a truth, and the folders that it takes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from featmatch_ros import Reason
from featmatch_ros.geometry.camera import rays
from featmatch_ros.geometry.se3 import inverse, rotation_matrix
from featmatch_ros.geometry.two_view import inverse_depth
from support.results import copy_of, edit_table, write_run, write_tum
from support.synthetic import FOCAL, drive, walk, without_right

RELEASES = Path(__file__).parents[1] / "release"


def with_turned_right_camera(tracks, degrees):
    """The tracks of a rig whose right camera has turned since it was calibrated."""
    turned = rays(tracks.right.undistorted) @ rotation_matrix(np.radians(degrees))
    plane = np.float32(turned[:, :2] / turned[:, 2:])
    depths = np.float32(1 / inverse_depth(tracks.undistorted, plane, inverse(tracks.left_from_right)))
    right = replace(tracks.right, points=plane * FOCAL, undistorted=plane)
    return replace(tracks, right=right, depths=depths.clip(0), has_depth=depths > 0)


def without_depth(tracks):
    return replace(without_right(tracks), depths=0 * tracks.depths)


def test_the_tracks_figures_are_those_of_the_tracks(made, good, figures):
    found = figures(good)
    lifetimes = np.unique(np.concatenate([tracks.ids for tracks in made]), return_counts=True)[1]
    assert found["tracks"] == len(lifetimes)
    assert [found["lifetime_frames"][key] for key in ("median", "mean", "max")] == pytest.approx(
        [np.median(lifetimes), lifetimes.mean(), lifetimes.max()]
    )
    assert found["tracks_per_frame"]["mean"] == pytest.approx(np.mean(list(map(len, made))))
    assert 40 < found["inliers"]["median"] <= 60
    assert found["epipolar_px"]["median"] < 0.01  # the synthetic right points lie on their lines
    assert (found["ate_m"], found["reasons"], found["warnings"]) == (None, [], [])


def test_the_share_with_a_depth(made, tmp_path, figures):
    folder = write_run(tmp_path / "run", [made[0], without_depth(made[1])])
    assert figures(folder)["depth_share"] == pytest.approx(len(made[0]) / (len(made[0]) + len(made[1])))


def test_a_miscalibrated_rig_shows_in_the_residuals(made, tmp_path, figures):
    turns = {"good": [0, 0, 0], "yawed": [0, 0.4, 0], "pitched": [0.1, 0, 0]}
    folders = [
        write_run(tmp_path / name, [with_turned_right_camera(tracks, turn) for tracks in made[:20]])
        for name, turn in turns.items()
    ]
    good, yawed, pitched = figures(*folders)["runs"]
    assert good["states"] == yawed["states"] == pitched["states"]
    assert good["reprojection_px"]["median"] < 0.5
    assert yawed["reprojection_px"]["median"] > 3 * good["reprojection_px"]["median"]
    assert pitched["epipolar_px"]["median"] == pytest.approx(FOCAL * np.radians(0.1), rel=0.15)


def test_states_and_reasons_have_their_times(lost, figures, capsys):
    found = figures(lost)
    assert found["states"]["lost"] == {"frames": 5, "seconds": 0.5}
    assert found["states"]["tracking"] == {"frames": 25, "seconds": 2.5}
    assert found["reasons"][0]["reason"] == Reason.FEW_TRACKS.value
    assert found["reasons"][0]["intervals"] == [
        {"first_frame": 12, "last_frame": 15, "start_s": 1.2, "end_s": 1.6}
    ]
    assert f"{Reason.FEW_TRACKS.value}: 1.20 to 1.60 s (frames 12 to 15)" in capsys.readouterr().out


def test_reasons_that_differ_in_a_number_are_one(lost, tmp_path, figures):
    folder = copy_of(lost, tmp_path / "run")
    texts = {2: "moved by 0.25 m", 3: "moved by 1.50 m", 7: "moved by 3.00 m"}
    edit_table(
        folder / "odometry.csv",
        lambda rows: [row | {"reason": texts.get(n, "")} for n, row in enumerate(rows)],
    )
    (reason,) = figures(folder)["reasons"]
    assert (reason["reason"], reason["frames"], len(reason["intervals"])) == ("moved by 0.25 m", 3, 2)


def test_a_run_without_a_pose_gets_its_figures(made, tmp_path, figures):
    folder = write_run(tmp_path / "run", list(map(without_depth, made[:5])))
    found = figures(
        folder, "--truth", write_tum(tmp_path / "truth", walk), "--report", tmp_path / "report.html"
    )
    assert (found["ate_m"], found["inliers"], found["states"]["lost"]["frames"]) == (None, None, 5)
    assert "there is no ATE" in found["warnings"][0]


def test_a_run_without_odometry_beside_a_robots_own_file(lost, tmp_path, figures, refusal):
    folder = copy_of(lost, tmp_path / "run", without=["trajectory.txt"], options={})
    (folder / "odometry.csv").write_text("time,left_wheel,right_wheel\n0,1,2\n")
    found = figures(folder)
    assert (found["frames"], found["seconds"], found["states"]) == (30, 3, None)
    truth = write_tum(tmp_path / "truth", drive)
    assert "--odometry" in refusal("evaluate", folder, "--truth", truth)
    assert [run["ate_m"] is None for run in figures(folder, lost, "--truth", truth)["runs"]] == [True, False]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_results_of_a_release(release, tmp_path, figures):
    (tmp_path / "truth").write_text("".join(f"1 0 0 {0.04 * frame} 0 1 0 0 0 0 1 0\n" for frame in range(3)))
    found = figures(RELEASES / release, "--truth", tmp_path / "truth")
    assert (found["name"], found["frames"], found["states"]["tracking"]["frames"]) == (release, 3, 3)
    assert found["ate_m"] < 1e-3
    assert found["reprojection_px"]["median"] < 0.1


def test_the_trajectory_and_the_tracks_alone_give_the_same_figures(lost, tmp_path, figures):
    bare = copy_of(lost, tmp_path / "bare", without=["odometry.csv", "summary.json"])
    whole, found = figures(lost, bare, "--truth", write_tum(tmp_path / "truth", drive))["runs"]
    assert (found["ate_m"], found["states"]) == (whole["ate_m"], whole["states"])
    assert found["reprojection_px"] == pytest.approx(whole["reprojection_px"], rel=1e-3)


def test_what_track_writes(tracked, tmp_path, figures):
    found = figures(tracked)
    assert (found["frames"], found["model"], found["backend"], found["reasons"]) == (4, "builtin", "cpu", [])
    assert 0 < found["epipolar_px"]["median"] < 0.3
    assert 0 < found["reprojection_px"]["median"] < 0.5


def test_a_run_that_was_killed_in_a_line(lost, tmp_path, figures, capsys):
    folder = copy_of(lost, tmp_path / "run", complete=False, frames=1)
    (folder / "odometry.csv").write_bytes((lost / "odometry.csv").read_bytes()[:-5])
    found = figures(folder)
    assert (found["frames"], found["complete"]) == (29, False)
    assert "cut short in its last line" in capsys.readouterr().err


def test_tracks_that_have_gone_missing_are_named(lost, tmp_path, figures):
    folder = copy_of(lost, tmp_path / "run")
    edit_table(folder / "tracks.csv", lambda rows: [row for row in rows if int(row["frame"]) < 27])
    assert figures(folder)["warnings"] == ["tracks.csv lacks 3 frame(s) that were tracked"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("tracks.csv", "frame,stamp", "frame,time", "no column stamp"),
        ("tracks.csv", "\n3,", "\n3,3,", "17 cells, not 16"),
        ("tracks.csv", "\n3,", "\n1,", "should count up"),
        ("tracks.csv", ".300000000,", ".310000000,", "not of one run"),
        ("odometry.csv", "tracking", "flying", "its state"),
        ("odometry.csv", "1.000000000,", "nan,", "unit quaternion"),
        ("odometry.csv", "0.000000000,", "zero,", "should hold numbers"),
        ("summary.json", "}", "", "summary.json is damaged"),
        ("summary.json", '"stride": 1', '"stride": 0', "out of range"),
        ("summary.json", '"fx"', '"f"', "in its cameras"),
    ],
)
def test_damaged_results_get_one_message(name, old, new, message, lost, tmp_path, refusal):
    path = copy_of(lost, tmp_path / "run") / name
    path.write_text(path.read_text().replace(old, new))
    assert message in refusal("evaluate", path.parent)


def test_paths_that_cannot_be_meant(lost, tmp_path, refusal):
    assert "does not exist" in refusal("evaluate", tmp_path / "missing")
    assert f"such as {lost}" in refusal("evaluate", lost.parent)
    assert "is an input" in refusal("evaluate", lost, "--json", lost / "summary.json")
    assert "is an input" in refusal("evaluate", lost, "--truth", tmp_path / "a", "--report", tmp_path / "a")
    assert "is a folder" in refusal("evaluate", lost, "--report", tmp_path)

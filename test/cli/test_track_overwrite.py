"""`--overwrite` removes every result of an earlier run, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import cv2
import pytest

from featmatch_ros.cli.main import main
from support import sample

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast", "--max-keypoints", "96"]
EXPORTS = ["--odometry", "--kitti", "--colmap", "--rosbag"]
NEW = {"tracks.csv", "summary.json"}
RELEASES = Path(__file__).parents[1] / "release"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return sample.write_recording(tmp_path_factory.mktemp("in"))


@pytest.fixture(scope="module")
def everything(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    pictures = ["--plot", str(folder / "last.png"), "--video", str(folder / "v.mkv")]
    assert main(["track", str(recording), "--out", str(folder), *EXPORTS, *pictures, *FAST]) == 0
    return folder


@pytest.fixture
def out(everything, tmp_path):
    return Path(shutil.copytree(everything, tmp_path / "out"))


@pytest.fixture
def track(recording):
    return lambda out, *flags: main(
        ["track", str(recording), "--out", str(out), "--stride", "3", *map(str, flags), *FAST]
    )


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def test_nothing_of_the_earlier_run_is_left(out, track):
    pytest.importorskip("pycolmap").Reconstruction(out / "colmap").write_binary(out / "colmap")
    assert track(out, "--overwrite") == 0
    assert {path.name for path in out.iterdir()} == NEW


def test_the_users_files_among_ours_stay(out, track):
    picture = cv2.imencode(".png", sample.stereo_pair(0)[0])[1].tobytes()
    mine = dict.fromkeys(["last.png", "colmap/images/000777.png"], picture)
    mine |= dict.fromkeys(["odometry.csv", "tracks_bag/notes.txt", "colmap/database.db"], b"mine")
    write(out, mine)
    assert track(out, "--overwrite") == 0
    assert {name: data for name, data in contents(out).items() if name not in NEW} == mine


@pytest.mark.parametrize(
    "name", ["poses_kitti.txt", "trajectory.txt", "odometry.csv", "colmap", "tracks_bag"]
)
def test_one_stale_result_stops_a_run_without_the_flag(out, tmp_path, track, capsys, name):
    (other := tmp_path / "other").mkdir()
    (out / name).rename(other / name)
    before = contents(other)
    assert track(other) == 2
    assert "replace it with --overwrite" in capsys.readouterr().err
    assert contents(other) == before


def test_what_merely_has_one_of_our_names_is_never_touched(tmp_path, track, room_bag, capsys):
    exports = {
        "trajectory.txt": b"# stamp x y z qx qy qz qw\n1.5 0 0 0 0 0 0 1\n",
        "odometry.csv": b"t,left_wheel,right_wheel\n",
        "poses_kitti.txt": b"1.000000e+00 " * 12,
        "poses_kitti_frames.txt": b"0\n",
        "colmap/images.txt": b"# Image list with two lines of data per image:\n",
        "colmap/images/000000.png": b"mine",
        "tracks_bag/tracks_bag.db3": next(room_bag.glob("*.db3")).read_bytes(),
    }
    for index, (name, data) in enumerate({**exports, "tracks.csv": b"a,b\n", "summary.json": b"{}"}.items()):
        write(tmp_path / str(index), {name: data})
        assert track(tmp_path / str(index), "--overwrite", *EXPORTS) == 2
        assert "is not a result of featmatch track" in capsys.readouterr().err
        assert contents(tmp_path / str(index)) == {name: data}
    write(tmp_path / "all", exports)
    for flags in ([], ["--overwrite"]):
        assert track(tmp_path / "all", *flags) == 0
        assert {name: data for name, data in contents(tmp_path / "all").items() if name not in NEW} == exports


def test_nothing_outside_the_folder_is_removed(out, tmp_path, track):
    (other := tmp_path / "other").mkdir()
    for name in ("colmap", "tracks_bag", "odometry.csv"):
        (other / name).symlink_to(out / name)
    summary = json.loads((out / "summary.json").read_text())
    summary["named_files"] = {"../out/last.png": None, str(out / "v.mkv"): None}
    (other / "summary.json").write_text(json.dumps(summary))
    before = contents(out)
    assert track(other, "--overwrite") == 0
    assert contents(out) == before


@pytest.mark.parametrize("name", ["v.mkv", "colmap/images"])
def test_a_result_that_is_the_input_stays(out, capsys, name):
    before = contents(out)
    assert main(["track", str(out / name), "--out", str(out), "--overwrite", *FAST]) == 2
    assert "the input" in capsys.readouterr().err
    assert contents(out) == before


def test_the_folder_of_release_0_1_0(tmp_path, track):
    for name in ("tracks.csv", "trajectory.txt"):
        shutil.copy(RELEASES / "0.1.0" / name, tmp_path)
    assert track(tmp_path) == 2
    assert track(tmp_path, "--overwrite") == 0
    assert set(contents(tmp_path)) == NEW


def test_the_folder_of_release_0_2_0(out, track):
    """Its summary has the plot's bare name, and its exports may be of any run before."""
    summary = json.loads((out / "summary.json").read_text())
    summary = {key: summary[key] for key in list(summary)[:7]}
    summary["options"] = {"odometry": True, "plot": "last.png", "video": "v.mkv"}
    (out / "summary.json").write_text(json.dumps(summary))
    (out / "odometry.csv").write_text("stamp,state,x,y,z,qx,qy,qz,qw,position_sigma,rotation_sigma,inliers\n")
    for name in ("tracks.csv", "trajectory.txt"):
        shutil.copy(RELEASES / "0.2.0" / name, out)
    (out / "poses_kitti_frames.txt").unlink()
    (out / "tracks_bag/metadata.yaml").unlink()  # as a killed run left it
    os.utime(out / "last.png")
    os.utime(out / "v.mkv", (0, 0))  # so the run's video was another, in another folder
    assert track(out, "--overwrite") == 0
    assert {path.name for path in out.iterdir()} == {*NEW, "v.mkv"}

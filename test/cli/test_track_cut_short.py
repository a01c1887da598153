"""What a real process leaves of its exports when it is killed, or when its disk fills up."""

import csv
import json
import resource
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from featmatch_ros.cli.main import main
from featmatch_ros.places.map import Map
from support import sample

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast"]
FLAGS = ["--odometry", "--kitti", "--colmap", "--rosbag", *FAST]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A camera that slides to and fro, for longer than any test lets it."""
    folder = sample.write_recording(tmp_path_factory.mktemp("long"))
    for side in folder.glob("image_?"):
        for frame in range(sample.FRAMES, 1000):
            (side / f"{frame:06d}.png").symlink_to(f"{(0, 1, 2, 1)[frame % 4]:06d}.png")
    (folder / "times.txt").write_text("".join(f"{1 + frame / 10:.1f}\n" for frame in range(1000)))
    return folder


def command(recording, out):
    return [sys.executable, "-m", "featmatch_ros.cli", "track", recording, "--out", out, *FLAGS]


def frames_done(out):
    if not (out / "odometry.csv").exists():
        return 0
    with (out / "odometry.csv").open() as file:
        return len(list(csv.DictReader(file)))


def check_exports(out):
    """Each is readable, and has nearly all the frames of the tables."""
    frames = frames_done(out)
    assert frames >= 10
    with AnyReader([out / "tracks_bag"]) as bag:
        messages = [(topic.topic, bag.deserialize(data, topic.msgtype)) for topic, _, data in bag.messages()]
        assert len(messages) == bag.message_count
        assert len({topic.msgcount for topic in bag.connections}) == 1
    assert 0.5 * frames <= sum(topic == "/tracks" for topic, _ in messages) <= frames

    summary = json.loads((out / "summary.json").read_text())
    assert not summary["complete"]
    assert 0.8 * (frames - 1) <= summary["frames"] <= frames
    assert len(np.loadtxt(out / "poses_kitti.txt")) >= frames - 1

    images = (out / "colmap/images.txt").read_text().splitlines()[::2]
    assert 0.8 * (frames - 1) <= len(images) <= frames
    assert all(cv2.imread(str(out / "colmap/images" / line.split()[-1])) is not None for line in images)
    model = pytest.importorskip("pycolmap").Reconstruction(out / "colmap")
    assert (model.num_reg_images(), model.num_points3D() > 50) == (len(images), True)


def test_a_killed_run_leaves_readable_exports_which_the_next_one_removes(recording, tmp_path):
    with subprocess.Popen([*command(recording, tmp_path), "--plot", tmp_path / "last.png"]) as process:
        while process.poll() is None and frames_done(tmp_path) < 16:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -9
    assert cv2.imread(str(tmp_path / "last.png")) is not None
    shutil.copytree(tmp_path, again := tmp_path / "again")
    assert main(["track", str(recording), "--out", str(again), "--stride", "1000", "--overwrite", *FAST]) == 0
    assert {path.name for path in again.iterdir()} == {"tracks.csv", "summary.json"}
    check_exports(tmp_path)


def test_a_limit_on_file_sizes_leaves_readable_exports(recording, tmp_path):
    ended = subprocess.run(
        command(recording, tmp_path),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (ended.returncode, "cannot write" in ended.stderr) == (2, True)
    assert {path.name for path in tmp_path.glob("tracks_bag/*")} == {"metadata.yaml", "tracks_bag.db3"}
    check_exports(tmp_path)


def test_a_full_disk_leaves_readable_exports(recording, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c"]
    script = "mount -t tmpfs -o size=2500k none disk"
    if not shutil.which("unshare") or subprocess.run([*mount, script], cwd=tmp_path, check=False).returncode:
        pytest.skip("this user cannot mount a small disk")
    script += ' && { "$@"; status=$?; cp -r disk out; exit $status; }'
    words = [*mount, script, "sh", *command(recording, disk)]
    ended = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ended.returncode, "cannot write" in ended.stderr) == (2, True), ended.stderr
    assert not list(tmp_path.rglob("*.partial"))
    out = tmp_path / "out"
    assert json.loads((out / "summary.json").read_text())["frames"] >= frames_done(out) - 1
    check_exports(out)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_in_the_middle_of_mapping_saves_a_whole_map(
    recording, tmp_path, monkeypatch, number, status
):
    add = Map.add

    def interrupted_add(*arguments):  # by now the graph has a node, and the node no place
        signal.raise_signal(number)
        return add(*arguments)

    words = ["track", str(recording), "--odometry", "--places", str(tmp_path / "map.npz"), *FAST]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with monkeypatch.context() as patch:
        patch.setattr(Map, "add", interrupted_add)
        ended = main([*words, "--out", str(tmp_path / "first")])
    signal.signal(signal.SIGINT, handler)
    assert ended == status
    assert main([*words, "--out", str(tmp_path / "second"), "--stride", "401", "--fixed-map"]) == 0
    assert json.loads((tmp_path / "second/summary.json").read_text())["map"]["relocalised"] == 1


def test_a_map_that_could_not_be_saved_is_refused_before_the_work(recording, tmp_path, capsys):
    places = recording / "times.txt/map.npz"
    assert main(["track", str(recording), "--out", str(tmp_path), "--places", str(places), *FLAGS]) == 2
    assert "cannot write" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

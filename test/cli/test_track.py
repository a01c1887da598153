import csv
import hashlib
import json
import re
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from featmatch_ros import Camera, Odometry, __version__, read_calibration
from featmatch_ros.cli.main import main
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import CAMERA_FROM_IMU, PERIOD_NS, START_NS, true_pose
from featmatch_ros.evaluation.figures import evaluate
from featmatch_ros.evaluation.sample_frames import sample_frames
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.models.zoo import BUILTIN
from support import hazards, sample
from support.calibrations import ROS_YAML, euroc
from support.images import room

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast"]


def rows(folder, name="tracks.csv"):
    with (folder / name).open() as file:
        return list(csv.DictReader(file))


def is_whole(folder):
    return (folder / "tracks.csv").read_text().endswith("\n") and all(
        None not in row.values() for row in rows(folder)
    )


@pytest.fixture
def images(tmp_path):
    (tmp_path / "in").mkdir()
    for n in range(300):
        cv2.imwrite(str(tmp_path / f"in/{n}.bmp"), room(160, 120))
    return tmp_path / "in"


def start(images, out, *flags, **options):
    command = [sys.executable, "-m", "featmatch_ros.cli", "track", images, "--out", out, *flags, *FAST]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def test_a_stereo_bag_gives_tracks_a_trajectory_and_pictures(room_bag, tmp_path):
    pictures = ["--plot", str(tmp_path / "last.png"), "--video", str(tmp_path / "v.mp4")]
    assert (
        main(
            ["track", str(room_bag), "--out", str(tmp_path), "--odometry", "--stride", "2", *pictures, *FAST]
        )
        == 0
    )
    found = rows(tmp_path)
    assert list(found[0])[:6] == ["frame", "stamp", "camera", "id", "x", "y"]
    assert {row["frame"] for row in found} == set("012345")
    left, right = ({(row["frame"], row["id"]) for row in found if row["camera"] == camera} for camera in "01")
    assert len(right) > 600
    assert right < left
    trajectory = np.loadtxt(tmp_path / "trajectory.txt")
    assert trajectory.shape == (6, 8)
    assert np.allclose(
        trajectory[-1, :4],
        (START_NS / 1e9 + 0.5, *true_pose(START_NS + 10 * PERIOD_NS)[:3, 3]),
        rtol=0,
        atol=0.03,
    )
    assert cv2.imread(str(tmp_path / "last.png")).shape == (240, 320, 3)
    assert len(list(open_recording(tmp_path / "v.mp4").frames())) == 6

    poses = rows(tmp_path, "odometry.csv")
    assert [row["state"] for row in poses] == ["tracking"] * 6
    assert [float(row["z"]) for row in poses] == trajectory[:, 3].tolist()
    step = np.linalg.inv(true_pose(START_NS + 8 * PERIOD_NS)) @ true_pose(START_NS + 10 * PERIOD_NS)
    velocity = [float(poses[-1][name]) for name in ("vx", "vy", "vz")]
    assert velocity == pytest.approx(step[:3, 3] / (2 * PERIOD_NS / 1e9), abs=0.1)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["frames"], summary["states"]["tracking"], summary["complete"]) == (6, 6, True)
    assert summary["tracks"] == len({row["id"] for row in found})
    assert 0 < summary["time_per_frame"]["p50_ms"] <= summary["time_per_frame"]["max_ms"]
    assert summary["warnings"] == []


@pytest.mark.parametrize(("flags", "spans"), [([], [0.25, 0.25]), (["--no-imu"], [])])
def test_the_odometry_gets_its_options_and_the_imu_between_strided_frames(
    room_bag, tmp_path, monkeypatch, flags, spans
):
    seen = []
    monkeypatch.setattr(Odometry, "update", lambda odometry, heads, *_: seen.append((odometry, heads[0].imu)))
    options = ["--odometry", "--planar", "--max-coast", "0", "--covariance-scale", "4", "--stride", "5"]
    assert main(["track", str(room_bag), "--out", str(tmp_path), *options, *flags, *FAST]) == 2  # no pose
    odometry = seen[0][0]
    assert (odometry.planar, odometry.max_coast, odometry.covariance_scale) == (True, 0, 4)
    samples = [imu for _, imu in seen if imu]
    assert [np.ptp(imu.times) for imu in samples] == pytest.approx(spans)
    assert all(np.diff(imu.times).max() < 0.0051 for imu in samples)


def test_an_accelerometer_in_g_is_converted(room_bag, tmp_path):
    samples = open_recording(room_bag, stereo=True).imu.samples()
    lines = [" ".join(map(str, [stamp, *gyro, *np.divide(accel, 9.81)])) for stamp, gyro, accel in samples]
    (tmp_path / "imu.txt").write_text("\n".join(lines))
    words = ["track", str(room_bag), "--out", str(tmp_path), "--imu", str(tmp_path / "imu.txt")]
    for index, camera in enumerate(scene.stereo_rig(320, 240)):
        file = tmp_path / f"cam{index}/sensor.yaml"
        file.parent.mkdir()
        file.write_text(euroc(replace(camera, pose=np.linalg.inv(CAMERA_FROM_IMU) @ camera.pose)))
        words += ["--calibration", str(file)]
    (tmp_path / "imu0").mkdir()
    assert main([*words, "--odometry", *FAST]) == 0
    warnings = json.loads((tmp_path / "summary.json").read_text())["warnings"]
    assert sum("taken to be in g" in warning for warning in warnings) == 1
    assert not any("set aside" in warning for warning in warnings)


def test_the_map_has_where_the_camera_was_carried_to_and_locates_a_later_run(tmp_path):
    shots = hazards.carried()[:-3]
    for side, camera in enumerate(hazards.CAMERAS):
        folder = tmp_path / f"mav0/cam{side}"
        (folder / "data").mkdir(parents=True)
        (folder / "sensor.yaml").write_text(euroc(camera))
        names = [round(shot.stamp * 1e9) for shot in shots]
        (folder / "data.csv").write_text("".join(f"{name},{name}.png\n" for name in names))
        for name, shot in zip(names, shots, strict=True):
            cv2.imwrite(str(folder / f"data/{name}.png"), (shot.left, shot.right)[side])
    words = [
        "track",
        str(tmp_path),
        "--out",
        str(tmp_path / "out"),
        "--places",
        str(tmp_path / "map.npz"),
        *FAST,
    ]
    assert main(words) == 2
    assert main([*words, "--odometry"]) == 0
    in_odom, in_map = (
        np.loadtxt(tmp_path / "out" / name) for name in ("trajectory.txt", "map_trajectory.txt")
    )
    assert np.array_equal(in_odom[:, 0], in_map[:, 0])
    assert np.allclose(in_map[-1, 1:4], shots[-1].pose[:3, 3], atol=0.05)
    assert not np.allclose(in_odom[-1, 1:4], shots[-1].pose[:3, 3], atol=0.5)
    assert json.loads((tmp_path / "out/summary.json").read_text())["map"]["relocalised"] == 1

    for side in range(2):  # a later run that begins where the first has ended
        (tmp_path / f"mav0/cam{side}/data.csv").write_text("".join(f"{n},{n}.png\n" for n in names[-2:]))
    saved = (tmp_path / "map.npz").read_bytes()
    assert main([*words, "--odometry", "--overwrite", "--fixed-map"]) == 0
    assert np.allclose(
        np.loadtxt(tmp_path / "out/map_trajectory.txt")[:, 1:4], shots[-1].pose[:3, 3], atol=0.05
    )
    assert (tmp_path / "map.npz").read_bytes() == saved
    (tmp_path / "map.npz").write_bytes(saved[:-99])
    assert main([*words, "--odometry", "--overwrite"]) == 2
    assert (tmp_path / "map.npz").read_bytes() == saved[:-99]
    assert (tmp_path / "out/map_trajectory.txt").exists()


def test_every_camera_of_a_rig_is_tracked_and_judged(tmp_path):
    front = scene.stereo_rig(320, 240)
    side = [replace(camera, pose=rigid(np.array([0, 1.2, 0]), np.zeros(3)) @ camera.pose) for camera in front]
    for index, camera in enumerate([*front, *side]):
        folder = tmp_path / f"mav0/cam{index}"
        (folder / "data").mkdir(parents=True)
        (folder / "sensor.yaml").write_text(euroc(camera))
        for n in range(4):
            image, _ = scene.render(camera, scene.walk(n / 20))
            cv2.imwrite(str(folder / f"data/{START_NS + n * PERIOD_NS}.png"), image)
    (tmp_path / f"mav0/cam0/data/{START_NS + 2 * PERIOD_NS}.png").write_text("damaged")
    out = tmp_path / "out"
    words = ["track", str(tmp_path), "--odometry", "--rosbag", "--plot", str(out / "a.png"), *FAST]
    assert main([*words, "--out", str(out)]) == 0
    found = rows(out)
    cameras = [sorted({row["camera"] for row in found if row["frame"] == frame}) for frame in "0123"]
    assert ["".join(each) for each in cameras] == ["0123", "0123", "23", "0123"]
    summary = json.loads((out / "summary.json").read_text())
    assert (len(summary["cameras"]), summary["heads"]) == (4, [[0, 1], [2, 3]])
    assert summary["tracks"] == len({(int(row["camera"]) // 2, row["id"]) for row in found})
    assert len(rows(out, "odometry.csv")) == summary["states"]["tracking"] == 4
    positions = np.array([scene.walk(n / 20)[:3, 3] for n in range(4)])
    assert np.loadtxt(out / "trajectory.txt")[:, 1:4] == pytest.approx(positions, abs=0.01)
    assert list(summary["measured_calibration"]) == ["cam1", "cam3"]
    assert len(read_calibration(out / "measured_calibration.yaml")) == 4

    evaluation = evaluate(out, "rig")
    counts = Counter(int(row["frame"]) for row in found if row["camera"] == "0")
    assert evaluation.tracks.counts.tolist() == [counts[frame] for frame in range(4)]
    assert np.median(evaluation.tracks.epipolar.values) < 0.3
    assert [sample.frame for sample in sample_frames(evaluation)] == [1, 3]


def test_a_run_without_any_pose_names_the_cause(tmp_path, capsys):
    for name in ("1", "2"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), room())
        cv2.imwrite(str(tmp_path / f"{name}.depth.png"), np.zeros((240, 320), np.uint16))
    (tmp_path / "camera.yaml").write_text(ROS_YAML)
    out = tmp_path / "out"
    assert (
        main(["track", str(tmp_path), "--depth", str(tmp_path), "--odometry", "--out", str(out), *FAST]) == 2
    )
    assert [(row["state"], row["x"]) for row in rows(out, "odometry.csv")] == [("lost", "")] * 2
    assert all("no track has a depth, and" in row["reason"] for row in rows(out, "odometry.csv"))
    first, *_, last = json.loads((out / "summary.json").read_text())["warnings"]
    assert "30 Hz" in first
    assert re.search("no frame got a pose: .*depth", last)
    assert last in capsys.readouterr().err


def test_the_origin_alone_is_no_pose(tmp_path, capsys):
    recording = sample.write_recording(tmp_path / "in")
    for path in recording.glob("image_?/00000[12].png"):
        cv2.imwrite(str(path), np.zeros((sample.HEIGHT, sample.WIDTH), np.uint8))
    words = ["track", str(recording), "--odometry", *FAST]
    assert main([*words, "--out", str(tmp_path / "out")]) == 2
    assert re.search("error: no frame got a pose, apart from the origin: .*dark", capsys.readouterr().err)
    assert [row["state"] for row in rows(tmp_path / "out", "odometry.csv")] == ["tracking", "lost", "lost"]
    assert main([*words, "--out", str(tmp_path / "one"), "--stride", "3"]) == 0


def test_without_times_nothing_per_second_is_written(tmp_path, capsys):
    recording = sample.write_recording(tmp_path / "in")
    (recording / "times.txt").unlink()
    found = {}
    for name, flags in (("unknown", []), ("given", ["--fps", "10"])):
        out = tmp_path / name
        assert (
            main(["track", str(recording), "--out", str(out), "--odometry", "--rosbag", *flags, *FAST]) == 0
        )
        assert ("--fps" in capsys.readouterr().err) == (not flags)
        assert json.loads((out / "summary.json").read_text())["nominal_stamps"] == (not flags)
        with AnyReader([out / "tracks_bag"]) as bag:
            *_, (topic, _, data) = bag.messages([each for each in bag.connections if each.topic == "/tracks"])
            found[name] = rows(out), rows(out, "odometry.csv")[-1], bag.deserialize(data, topic.msgtype)
    velocities = "vx", "vy", "undistorted_vx", "undistorted_vy"

    tracks, pose, message = found["unknown"]
    assert {row[name] for row in tracks for name in velocities} == {""}
    assert all(row["undistorted_x"] and row["image"] for row in tracks)
    assert {pose[name] for name in ("vx", "vy", "vz", "wx", "wy", "wz")} == {""}
    assert float(pose["x"]) == pytest.approx(0.08, abs=0.005)
    assert not np.any([getattr(message, side + name) for side in ("", "right_") for name in velocities])
    assert message.x.all()

    tracks, pose, message = found["given"]
    assert np.median([float(row["vx"]) for row in tracks if row["age"] == "2"]) == pytest.approx(-40, abs=1)
    assert np.median(message.vx) == pytest.approx(-40, abs=1)
    assert float(pose["vx"]) == pytest.approx(0.4, abs=0.03)


def test_results_say_what_made_them(tmp_path):
    recording = sample.write_recording(tmp_path / "in")
    picture = str(recording / "image_0/000000.png")
    for words in (
        ["track", str(recording), "--stereo", "--out", str(tmp_path)],
        ["match", picture, picture, "--json", str(tmp_path / "match.json")],
        ["bench", str(recording), "--frames", "1", "--json", str(tmp_path / "bench.json")],
    ):
        assert main([*words, "--backend", "cpu", "--preset", "fast"]) == 0
    weights = {
        role: "builtin:" + hashlib.sha256((BUILTIN / f"{role}.safetensors").read_bytes()).hexdigest()[:12]
        for role in ("extractor", "matcher")
    }
    expected = {"version": __version__, "model": "builtin", "backend": "cpu", "weights": weights}
    for name in ("match", "bench", "summary"):
        content = json.loads((tmp_path / f"{name}.json").read_text())
        assert {key: content[key] for key in expected} == expected
    left, right = (Camera(**camera) for camera in content["cameras"])
    assert (left.width, left.height, left.fx, left.fy, left.cx, left.cy) == (256, 192, 200, 200, 128, 96)
    assert (np.linalg.inv(left.pose) @ right.pose)[:3, 3] == pytest.approx([0.12, 0, 0])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_progress_bar_goes_only_to_a_terminal(tmp_path, monkeypatch, capsys, is_terminal):
    cv2.imwrite(str(tmp_path / "a.png"), room(160, 120))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert main(["track", str(tmp_path), "--out", str(tmp_path), *FAST]) == 0
    assert ("100%" in capsys.readouterr().err) == is_terminal


def test_a_rerun_recording_holds_images_tracks_points_and_the_path(room_bag, tmp_path):
    pytest.importorskip("rerun")
    words = [
        "track",
        str(room_bag),
        "--out",
        str(tmp_path),
        "--odometry",
        "--stride",
        "4",
        "--rerun",
        str(tmp_path / "r.rrd"),
    ]
    assert main([*words, "--relocalise", *FAST]) == 0
    printed = subprocess.run(
        [sys.executable, "-m", "rerun", "rrd", "print", tmp_path / "r.rrd"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert all(
        name in printed.stdout
        for name in ("world/camera/image/tracks", "world/camera/points", "world/trajectory", "odometry/state")
    )
    assert "map/path" in printed.stdout


def test_earlier_results_stay_unless_asked_and_a_rerun_gives_the_same_file(images, tmp_path, capsys):
    words = ["track", str(images), "--out", str(tmp_path), "--stride", "100", *FAST]
    assert main(words) == 0
    assert "no calibration" in capsys.readouterr().err
    first = (tmp_path / "tracks.csv").read_bytes()
    assert main([*words, "--max-tracks", "5"]) == 2
    assert "--overwrite" in capsys.readouterr().err

    (tmp_path / "c.yaml").write_text(ROS_YAML)
    assert main([*words, "--overwrite", "--calibration", str(tmp_path / "c.yaml")]) == 2
    assert "320x240 images, but the image is 160x120" in capsys.readouterr().err
    assert (tmp_path / "tracks.csv").read_bytes() == first
    assert main([*words, "--overwrite"]) == 0
    assert (tmp_path / "tracks.csv").read_bytes() == first


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_an_interrupted_run_leaves_valid_results(images, tmp_path, number, status):
    # A shell starts its background jobs, and so perhaps these tests, with SIGINT ignored.
    video = tmp_path / "v.mp4"
    with start(
        images, tmp_path, "--video", video, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not (
            (tmp_path / "tracks.csv").exists() and len(rows(tmp_path)) > 300
        ):
            time.sleep(0.02)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert is_whole(tmp_path)
    if number != signal.SIGKILL:
        summary = json.loads((tmp_path / "summary.json").read_text())
        assert not summary["complete"]
        assert len(list(open_recording(video).frames())) >= summary["frames"] > 0


def test_a_full_disk_leaves_valid_results(images, tmp_path):
    with start(
        images, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30000, 30000))
    ) as process:
        assert "cannot write" in process.communicate()[1]
    assert process.returncode == 2
    assert rows(tmp_path)
    assert is_whole(tmp_path)

"""What `featmatch track --odometry` measures of the calibration, and one camera with an IMU."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from featmatch_ros import ImuCalibration, Odometry, compiled, read_calibration
from featmatch_ros.cli.main import main
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import CAMERA_FROM_IMU, START_NS
from featmatch_ros.evaluation.accuracy import PosePairs
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.writer import write_calibration
from featmatch_ros.odometry import build
from featmatch_ros.sensors.imu import LEAD
from support import sample
from support.recordings import camera_info, header, image, write_bag
from support.results import copy_of

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast"]
LEFT, RIGHT = scene.stereo_rig(320, 240)
PITCH = 0.3  # degrees


def track(recording, out, *flags):
    return main([str(word) for word in ("track", recording, "--out", out, "--odometry", *flags, *FAST)])


def summary_of(out):
    return json.loads((out / "summary.json").read_text())


def test_a_pitched_camera_is_measured_and_a_run_with_the_saved_file_finds_no_more(room_bag, tmp_path, capsys):
    turned = replace(RIGHT, pose=RIGHT.pose @ rigid(np.radians([PITCH, 0, 0]), np.zeros(3)))
    write_calibration(tmp_path / "wrong.yaml", Rig.of([LEFT, turned]))
    first, second = tmp_path / "first", tmp_path / "second"
    flags = "--no-imu", "--stride", "2", "--calibration"
    assert track(room_bag, first, *flags, tmp_path / "wrong.yaml") == 0
    (name, found), *others = summary_of(first)["measured_calibration"].items()
    assert (name, others) == ("cam1", [])
    assert found["degrees"][0] == pytest.approx(-PITCH, abs=0.03)
    assert 0 < found["degrees_sigma"][0] < 0.05 and found["milliseconds_sigma"] > 0
    pitch = f"{found['degrees'][0]:+.3f} ± {found['degrees_sigma'][0]:.3f}°"
    assert capsys.readouterr().err.count(f"cam1: pitch {pitch}") == 1

    assert main(["evaluate", str(first), "--report", str(tmp_path / "report.html")]) == 0
    assert f"cam1: pitch {pitch}" in capsys.readouterr().out
    assert f"<td>cam1</td><td>{pitch}</td>" in (tmp_path / "report.html").read_text()
    for index, entry in enumerate([None, {}, found | {"degrees": [1, 2]}, found | {"degrees": [None] * 3}]):
        damaged = copy_of(first, tmp_path / f"damaged{index}", measured_calibration={"cam1": entry})
        assert main(["evaluate", str(damaged)]) == 2
        assert "damaged in its measured_calibration" in capsys.readouterr().err

    saved = first / "measured_calibration.yaml"
    assert track(room_bag, second, *flags, saved) == 0
    assert summary_of(second)["measured_calibration"]["cam1"]["degrees"][0] == pytest.approx(0, abs=0.03)
    assert "corrected the calibration" not in capsys.readouterr().err

    assert track(room_bag, first, *flags, saved, "--overwrite") == 2
    assert "measured_calibration.yaml is the input" in capsys.readouterr().err
    assert (
        main(["track", str(room_bag), "--out", str(first), "--stereo", "--stride=20", "--overwrite", *FAST])
        == 0
    )
    assert not saved.exists()


def test_the_noises_reach_the_odometry_and_are_recorded(room_bag, tmp_path, monkeypatch, capsys):
    seen = []
    update = Odometry.update

    def watched(odometry, heads, *rest):
        seen.append((odometry.config, heads[0]))
        return update(odometry, heads, *rest)

    monkeypatch.setattr(Odometry, "update", watched)
    assert main(["track", str(room_bag), "--out", str(tmp_path), "--gyro-noise", "1"]) == 2
    assert "--gyro-noise needs --odometry" in capsys.readouterr().err
    noises = {"gyro_noise": 2e-3, "accel_noise": 0.03, "gyro_walk": 4e-4, "accel_walk": 5e-3}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in noises.items()]
    assert track(room_bag, tmp_path, "--stride", "4", "--depth-noise", "0.02", *flags) == 0

    config, tracks = seen[1]
    window = tracks.imu_window
    assert window.start_ns + 1e9 * window.duration >= tracks.stamp_ns + LEAD - 1e7
    assert config.depth_noise == 0.02
    for imu in (window.calibration, read_calibration(tmp_path / "measured_calibration.yaml")[0].imu):
        assert {name: getattr(imu, name) for name in noises} == noises
    summary = summary_of(tmp_path)
    assert summary["noises"] == noises
    assert list(summary["measured_calibration"]) == ["cam1", "imu"]
    assert summary["warnings"] == ["--depth-noise has no effect, for no depth camera is used"]


def brisk(seconds):
    return scene.walk(2 * seconds)


def write_one_camera(folder, path, frames):
    """A folder of images at 10 Hz with its calibration, and the flags for its IMU."""
    folder.mkdir()
    write_calibration(folder / "camchain.yaml", Rig.of([replace(LEFT, imu=ImuCalibration(CAMERA_FROM_IMU))]))
    for frame in range(frames):
        cv2.imwrite(str(folder / f"{START_NS + frame * 10**8}.png"), scene.render(LEFT, path(frame / 10))[0])
    readings = (np.hstack(scene.imu_reading(path, n / 100, CAMERA_FROM_IMU)) for n in range(10 * frames + 20))
    rows = (",".join(map(str, [START_NS + n * 10**7, *reading])) for n, reading in enumerate(readings))
    (folder / "imu.csv").write_text("\n".join(rows))
    return "--imu", folder / "imu.csv"


def test_one_camera_with_an_imu_gets_metric_poses_without_a_warning(tmp_path, capsys):
    flags = write_one_camera(tmp_path / "in", brisk, 30)
    assert track(tmp_path / "in", tmp_path / "out") == 2
    assert "or an IMU with its mounting" in capsys.readouterr().err
    assert track(tmp_path / "in", tmp_path / "out", *flags) == 0
    assert "no pose until the scale is known" in capsys.readouterr().err
    assert summary_of(tmp_path / "out")["warnings"] == []
    with (tmp_path / "out/odometry.csv").open() as file:
        rows = list(csv.DictReader(file))
    located = {frame: row for frame, row in enumerate(rows) if row["state"] == "tracking"}
    assert 0 not in located and len(located) >= 5
    poses = [rigid(np.eye(3), np.array([float(row[axis]) for axis in "xyz"])) for row in located.values()]
    assert PosePairs.of(poses, [brisk(frame / 10) for frame in located]).scale() == pytest.approx(1, abs=0.1)


def test_one_camera_that_stands_says_why_it_has_no_pose(tmp_path, capsys):
    flags = write_one_camera(tmp_path / "in", lambda seconds: brisk(seconds / 1000), 4)
    assert track(tmp_path / "in", tmp_path / "out", *flags) == 2
    assert "error: no frame got a pose: one camera needs a change of speed" in capsys.readouterr().err
    assert not (tmp_path / "out/measured_calibration.yaml").exists()


def test_the_user_is_told_that_the_odometry_compiles(tmp_path, monkeypatch, capsys):
    build.build_estimator()
    build.build_estimator.cache_clear()
    monkeypatch.setattr(compiled, "is_cached", lambda _: False)
    assert track(tmp_path / "missing", tmp_path / "out") == 2
    assert "compiling" not in capsys.readouterr().err
    assert track(sample.write_recording(tmp_path / "in"), tmp_path / "out") == 0
    assert "featmatch: compiling odometry." in capsys.readouterr().err


def test_a_lens_that_zooms_is_followed_into_the_poses_and_the_colmap_model(tmp_path):
    entries = []
    for n, zoom in enumerate([1, 1, 1.1, 1.15]):
        camera = replace(LEFT, fx=zoom * LEFT.fx, fy=zoom * LEFT.fy)
        grey, depth = scene.render(camera, scene.walk(n / 10))
        entries += [
            ("/camera_info", replace(camera_info(camera), header=header("camera", 100 * n))),
            ("/image", image(grey, milliseconds=100 * n)),
            ("/depth", image(depth.astype(np.float32), milliseconds=100 * n)),
        ]
    assert track(write_bag(tmp_path / "bag", entries), tmp_path / "out", "--colmap") == 0
    assert summary_of(tmp_path / "out")["warnings"] == []
    truth = np.linalg.inv(scene.walk(0)) @ scene.walk(0.3)
    assert np.loadtxt(tmp_path / "out/trajectory.txt")[-1, 1:4] == pytest.approx(truth[:3, 3], abs=0.015)
    focal_lengths = np.loadtxt(tmp_path / "out/colmap/cameras.txt", usecols=4)
    assert focal_lengths / LEFT.fx == pytest.approx([1, 1.1, 1.15])

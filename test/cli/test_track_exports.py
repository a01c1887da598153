"""What `track` writes for other programs, read back by those programs."""

import csv
import os

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from featmatch_ros import Odometry
from featmatch_ros.cli.main import main
from support.images import room

FAST = ["--model", "builtin", "--backend", "cpu", "--preset", "fast"]
EXPORTS = ["--odometry", "--kitti", "--colmap", "--rosbag"]


def rows(folder):
    with (folder / "tracks.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def out(room_bag, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    assert main(["track", str(room_bag), "--out", str(folder), "--stride", "3", *EXPORTS, *FAST]) == 0
    return folder


def test_evo_reads_the_same_poses_from_both_files(out):
    files = pytest.importorskip("evo.tools.file_interface")
    kitti = files.read_kitti_poses_file(out / "poses_kitti.txt")
    assert kitti.check()[0]
    assert kitti.path_length > 0.05
    assert np.allclose(
        kitti.poses_se3, files.read_tum_trajectory_file(out / "trajectory.txt").poses_se3, atol=1e-6
    )


def test_pycolmap_reads_a_consistent_model(out):
    model = pytest.importorskip("pycolmap").Reconstruction(out / "colmap")
    model.update_point_3d_errors()
    assert (model.num_reg_images(), model.num_points3D() > 100) == (4, True)
    assert model.compute_mean_reprojection_error() < 0.5
    assert cv2.imread(str(out / "colmap/images" / model.images[4].name)).shape == (240, 320, 3)


def test_a_lost_frame_is_left_out_of_kitti_and_colmap(room_bag, tmp_path, monkeypatch):
    update = Odometry.update
    answers = iter([True, False, True])
    monkeypatch.setattr(Odometry, "update", lambda *given: update(*given) if next(answers) else None)
    assert main(["track", str(room_bag), "--out", str(tmp_path), "--stride", "4", *EXPORTS, *FAST]) == 0
    positions = np.loadtxt(tmp_path / "poses_kitti.txt")[:, 3::4]
    assert positions == pytest.approx(np.loadtxt(tmp_path / "trajectory.txt")[:, 1:4], abs=1e-8)
    assert (tmp_path / "poses_kitti_frames.txt").read_text() == "0\n2\n"
    assert sorted(path.name for path in tmp_path.glob("colmap/images/*")) == ["000000.png", "000002.png"]


def test_ros_reads_the_messages_in_the_bag(out):
    serialization = pytest.importorskip("rclpy.serialization")
    from geometry_msgs.msg import PoseStamped

    from featmatch_ros import msg
    from featmatch_ros.ros.messages import tracks_of

    found = {}
    with AnyReader([out / "tracks_bag"]) as reader:
        for connection, _, data in reader.messages():
            kind = getattr(msg, connection.msgtype.rpartition("/")[2], PoseStamped)
            found.setdefault(connection.topic, []).append(
                serialization.deserialize_message(bytes(data), kind)
            )
    topics = "/tracks", "/features", "/matches", "/odom/status", "/camera_pose"
    assert {topic: len(messages) for topic, messages in found.items()} == dict.fromkeys(topics, 4)

    tracks = tracks_of(found["/tracks"][3])
    for camera, points in (("0", tracks.points), ("1", tracks.right.points[tracks.has_right])):
        table = [(row["x"], row["y"]) for row in rows(out) if (row["frame"], row["camera"]) == ("3", camera)]
        assert np.allclose(points, np.array(table, float), atol=1e-3)
    matches = found["/matches"][3]
    before, now = found["/features"][2:]
    assert matches.reference_stamp == before.header.stamp
    assert np.take(before.x, matches.index0).tolist() == list(matches.x0) != []
    assert 0 < np.abs(np.take(now.y, matches.index1) - matches.y1).max() < 4  # by their refinement

    odometry = Odometry()
    *_, pose = (odometry.update(tracks_of(message)) for message in found["/tracks"])
    position = found["/camera_pose"][3].pose.position
    assert np.allclose(pose.transform[:3, 3], (position.x, position.y, position.z), atol=0.02)


def test_an_image_in_a_bag_is_named_by_its_topic_and_index(out):
    names = {row["image"] for row in rows(out) if row["frame"] == "2"}
    assert names == {"/left/image_raw:6", "/right/image_raw:6"}


def test_the_names_of_picture_files_stay_text(tmp_path):
    cells = {
        "=1+1.png": "./=1+1.png",
        'a, "b"\n.png': 'a, "b"\n.png',
        "b é.png": "b é.png",
        os.fsdecode(b"c\xff.png"): "c\\xff.png",
    }
    for name in cells:
        (tmp_path / name).write_bytes(cv2.imencode(".png", room(160, 120))[1].tobytes())
    words = ["track", str(tmp_path), "--out", str(tmp_path / "out"), "--rosbag", "--overwrite", *FAST]
    assert main(words) == 0
    assert list(dict.fromkeys(row["image"] for row in rows(tmp_path / "out"))) == list(cells.values())
    assert main([*words, "--stride", "4"]) == 0
    with AnyReader([tmp_path / "out/tracks_bag"]) as reader:
        assert reader.message_count == 3


@pytest.mark.parametrize("flag", ["--kitti", "--colmap"])
def test_poses_need_the_odometry(room_bag, tmp_path, capsys, flag):
    assert main(["track", str(room_bag), "--out", str(tmp_path), flag]) == 2
    assert f"{flag} needs --odometry" in capsys.readouterr().err

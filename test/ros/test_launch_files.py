import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from ament_index_python import get_package_share_directory
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from tf2_ros import StaticTransformBroadcaster

from featmatch_ros import msg
from featmatch_ros.frontend.estimation.se3 import quaternion, rigid
from featmatch_ros.ros.messages import transform_message
from featmatch_ros.ros.odometry.node import BODY_FROM_OPTICAL
from support.nodes import FAST, send_calibration
from support.rigs import PINHOLE, image, pose, shot
from tools.probe import header


def test_the_demo_prints_its_summary_and_saves_a_picture(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "featmatch_ros.cli", "demo"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    assert "50 sent, 50 answered" in done.stdout
    assert float(re.search(r"accuracy +([\d.]+)%", done.stdout)[1]) > 95
    assert float(re.search(r"ending ([\d.]+) cm", done.stdout)[1]) < 3
    assert cv2.imread(str(tmp_path / "demo_output/demo.png")).shape == (400, 1280, 3)


def test_a_parameter_file_as_people_save_it_and_respawn(probe):
    text = (
        "%YAML:1.0\n/**:\n  ros__parameters:\n    max_keypoints: 64\n"
        "    match_threshold: 0\n    cameras: []\n    model: aliked\n"
    )
    (probe.folder / "p.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    probe.launch("matcher.launch.py", params_file=probe.folder / "p.yaml", respawn="true", **FAST)
    probe.listen(msg.Features, "features")
    assert len(probe.ask(image(0), answer="features").x) == 64
    os.kill(int(re.search(r"process started with pid \[(\d+)", probe.log)[1]), signal.SIGKILL)
    probe.until(lambda: probe.log.count("active on") == 2)
    assert probe.log.count("64 keypoints") == 2


def test_the_shipped_config_file_loads_and_launch_arguments_override_it(probe):
    shipped = Path(get_package_share_directory("featmatch_ros"), "config/matcher.yaml").read_text()
    (probe.folder / "p.yaml").write_text(shipped.replace("max_keypoints: 0", "max_keypoints: 99"))
    probe.launch("matcher.launch.py", params_file=probe.folder / "p.yaml", cameras="a,b", **FAST)
    probe.until(lambda: "active on" in probe.log, 30)
    assert f"/a/image, {probe.namespace}/b/image, with preset fast and 99 keypoints" in probe.log
    assert "WARN" not in probe.log.partition("active on")[0]


def test_the_demo_stops_when_the_node_cannot_start(tmp_path, room_bag):
    command = [sys.executable, "-m", "featmatch_ros.cli", "demo", room_bag, "--mask", "nope.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert "nope.png" in done.stderr


def test_stereo_launch_with_a_looping_player(probe, room_bag):
    probe.launch("stereo.launch.py", image="cam/left/image_raw", right_image="cam/right/image_raw", **FAST)
    tracks = probe.listen(msg.Tracks, "tracks")
    names = {
        "image": "left/image_raw",
        "camera_info": "left/camera_info",
        "right/image": "right/image_raw",
        "right/camera_info": "right/camera_info",
    }
    remaps = [word for old, new in names.items() for word in ("-r", f"{old}:={probe.namespace}/cam/{new}")]
    probe.spawn(
        sys.executable,
        "-m",
        "featmatch_ros.cli",
        "play",
        room_bag,
        "--loop",
        "--rate",
        "0.5",
        "--ros-args",
        *remaps,
    )
    probe.until(lambda: tracks and tracks[-1].reset_count and sum(tracks[-1].has_depth) > 100)


def test_odometry_is_the_base_frames_and_one_camera_is_refused(probe):
    mount = rigid(np.array([0, 0.3, 1.0]), np.array([0.4, 0.1, 0.8])) @ BODY_FROM_OPTICAL
    base = f"base{probe.namespace[1:]}"
    broadcaster = StaticTransformBroadcaster(probe.node)
    broadcaster.sendTransform(
        TransformStamped(header=header(0, base), child_frame_id="camera", transform=transform_message(mount))
    )
    probe.launch("odometry.launch.py", base_frame=base, lossless="true", **FAST)
    poses, transforms = probe.listen(Odometry, "odom"), probe.listen(TFMessage, "/tf")
    probe.until(lambda: probe.node.count_subscribers("tracks"))
    send_calibration(probe, PINHOLE)
    probe.ask(image(0), 9.9)
    probe.until(lambda: "one camera cannot" in probe.log)
    assert "one camera cannot" in probe.diagnosis("odometry")["message"]
    assert not poses

    probe.publisher(Image, "depth")
    for n in range(6):
        probe.send(shot(n)[1], 10.01 + n / 10, "depth")
        last = probe.ask(image(n), 10 + n / 10, answer="odom")
    true, before = (mount @ np.linalg.inv(pose(0)) @ pose(n) @ np.linalg.inv(mount) for n in (5, 4))
    p, q, v = last.pose.pose.position, last.pose.pose.orientation, last.twist.twist.linear
    assert (last.header.frame_id, last.child_frame_id) == ("odom", base)
    assert (p.x, p.y, p.z) == pytest.approx(true[:3, 3], abs=0.02)
    assert (q.x, q.y, q.z, q.w) == pytest.approx(quaternion(true[:3, :3]), abs=0.005)
    assert (v.x, v.y, v.z) == pytest.approx(10 * (np.linalg.inv(before) @ true)[:3, 3], abs=0.08)
    assert all(
        np.linalg.eigvalsh(part.covariance.reshape(6, 6)).min() > 0 for part in (last.pose, last.twist)
    )
    sent = probe.until(
        lambda: [
            t for m in transforms for t in m.transforms if (t.header, t.child_frame_id) == (last.header, base)
        ]
    )
    assert sent[0].transform.rotation == q

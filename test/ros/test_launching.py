import os
import re
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from ament_index_python import get_package_share_directory
from launch import LaunchDescription, LaunchDescriptionSource, LaunchService
from launch.actions import GroupAction, IncludeLaunchDescription, SetLaunchConfiguration
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image

from featmatch_ros import msg
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.ros import launching
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.ros.odometry.mounting import Mounting
from support.nodes import FAST, send_static
from support.rigs import PINHOLE, image, pose, shot
from support.robot import pose_of


def test_a_parameter_file_as_people_save_it_and_respawn(probe):
    text = (
        "%YAML:1.0\n/**:\n  ros__parameters:\n    max_keypoints: 64\n"
        "    match_threshold: 0\n    cameras: []\n    model: aliked\n"
    )
    (probe.folder / "p.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    probe.launch("matcher.launch.py", params_file=probe.folder / "p.yaml", respawn="true", **FAST)
    probe.listen(msg.Features, "features")
    probe.listen(msg.Tracks, "tracks")
    assert len(probe.ask(image(0), answer="features").x) == 64
    before = probe.ask(image(1), answer="tracks")
    os.kill(int(re.search(r"process started with pid \[(\d+)", probe.log)[1]), signal.SIGKILL)
    probe.until(lambda: probe.log.count("active on") == 2)
    assert probe.log.count("64 keypoints") == 2
    probe.until(lambda: probe.send(image(0)) or probe.spin(0.1) or probe.received["tracks"][-1] != before)
    assert probe.received["tracks"][-1].reset_count > before.reset_count


def test_the_shipped_config_file_loads_and_launch_arguments_override_it(probe):
    shipped = Path(get_package_share_directory("featmatch_ros"), "config/matcher.yaml").read_text()
    (probe.folder / "p.yaml").write_text(shipped.replace("max_keypoints: 0", "max_keypoints: 99"))
    probe.launch("matcher.launch.py", params_file=probe.folder / "p.yaml", cameras="a,b", **FAST)
    probe.until(lambda: "active on" in probe.log)
    assert f"/a/image, {probe.namespace}/b/image, with preset fast and 99 keypoints" in probe.log
    assert "WARN" not in probe.log.partition("active on")[0]


def test_one_camera_of_two_gives_the_pose_and_text_stays_text(probe):
    (probe.folder / "p.yaml").write_text(
        "/**/odometry:\n  ros__parameters:\n    base_frame: 'y'\n    max_cost: 1.0\n"
        "/**:\n  ros__parameters:\n    odom_frame: overridden\n    max_tracks: 200\n"
    )
    send_static(probe, ("y", "camera", BODY_FROM_OPTICAL))
    arguments = {"cameras": "front,n", "odom_frame": "1e3", "imgae": "/cam", "colour": "red"}
    probe.launch(
        "odometry.launch.py", params_file=probe.folder / "p.yaml", lossless=True, **arguments, **FAST
    )
    poses = probe.listen(Odometry, "odom")
    probe.until(lambda: probe.state("odometry") == "active")
    assert "unknown launch argument 'imgae'; the nearest is 'image'" in probe.log
    assert "unknown launch argument 'colour'" in probe.log
    assert re.findall(r"(\w+)\]: unknown parameter '(\w+)'", probe.log) == [("odometry", "max_cost")]
    probe.send_calibration(PINHOLE, sides=["front/"])
    probe.until(
        lambda: probe.ask(image(0), None, "front/image", "front/matches") and "one camera cannot" in probe.log
    )
    assert not poses
    assert re.search(r"odometry\]: tracking is lost.*one camera cannot", probe.log)
    assert probe.log.count("process started") == 1

    probe.publisher(Image, "front/depth")
    for n in range(4):
        probe.send(shot(n)[1], 200.01 + n / 10, "front/depth")
        last = probe.ask(image(n), 200 + n / 10, "front/image", "odom")
    true = Mounting(BODY_FROM_OPTICAL).base_pose(np.linalg.inv(pose(0)) @ pose(3))
    assert (last.header.frame_id, last.child_frame_id) == ("1e3", "y")
    assert pose_of(last.pose.pose) == pytest.approx(true, abs=0.02)


def test_an_including_file_gets_none_of_our_arguments_and_is_told_only_of_slips(monkeypatch):
    started = []
    monkeypatch.setattr(launching, "_start", lambda *_: started.append(True))
    monkeypatch.setattr(launching, "get_logger", lambda _: SimpleNamespace(warning=started.append))
    given = {"max_keypoint": "300", "use_namespace": "true", "map": "house.yaml"}
    source = LaunchDescriptionSource(launching.describe(odometry=True))
    service = LaunchService()
    service.include_launch_description(
        LaunchDescription([IncludeLaunchDescription(source, launch_arguments=given.items())])
    )
    assert service.run() == 0
    assert service.context.launch_configurations == given
    assert started == [
        "unknown launch argument 'max_keypoint'; the nearest is 'max_keypoints'. It is ignored",
        True,
    ]


def test_the_ekf_configuration_reads_what_the_node_publishes():
    sections = yaml.safe_load(
        Path(get_package_share_directory("featmatch_ros"), "config/ekf.yaml").read_text()
    )
    ours = OdometrySettings(**sections["/**/odometry"]["ros__parameters"])
    ekf = sections["/**/ekf_filter_node"]["ros__parameters"]
    assert (ekf["world_frame"], ekf["base_link_frame"]) == (ours.odom_frame, ours.base_frame)
    assert (ours.publish_tf, ekf["publish_tf"]) == (True, False)
    assert ekf["sensor_timeout"] > 86400  # or it drives on while we are lost
    assert ekf["odom0_config"] == [True] * 12 + [False] * 3


def test_a_group_that_does_not_forward_keeps_a_bringups_arguments_from_us(monkeypatch):
    seen = {}
    monkeypatch.setattr(
        launching, "_start", lambda _, __, context: seen.update(context.launch_configurations)
    )
    ours = IncludeLaunchDescription(
        LaunchDescriptionSource(launching.describe()), launch_arguments={"image": "/cam"}.items()
    )
    bringup = [SetLaunchConfiguration("model", "robot.urdf"), GroupAction([ours], forwarding=False)]
    service = LaunchService()
    service.include_launch_description(LaunchDescription(bringup))
    assert service.run() == 0
    assert (seen["model"], seen["image"]) == ("", "/cam")

"""The manual's subscriber of `matches`, run as it is printed, beside the real matcher node."""

import re
import sys

import cv2
import numpy as np
from sensor_msgs.msg import CameraInfo

from support import manual
from support.nodes import FAST
from support.rigs import RIGS, pose, shot
from tools.write_reference import CHECKOUT

FRAMES = 0, 2, 4


def test_it_gets_the_relative_pose_of_a_camera_with_distortion(probe):
    (code,) = manual.blocks([CHECKOUT / "docs/matches.md"], "python")
    (probe.folder / "example.py").write_text(code)
    probe.spawn(sys.executable, probe.folder / "example.py", "--ros-args", "-r", f"__ns:={probe.namespace}")
    probe.activate(**FAST, lossless=True)
    calibration = probe.publisher(CameraInfo, "camera_info")
    probe.until(lambda: probe.node.count_subscribers("matches") and calibration.get_subscription_count() >= 2)
    for frame in FRAMES:
        probe.send_calibration(RIGS["plumb_bob"][0])
        probe.ask(shot(frame, "plumb_bob")[0], 10 + frame / 10)

    def motions():
        return re.findall(r"^turn (.*) direction (.*)\n", probe.log, re.M)

    probe.until(lambda: len(motions()) == len(FRAMES) - 1 or "Traceback" in probe.log)
    turn, direction = np.loadtxt(motions()[-1])
    truth = np.linalg.inv(pose(FRAMES[-2])) @ pose(FRAMES[-1])
    assert np.degrees(np.linalg.norm(turn - cv2.Rodrigues(truth[:3, :3])[0].ravel())) < 0.3
    assert direction @ truth[:3, 3] > np.cos(np.radians(10)) * np.linalg.norm(truth[:3, 3])

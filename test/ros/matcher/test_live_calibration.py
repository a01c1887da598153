"""The node takes from its calibration what a recording would."""

import sys
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo, Image

from featmatch_ros import msg
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.ros.messages import image_message, tracks_of
from support.calibrations import kalibr
from support.nodes import FAST
from support.rigs import PINHOLE, image, shot
from tools.probe import header


def test_the_file_gives_the_camera_by_its_topic_and_the_unit_of_a_small_depth_image(probe):
    other = replace(PINHOLE, fx=300, fy=300)
    chain = kalibr([other, replace(PINHOLE, pose=rigid(np.eye(3), (0.1, 0, 0)))])
    chain = chain.replace("cam0:", "cam0:\n  rostopic: /colour/image_raw")
    (probe.folder / "chain.yaml").write_text(
        f"{chain}\n  rostopic: {probe.namespace}/image\ndepth_scale: 5000"
    )
    probe.activate(**FAST, lossless=True, calibration=str(probe.folder / "chain.yaml"))
    probe.listen(msg.Tracks, "tracks")
    truth = shot(0)[1]
    small = (5000 * cv2.resize(truth, (160, 120))).astype("<u2")

    def ask(depth, encoding):
        message = image_message(header(probe.clock + 0.05), depth)
        message.encoding = encoding
        probe.publisher(Image, "depth").publish(message)
        return tracks_of(probe.ask(image(0), answer="tracks"))

    probe.until(lambda: ask(small, "16UC1").has_depth.any())
    tracks = ask(small, "16UC1")
    x, y = np.rint(tracks.points[tracks.has_depth]).astype(int).T
    assert np.median(tracks.depths[tracks.has_depth] / truth[y, x]) == pytest.approx(1, abs=0.005)
    assert tracks.focal_length == pytest.approx(PINHOLE.fx)
    assert not ask(1e7 * truth.astype(np.float32), "32FC1").has_depth.any()
    probe.until(lambda: "Give the units per metre with depth_scale" in probe.log)


def test_each_frame_has_its_own_camera_info_though_later_ones_have_arrived(probe):
    probe.activate(**FAST, lossless=True)
    answers = probe.listen(msg.Tracks, "tracks")
    focal_lengths = [200, 200, 220, 240, 1]
    for n, focal in enumerate(focal_lengths):
        (fields,) = info_fields([replace(PINHOLE, fx=focal, fy=focal)])
        info = CameraInfo(header=header(10 + n / 10), **fields | {"d": fields["d"].tolist()})
        probe.publisher(CameraInfo, "camera_info").publish(info)
    probe.settle()
    for n in range(len(focal_lengths)):
        probe.ask(image(0), 10 + n / 10, answer="tracks")
    assert [each.focal_length for each in answers] == [200, 200, 220, 240, 0]
    probe.until(lambda: "its focal length of 1 is not in pixels" in probe.log)


AS_ON_A_GPU = """
from featmatch_ros.ros.matcher import camera_input, camera_work, node
camera_input.INFO_PATIENCE = 60
camera_work.CameraWork.is_on_gpu = True
node.main()
"""


def test_a_live_frame_waits_for_the_camera_info_that_follows_it_though_its_reader_runs_it(probe):
    probe.activate([sys.executable, "-c", AS_ON_A_GPU], **FAST)
    answers = probe.listen(msg.Tracks, "tracks")
    focal_lengths = [200, 200, 220, 240, 260]
    for n, focal in enumerate(focal_lengths):
        (fields,) = info_fields([replace(PINHOLE, fx=focal, fy=focal)])
        info = CameraInfo(header=header(10 + n / 10), **fields | {"d": fields["d"].tolist()})
        steps = [
            partial(probe.send, image(0), 10 + n / 10),
            partial(probe.publisher(CameraInfo, "camera_info").publish, info),
        ]
        for step in steps[:: 1 if n > 1 else -1]:  # two show the topic's rate
            step()
            probe.settle()
        probe.until(lambda n=n: len(answers) > n)
    assert [each.focal_length for each in answers] == focal_lengths

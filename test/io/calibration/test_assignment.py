"""Which of a file's cameras belongs to which images."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.ros.base.stored_cameras import stored_cameras
from support.calibrations import KITTI, LEFT, LEFT_FROM_IMU, RIGHT, kalibr

D435 = "/camera/color/image_raw /camera/infra1/image_rect_raw /camera/infra2/image_rect_raw"
PAIR = "/stereo/left/image_raw /stereo/right/image_raw"


@pytest.fixture
def chosen(write):
    def indices(topics, names, present="", more=""):
        """The chain has these rostopics, with - for none. Each camera's fx is 200 more than its index."""
        cameras = [
            replace(LEFT, fx=200 + n, pose=rigid(np.eye(3), (n / 10, 0, 0)))
            for n in range(len(topics.split()))
        ]
        text = kalibr(cameras)
        for n, topic in enumerate(topics.split()):
            text = text.replace(f"cam{n}:", f"cam{n}:\n  rostopic: {topic.strip('-')}")
        found = read_rig([write("chain", text + more)], None, names.split(), present.split())
        return [camera.fx - 200 for camera in found]

    return indices


@pytest.mark.parametrize(
    ("topics", "names", "indices"),
    [
        (D435, "/camera/infra1/image_rect_raw/compressed /camera/infra2/image_rect_raw/compressed", [1, 2]),
        (D435, "/robot/camera/camera/infra1/image_raw /robot/camera/camera/infra2/image_raw", [1, 2]),
        (D435, "camera/color/image_raw", [0]),
        (D435, "infra2", [2]),
        ("/right/image_raw /left/image_raw", "/left/image_color /right/image_color", [1, 0]),
        ("/cam1/image_raw /cam2/image_raw", "/cam1/image_raw", [0]),
        ("/front/left /front/right /rear/left /rear/right", "/rear/left /rear/right", [2, 3]),
        (PAIR, "/image /other/image", [0, 1]),
        (PAIR, "/image /right/image", [0, 1]),
        ("- -", "/right/image_raw", [1]),
        ("- - - -", "cam2 cam3", [2, 3]),
        ("- -", "cam1 cam2", [0, 1]),
        ("- -", "cam0 cam1 cam2", [0, 1]),
        ("/cam0/image_raw /cam1/image_raw /cam2/image_raw", "left right", [0, 1]),
    ],
)
def test_the_labels_decide_and_else_the_order(chosen, topics, names, indices):
    assert chosen(topics, names) == indices


@pytest.mark.parametrize(
    ("topics", "names", "present", "cause"),
    [
        (D435, "left right", "", "does not say which camera took left: cam0 is /camera/color"),
        (PAIR, "/color/image_raw", PAIR, "for another camera than /color/image_raw"),
        ("/a/image_raw", "/b/image_raw", "/a/image_raw/compressed", "for another camera"),
    ],
)
def test_a_file_for_other_cameras_is_refused_unless_it_was_checked(chosen, topics, names, present, cause):
    with pytest.raises(InputError, match=cause):
        chosen(topics, names, present)
    assert chosen(topics, names, present, "\n# featmatch: checked")[0] == 0


def test_kittis_colour_pair_is_its_last_two_cameras(write):
    path = write("calib.txt", KITTI + KITTI.replace("P0", "P2").replace("P1", "P3").replace("-24", "-30"))
    assert read_rig([path], None, ["image_02", "image_03"])[1].pose[0, 3] == pytest.approx(0.15)


def test_the_odometry_node_finds_the_cameras_that_the_matcher_has_chosen(write):
    cameras = [replace(LEFT, pose=rigid(np.eye(3), (x, 0, 0))) for x in (0, 0.03, 0.23)]
    text = kalibr(cameras)
    for n, topic in enumerate(D435.split()):
        text = text.replace(f"cam{n}:", f"cam{n}:\n  rostopic: {topic}")
    files = [str(write("chain", text))]
    left, right = stored_cameras(files, [], "", topics=D435.split()[1:]).cameras
    tracks = SimpleNamespace(focal_length=LEFT.fx, left_from_right=left_from_right(left, right))
    for in_process in (left, None):
        found = stored_cameras(files, [], "").of_tracks(tracks, in_process).cameras
        assert [camera.labels.name for camera in found] == ["cam1", "cam2"]


def test_a_camera_that_is_chosen_has_the_imu_that_only_the_first_names(write):
    text = kalibr().replace("cam0:", f"cam0:\n  T_cam_imu: {LEFT_FROM_IMU.tolist()}")
    (right,) = read_rig([write("chain", text)], None, ["cam1"])
    assert RIGHT.pose @ right.imu.camera_from_imu == pytest.approx(LEFT_FROM_IMU)
